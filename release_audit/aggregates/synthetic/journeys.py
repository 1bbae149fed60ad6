"""The trips that a private model is fitted to, and all that is public about them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from release_audit.aggregates.private.domain import Domain
from release_audit.engine.arrays import gather, group, offsets
from release_audit.engine.compiled import Floats, Ids
from release_audit.places import Geography, distance_m
from release_audit.places.ladder import ANY, Ladder, Rung, ladder_of

LENGTHS_M = 100 * 2 ** np.arange(0, 14, 0.5)  # the edges of the bands of length

_LONGEST_PHASE = 1 / 24  # of a day


@dataclass(frozen=True)
class Network:
    domain: Domain
    ladder: Ladder  # whose last rung is one place
    one_each: bool  # whether each "person" is one trip

    @staticmethod
    def of(domain: Domain, geography: Geography, one_each: bool) -> "Network":
        own, *wider = ladder_of(geography, domain.places).rungs
        everywhere = Rung(np.zeros(len(domain.places), np.uint32), pl.Series([ANY]), 0)
        return Network(domain, Ladder([own, *(rung for rung in wider if len(rung.labels) > 1), everywhere]), one_each)

    @property
    def has_positions(self) -> bool:
        return not self.domain.places["lat"].has_nulls()

    @cached_property
    def phases(self) -> tuple[Floats, Ids]:
        """The hours of weekdays, from 0 to 1, and of weekends, from 1 to 2; and that of each bucket."""
        hour = np.floor(self.domain.time_of_day / _LONGEST_PHASE + 1e-9) * _LONGEST_PHASE
        phases, phase = np.unique(hour + self.domain.weekend, return_inverse=True)
        return phases, phase.astype(np.uint32)


@dataclass(frozen=True)
class Journeys:
    """Each person's trips stand together, from their `start`."""

    start: Ids
    origin: Ids
    destination: Ids
    bucket: Ids

    @staticmethod
    def of(trips: pl.DataFrame) -> "Journeys":
        """From at least one row of `person`, `origin`, `destination` and `bucket`."""
        person, *rest = (column.cast(pl.UInt32).to_numpy(writable=True) for column in trips)
        start, order = group(person, np.arange(len(person), dtype=np.uint32), int(person.max()) + 1)
        sizes = np.diff(start)
        return Journeys(offsets(sizes[sizes > 0]), *(gather(each, order) for each in rest))

    @property
    def ends(self) -> tuple[Ids, Ids]:
        return self.origin, self.destination

    def lengths(self, places: pl.DataFrame) -> Ids:
        """Each trip's band, by the public positions of its places."""
        ends = places["lat", "lng"][self.origin].hstack(places.select(to_lat="lat", to_lng="lng")[self.destination])
        length = ends.lazy().select(distance_m("lat", "lng", "to_lat", "to_lng")).collect().to_series()
        return pl.Series(LENGTHS_M).search_sorted(length).to_numpy(writable=True)
