"""Who is counted where: the people behind each cell of a table of counts or flows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from release_audit.core.errors import InputError
from release_audit.engine.arrays import gather, group, pair, rank
from release_audit.engine.compiled import Ids, Keys, Mask
from release_audit.settings import Release
from release_audit.traces.generalise import Generalised, generalise


@dataclass(frozen=True)
class Presence:
    """A cell is a place, or a flow, in one time bucket. Only cells with people exist, in order of place and time."""

    behind: Generalised  # one profile for each person

    @cached_property
    def _cells(self) -> tuple[Ids, Keys, Ids]:
        return rank(pair(self.behind.visits.places.item, self.behind.visits.time))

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
        return np.bincount(self.cell)

    @cached_property
    def person(self) -> Ids:
        """Of each visit, by their number in the extract."""
        return self.behind.visits.places.spread(self.behind.people.to_numpy(writable=True))

    @cached_property
    def members(self) -> tuple[Ids, Ids]:
        """Where each cell's people start, and those people by their numbers in the extract."""
        return group(self.cell, self.person, len(self.people))

    def keep(self, kept: Mask) -> "Presence":
        """Only some of the visits, at least one."""
        return self if kept.all() else Presence(self.behind.keep(kept))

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


def at_places(placed: pl.DataFrame, places: pl.DataFrame, release: Release) -> Generalised:
    """Each person's distinct places and buckets, from `assign_places`."""
    return generalise(placed.select("person", "datetime", "place"), places, release)


def in_flows(placed: pl.DataFrame, places: pl.DataFrame, release: Release) -> Generalised:
    """Each person's distinct moves, from one visit to their next at another place, in the bucket of the first."""
    exact = generalise(placed.select("person", "datetime", "place"), places, None)
    profiles = exact.visits.places
    moves = profiles.item[1:] != profiles.item[:-1]
    moves[profiles.start[1:-1] - 1] = False
    if not len(first := np.flatnonzero(moves).astype(np.uint32)):
        raise InputError("Nobody moves from one place to another, so there are no flows. Raise h3_resolution.")
    flow, ends, _ = rank(pair(gather(profiles.item, first), gather(profiles.item[1:], first)))
    flows = pl.DataFrame(
        {"origin": places["place"].gather(ends >> 32), "destination": places["place"].gather(ends & 0xFFFFFFFF)}
    )
    moved = pl.DataFrame(
        {
            "person": exact.people.gather(gather(profiles.profile_of_items(), first)),
            "datetime": exact.times.gather(gather(exact.visits.time, first)),
            "place": flow,
        }
    )
    behind = at_places(moved, flows, release)
    nowhere = pl.lit(None, pl.Float64)
    return replace(
        behind, places=flows.with_columns(place=pl.concat_str(pl.all(), separator="\t"), lat=nowhere, lng=nowhere)
    )
