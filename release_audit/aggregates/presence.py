"""Who is counted where: the people behind each cell of a table of counts or flows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from release_audit.core.columns import END
from release_audit.core.errors import InputError
from release_audit.engine.arrays import counts, group, tally_groups
from release_audit.engine.codes import rank
from release_audit.engine.compiled import Ids, Keys, Mask
from release_audit.ingest.steps import START, Travel
from release_audit.ingest.validate import in_period
from release_audit.settings import Release
from release_audit.traces.generalise import Generalised, generalise

SAME_DAY = 3  # One commuter makes two trips a day, and so could be a crowd of trips alone, but not three.


class InCells(Protocol):
    """Who is counted where. Someone may be counted in a cell more than once."""

    @property
    def cell(self) -> Ids: ...

    @property
    def person(self) -> Ids: ...


class Tally(NamedTuple):
    cell: Ids
    person: Ids


def most_on_one_day(cell: Ids, day: Ids, cells: int) -> Keys:
    """For each cell, the most of its trips that share a date."""
    return tally_groups(*group(cell, day, cells))[1]


@dataclass(frozen=True)
class Presence:
    """A cell is a place, or a flow, in one time bucket. Only cells with people exist, in order of place and time."""

    behind: Generalised  # one profile for each person
    days: Ids | None = None  # where each "person" is a trip: its date, by its number in the extract

    @cached_property
    def _cells(self) -> tuple[Ids, Keys, Ids]:
        return rank(self.behind.visits.places.item, self.behind.visits.time)

    @property
    def cell(self) -> Ids:
        """Of each visit."""
        return self._cells[0]

    @cached_property
    def place(self) -> Keys:
        return self._cells[1] >> 32

    @cached_property
    def time(self) -> Keys:
        return self._cells[1] & 0xFFFFFFFF

    @cached_property
    def people(self) -> Keys:
        return counts(self.cell).astype(np.int64)

    @cached_property
    def person(self) -> Ids:
        """Of each visit, by their number in the extract."""
        return self.behind.visits.places.spread(self.behind.people.to_numpy(writable=True))

    @cached_property
    def members(self) -> tuple[Ids, Ids]:
        """Where each cell's people start, and those people by their numbers in the extract."""
        return group(self.cell, self.person, len(self.people))

    def people_among(self, some: Mask) -> Keys:
        """How many of some people each cell has."""
        return counts(self.cell[some[self.person]], len(self.people)).astype(np.int64)

    def keep(self, kept: Mask) -> "Presence":
        """Only some of the visits, at least one."""
        return self if kept.all() else Presence(self.behind.keep(kept), self.days)

    def cells_of(self, profile: int) -> Ids:
        start = self.behind.visits.places.start
        return self.cell[start[profile] : start[profile + 1]]

    def table(self, people: Keys) -> pl.DataFrame:
        """The table to publish, of the cells whose figure is not zero."""
        shown = np.flatnonzero(people)
        table = self.behind.places[self.place[shown]].with_columns(
            datetime=self.behind.times.gather(self.time[shown]), people=people[shown]
        )
        if "origin" in table.columns:
            return table.select("origin", "destination", "datetime", "people")
        return table.select("place", "datetime", "lat", "lng", "people")


def at_places(travel: Travel, place: pl.Series, places: pl.DataFrame, release: Release) -> Presence:
    """Each person's distinct places and buckets. `place` is each visit's row in `places`, or null."""
    placed = travel.visits.select("person", "datetime", place=place)
    if travel.given is not None and release.period:
        placed = placed.filter(in_period(placed["datetime"], release))
    return Presence(generalise(_some(placed.drop_nulls("place")), places, release), travel.days)


def in_flows(travel: Travel, place: pl.Series, places: pl.DataFrame, release: Release) -> Presence:
    """Each person's distinct flows, in the bucket of the departure. A mere step must lead to another place."""
    steps = travel.steps
    moves = travel.visits["person", "datetime"][steps[START]].with_columns(
        origin=place.gather(steps[START]), destination=place.gather(steps[END])
    )
    moves = moves.drop_nulls() if travel.settings.has_ends else moves.filter(pl.col("origin") != pl.col("destination"))
    if moves.is_empty():
        raise InputError("Nobody moves from one place to another, so there are no flows. Raise h3_resolution.")
    flow, ends, _ = rank(moves["origin"].to_numpy(), moves["destination"].to_numpy())
    flows = pl.DataFrame(
        {"origin": places["place"].gather(ends >> 32), "destination": places["place"].gather(ends & 0xFFFFFFFF)}
    )
    behind = generalise(moves.select("person", "datetime", place=flow), as_flows(flows), release)
    return Presence(behind, travel.days)


def as_flows(ends: pl.DataFrame) -> pl.DataFrame:
    """A table of places, each of which is told apart by all these columns."""
    nowhere = pl.lit(None, pl.Float64)
    return ends.select("origin", "destination", place=pl.concat_str(pl.all(), separator="\t"), lat=nowhere, lng=nowhere)


def _some(placed: pl.DataFrame) -> pl.DataFrame:
    if placed.is_empty():
        raise InputError("No row lies in the release's zones. Latitude and longitude may be swapped.")
    return placed
