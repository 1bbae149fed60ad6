"""Coarsens visits to places, time buckets and pseudonyms."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from release_audit.attacks.engine.arrays import gather, pair, ranges, rank
from release_audit.attacks.engine.compiled import Mask
from release_audit.attacks.visits import Visits, index_visits
from release_audit.places import Locations, describe_cells, index_cells
from release_audit.policy import Release
from release_audit.precision import start_of_bucket

_ROTATION = {"per_day": "day", "per_week": "week"}


@dataclass(frozen=True)
class Generalised:
    """Distinct (pseudonym, time bucket, place) visits, with what their numbers stand for."""

    visits: Visits
    places: pl.DataFrame  # `place`, `lat` and `lng` for each place number
    times: pl.Series  # the start of each time bucket
    people: pl.Series  # each person's number in the validated extract

    def __len__(self) -> int:
        return len(self.visits.places.item)

    def rows(self, people: pl.Series) -> pl.DataFrame:
        """Some people's visits: `person`, `pseudonym` and `place` as numbers, and `datetime`."""
        profiles = self.visits.places
        chosen = np.flatnonzero(self.people.is_in(people.implode()).to_numpy()[profiles.person])
        rows, pseudonym = (
            ranges(profiles.start[chosen], profiles.sizes[chosen]),
            ranges(chosen, profiles.sizes[chosen], 0),
        )
        return pl.DataFrame(
            {
                "person": self.people.gather(gather(profiles.person, pseudonym)),
                "pseudonym": pseudonym,
                "place": gather(profiles.item, rows),
                "datetime": self.times.gather(gather(self.visits.time, rows)),
            }
        )

    def keep(self, kept: Mask) -> "Generalised":
        """Only some of the visits, at least one."""
        visits, profiles = self.visits.keep(kept)
        return replace(self, visits=visits, people=self.people.gather(np.unique(self.visits.places.person[profiles])))


def assign_places(
    validated: pl.DataFrame, h3_resolution: int, locations: Locations | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Visits as `person`, `datetime` and `place` number, and the table of those places."""
    if locations is not None:
        return validated.select("person", "datetime", place="location"), locations.table
    place, cells = index_cells(validated, h3_resolution)
    return validated.select("person", "datetime", place=pl.Series(place)), describe_cells(cells)


def generalise(placed: pl.DataFrame, places: pl.DataFrame, release: Release) -> Generalised:
    """Cut times to buckets, split people into pseudonyms, and collapse repeats."""
    buckets = start_of_bucket(placed["datetime"], release.time_precision)
    time = rank(buckets.to_physical().to_numpy())
    times = buckets.gather(time.rows)
    period = np.zeros(len(times), np.uint32)
    if release.pseudonyms in _ROTATION:
        # Periods come from the buckets, so that pseudonyms reveal no finer time than is published.
        period = rank(start_of_bucket(times, _ROTATION[release.pseudonyms]).to_physical().to_numpy()).codes
    profile, keys, _ = rank(pair(placed["person"].to_numpy(), gather(period, time.codes)))
    person, people, _ = rank(keys >> 32)
    visits = index_visits(profile, person, placed["place"].to_numpy(writable=True), len(places), time)
    return Generalised(visits.distinct(), places, times, pl.Series("person", people, pl.UInt32))
