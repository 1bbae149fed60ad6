"""The eight attackers as functions of a dataframe. docs/attackers.md describes their arguments.

Each takes a Polars, pandas or PyArrow frame of visits, and returns the same kind of frame with
each person's `uid` and `risk`: 1 / the smallest crowd that `knowledge_length` (k) facts narrow
them to.
"""

from typing import Any

from release_audit.attacks import knowledge
from release_audit.attacks.assessment import assess
from release_audit.places import Locations


def location_risk(
    traj: Any,
    knowledge_length: int,
    *,
    targets: Any = None,
    force_instances: bool = False,
    lat_col: str | None = None,
    lng_col: str | None = None,
    uid_col: str | None = None,
    h3_resolution: int = 12,
    locations: Locations | None = None,
    location_id_col: str = "location_id",
) -> Any:
    """The attacker knows the places of k visits; one place may be known twice.

    Someone fits if they visited each place at least that often. This is the location attack
    of Pellungrini et al. (2017).
    """
    return assess(locals(), knowledge.location)


def unique_location_risk(
    traj: Any,
    knowledge_length: int,
    *,
    targets: Any = None,
    force_instances: bool = False,
    lat_col: str | None = None,
    lng_col: str | None = None,
    uid_col: str | None = None,
    h3_resolution: int = 12,
    locations: Locations | None = None,
    location_id_col: str = "location_id",
) -> Any:
    """The attacker knows k distinct places.

    Someone fits if they visited each. This is the frequent location attack of Pellungrini
    et al. (2017).
    """
    return assess(locals(), knowledge.unique_location)


def location_sequence_risk(
    traj: Any,
    knowledge_length: int,
    *,
    consecutive: bool = True,
    targets: Any = None,
    force_instances: bool = False,
    datetime_col: str | None = None,
    lat_col: str | None = None,
    lng_col: str | None = None,
    uid_col: str | None = None,
    h3_resolution: int = 12,
    locations: Locations | None = None,
    location_id_col: str = "location_id",
) -> Any:
    """The attacker knows the places of k consecutive visits, in order.

    Someone fits if they have the same run. With `consecutive=False` the attacker knows any k
    visits in order, and a match may have gaps: the location sequence attack of Pellungrini
    et al. (2017). Visits at the same time are ordered by place id.
    """
    return assess(locals(), lambda visits: knowledge.location_sequence(visits, consecutive))


def location_time_risk(
    traj: Any,
    knowledge_length: int,
    *,
    time_precision: str = "Hour",
    targets: Any = None,
    force_instances: bool = False,
    datetime_col: str | None = None,
    lat_col: str | None = None,
    lng_col: str | None = None,
    uid_col: str | None = None,
    h3_resolution: int = 12,
    locations: Locations | None = None,
    location_id_col: str = "location_id",
) -> Any:
    """The attacker knows k visits as a place and a time, cut to `time_precision`.

    Someone fits if they have each pair at least that often. This is the visit attack of
    Pellungrini et al. (2017).
    """
    return assess(locals(), knowledge.location_time)


def location_frequency_risk(
    traj: Any,
    knowledge_length: int,
    *,
    tolerance: float = 0.0,
    targets: Any = None,
    force_instances: bool = False,
    lat_col: str | None = None,
    lng_col: str | None = None,
    uid_col: str | None = None,
    h3_resolution: int = 12,
    locations: Locations | None = None,
    location_id_col: str = "location_id",
) -> Any:
    """The attacker knows k distinct places and how often each was visited.

    Someone fits if they have each place with a count v such that
    abs(known - v) <= tolerance * v. This is the frequency attack of Pellungrini et al. (2017).
    """
    return assess(locals(), lambda visits: knowledge.location_frequency(visits, tolerance))


def location_probability_risk(
    traj: Any,
    knowledge_length: int,
    *,
    tolerance: float = 0.0,
    targets: Any = None,
    force_instances: bool = False,
    lat_col: str | None = None,
    lng_col: str | None = None,
    uid_col: str | None = None,
    h3_resolution: int = 12,
    locations: Locations | None = None,
    location_id_col: str = "location_id",
) -> Any:
    """The attacker knows k distinct places and each one's share of the person's visits.

    Shares match as counts do in `location_frequency_risk`. This is the probability attack of
    Pellungrini et al. (2017).
    """
    return assess(locals(), lambda visits: knowledge.location_probability(visits, tolerance))


def location_proportion_risk(
    traj: Any,
    knowledge_length: int,
    *,
    tolerance: float = 0.0,
    targets: Any = None,
    force_instances: bool = False,
    lat_col: str | None = None,
    lng_col: str | None = None,
    uid_col: str | None = None,
    h3_resolution: int = 12,
    locations: Locations | None = None,
    location_id_col: str = "location_id",
) -> Any:
    """The attacker knows k distinct places and each one's visits relative to the person's top place.

    Proportions match as counts do in `location_frequency_risk`. After the proportion attack of
    Pellungrini et al. (2017).
    """
    return assess(locals(), lambda visits: knowledge.location_proportion(visits, tolerance))


def home_work_risk(
    traj: Any,
    *,
    targets: Any = None,
    force_instances: bool = False,
    lat_col: str | None = None,
    lng_col: str | None = None,
    uid_col: str | None = None,
    h3_resolution: int = 12,
    locations: Locations | None = None,
    location_id_col: str = "location_id",
) -> Any:
    """The attacker knows the two most visited places, but not which is which.

    Someone fits if those are among their own top two; equal counts go to the lower place id.
    After the home and work attack of Pellungrini et al. (2017).
    """
    return assess(locals(), knowledge.home_work)
