"""Aggregates of a caller's frame. `settings` are keys of the policy's [input] and [release]."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from release_audit.aggregates.closeness import Accuracy, accuracy_of, side_by_side
from release_audit.aggregates.defence import Defence
from release_audit.aggregates.membership.audit import Audit, Membership
from release_audit.aggregates.membership.exposure import Limits, Series
from release_audit.aggregates.presence import Presence, at_places, in_flows
from release_audit.aggregates.released import as_released
from release_audit.aggregates.settings import Aggregate, Counting, DensitySettings, SyntheticSettings, TripSettings
from release_audit.aggregates.trips.counting import count
from release_audit.aggregates.trips.space import space_of
from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.ingest.calls import Call, read_call
from release_audit.places import number_among
from release_audit.settings.checking import settings_as_policy

if TYPE_CHECKING:
    from release_audit.aggregates.private.mechanisms import Mechanism
    from release_audit.aggregates.private.selfcheck import SelfCheck


def count_people(traj: Any, *, min_count: int = 20, sticky_key: bytes | None = None, **settings: Any) -> Any:
    """Distinct people by place and time bucket: `place`, `datetime`, `lat`, `lng` and `people`.

    Counts below `min_count` are left out. With a secret `sticky_key`, the rest get sticky noise.
    """
    return _protected(read_call(traj, settings | {"min_count": min_count}, Counting), False, sticky_key)


def count_flows(traj: Any, *, min_count: int = 20, sticky_key: bytes | None = None, **settings: Any) -> Any:
    """As `count_people`, for moves between places: `origin`, `destination`, `datetime` and `people`."""
    return _protected(read_call(traj, settings | {"min_count": min_count}, Counting), True, sticky_key)


def count_trips(traj: Any, *, seed: int | None = None, **settings: Any) -> Any:
    """Trips by `origin`, `destination` and window, with each row as fine as its crowd allows.

    It also takes `gate`, `attributes` and `measures`, as dictionaries like those sections of a policy. `seed` picks
    among the trips of frequent riders. Only the pipeline attacks the result, and holds it against earlier releases.
    """
    call = read_call(traj, settings, TripSettings, ("gate", "attributes", "measures"))
    if call.policy.sensitive_column:
        raise InputError("A sensitive attribute would be a category, which a row gives away. Leave it out.")
    gate, geography = call.policy.gate, call.policy.release.geography(call.locations)
    space = space_of(call.travel, geography, *geography.locate(call.visits), call.policy)
    series = Series([], len(call.ids), Limits(gate.max_membership_auc, gate.person_auc_limit))
    every = np.ones(len(space), np.bool_)
    return call.frame.alike(count(space, call.policy, every, series, np.random.default_rng(seed)).table)


def private_density(
    traj: Any,
    *,
    start: date | str,
    epsilon: float,
    days: int | None = None,
    bounds: Sequence[float] | None = None,
    zones: Any = None,
    **settings: Any,
) -> Any:
    """People in every cell of a public domain, with differential privacy for each person.

    Each call spends `epsilon` anew. Only the pipeline keeps account, and reuses earlier noise.
    """
    from release_audit.aggregates.density.grid import density_mechanism

    given = {"start": start, "days": days, "epsilon": epsilon, "bounds": bounds, "zones": zones}
    return _drawn(read_call(traj, settings | given, DensitySettings), density_mechanism)


def synthetic_trips(traj: Any, *, start: date | str, epsilon: float, **settings: Any) -> Any:
    """Made-up trips by `origin`, `destination` and bucket, from a model with differential privacy for each person.

    Its domain, and what each call spends, are as for `private_density`.
    """
    from release_audit.aggregates.synthetic.mechanism import synthetic_mechanism

    given = {"start": start, "epsilon": epsilon, "form": "synthetic_trips"}
    return _drawn(read_call(traj, settings | given, SyntheticSettings), synthetic_mechanism)


def _drawn(call: Call[Any], mechanism_of: Callable[..., "Mechanism[Any, Any]"]) -> Any:
    from release_audit.aggregates.private.mechanisms import draw

    mechanism = mechanism_of(call.policy, call.locations)
    data = mechanism.data(call.travel, mechanism.domain.locate(call.visits))
    return call.frame.alike(draw(mechanism, data, call.policy).table)


def check_mechanism(mechanism: str = "auto", epsilon: float = 0.3, delta: float = 1e-7) -> "SelfCheck":
    """Attack a density mechanism with a planted person. It reads no data."""
    from release_audit.aggregates.density.grid import MECHANISMS, Grid
    from release_audit.aggregates.private.domain import made_up_domain
    from release_audit.aggregates.private.selfcheck import check

    settings_as_policy({"mechanism": mechanism, "epsilon": epsilon, "delta": delta}, DensitySettings)
    return check(Grid(domain := made_up_domain(1), domain, MECHANISMS[mechanism]), epsilon, delta)


def accuracy(true: Any, released: Any) -> Accuracy:
    """How close a released table of counts, flows or density is to the true one, such as that with `min_count=1`."""
    frames = [UserFrame(true, "true"), UserFrame(released, "released")]
    names = ["place"] if "place" in frames[0].names else ["origin", "destination"]
    names += ["datetime", "trips" if "trips" in frames[0].names else "people"]
    tables = [pl.DataFrame([frame.column(name) for name in names]) for frame in frames]
    return accuracy_of(side_by_side(*tables))


def membership_inference(
    traj: Any,
    defence: Defence | None = None,
    *,
    flows: bool = False,
    group_size: int | None = None,
    past: Sequence[Any] = (),
    seed: int = 0,
    **settings: Any,
) -> Membership:
    """Attack the counts, or flows, of groups of people from `traj`; by default, groups as large as itself.

    `defence` is by default none. `past` has frames of the same people in earlier periods.
    """
    call, earlier = read_call(traj, settings, Aggregate), []
    ids = call.ids.cast(pl.String)
    for frame in past:
        other = read_call(frame, settings, Aggregate)
        behind = _presence(other, flows).behind
        number = number_among(other.ids.cast(pl.String), ids)
        ids = pl.concat([ids, other.ids.cast(pl.String).filter(number >= len(ids)).sort()])
        earlier.append(Presence(replace(behind, people=number.gather(behind.people))))
    return Audit(_presence(call, flows), defence or Defence(), earlier, group_size, seed).run()


def _presence(call: Call[Any], flows: bool) -> Presence:
    place, places = call.policy.release.geography(call.locations).locate(call.visits)
    return (in_flows if flows else at_places)(call.travel, place, places, call.policy.release)


def _protected(call: Call[Counting], flows: bool, sticky_key: bytes | None) -> Any:
    sticky = sticky_key is not None or call.policy.release.sticky_noise
    if sticky and (not isinstance(sticky_key, bytes) or len(sticky_key) < 16):
        raise InputError("sticky_key must be at least 16 secret bytes, such as secrets.token_bytes(32).")
    presence, defence = _presence(call, flows), call.policy.release.defence(call.policy.gate.crowd)
    published = replace(defence, sticky_noise=sticky).published(presence, sticky_key or b"", call.ids)
    return call.frame.alike(as_released(presence.table(published), call.policy))
