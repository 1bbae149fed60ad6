"""What forms and attackers are handed. These are frozen, and none of them can change the home."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Generic, cast

import numpy as np
import polars as pl

from release_audit.aggregates.presence import Presence, Tally, at_places, in_flows
from release_audit.aggregates.settings import TripSettings
from release_audit.aggregates.trips.space import Space, space_of
from release_audit.core.keys import Secret
from release_audit.core.periods import Span, visited
from release_audit.engine.compiled import Mask
from release_audit.engine.numbering import number_column, number_rows
from release_audit.ingest.steps import Travel
from release_audit.places import POSITION, Cells, Geography, Locations
from release_audit.places.sensitive import sensitive_among
from release_audit.protections.utility import Yardstick
from release_audit.settings import Policy, Release
from release_audit.settings.policy import R
from release_audit.traces.generalise import Generalised, generalise
from release_audit.usefulness import Truth


class Shows(StrEnum):
    """What a table gives away. It decides which attackers apply, and which parts the report has."""

    TRACES = "traces under pseudonyms"
    RECTANGLES = "rectangles"
    COUNTS = "counts"
    TRIPS = "rows of trips"
    NOISY_COUNTS = "counts with differential privacy"


@dataclass(frozen=True, eq=False)
class Extract:
    key: str
    travel: Travel  # its validated visits, and the trips between them
    ids: pl.Series  # each person's, in the order of their numbers
    locations: Locations | None
    secret: Secret
    person_keys: Callable[[], pl.Series]  # what stands for each person in the home's memory

    @property
    def visits(self) -> pl.DataFrame:
        return self.travel.visits

    @cached_property
    def spans(self) -> list[Span]:
        return visited(self.travel.times)

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.travel, self.locations)

    @cached_property
    def yardstick(self) -> Yardstick:
        return Yardstick(self.visits, self.locations)

    def set_aside(self, *more: str) -> None:
        """Make room for the attacks, having taken from the visits what later steps need, and any `more` of these."""
        for name in ("spans", "truth", *more):
            getattr(self, name)
        self.travel.set_aside()

    def located(self, geography: Geography) -> tuple[pl.Series, pl.DataFrame]:
        """Each visit's row in a table of places, and that table. `suggest` asks for the same cells again and again."""
        if not isinstance(geography, Cells):
            return geography.locate(self.visits)
        if geography not in self._in_cells:
            self._in_cells[geography] = geography.locate(self.visits)
        return self._in_cells[geography]

    @cached_property
    def _in_cells(self) -> dict[Cells, tuple[pl.Series, pl.DataFrame]]:
        return {}


@dataclass(frozen=True, eq=False)
class Placed(Generic[R]):
    """An extract under a policy, with each visit in its place."""

    extract: Extract
    policy: Policy[R]
    geography: Geography
    place: pl.Series  # of each validated visit: its row in `places`, or null if it is left out
    places: pl.DataFrame  # `place`, `lat` and `lng`
    private: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # more tables for later steps
    frozen: pl.DataFrame | None = None  # for the home to keep, and to hand back with the next extract

    @property
    def visits(self) -> pl.DataFrame:
        """Those that are not left out, with a `place` number for their position."""
        return self.extract.visits.drop(POSITION, strict=False).with_columns(place=self.place).drop_nulls("place")

    @cached_property
    def traces(self) -> Generalised:
        """Everyone's visits at the policy's precision, before anything is removed."""
        return generalise(self.visits, self.places, self.policy.release, self.policy.sensitive_column)

    @cached_property
    def at_places(self) -> Presence:
        return at_places(self.extract.travel, self.place, self.places, self.policy.release)

    @cached_property
    def in_flows(self) -> Presence:
        return in_flows(self.extract.travel, self.place, self.places, self.policy.release)

    @cached_property
    def in_space(self) -> Space:
        policy = cast(Policy[TripSettings], self.policy)
        return space_of(self.extract.travel, self.geography, self.place, self.places, policy)

    @property
    def at_sensitive_ends(self) -> Mask:
        """Which of the trips `in_space` start or end at a sensitive place."""
        there = self.sensitive(self.places)
        return np.asarray(there[self.in_space.origin] | there[self.in_space.destination])

    def sensitive(self, places: pl.DataFrame, end: str = "origin|destination") -> Mask:
        """Which rows of a table of places are sensitive; or which flows are, at either end or a given one."""
        if "origin" not in places:
            return sensitive_among(places, self.geography, self.policy.inference)
        sensitive = self.places["place"].filter(self.sensitive(self.places)).implode()
        return places.select(pl.any_horizontal(pl.col(f"^({end})$").is_in(sensitive))).to_series().to_numpy()


@dataclass(frozen=True, eq=False)
class Built:
    """A table to publish. The attackers take nothing that its form says of it on trust."""

    table: pl.DataFrame
    counts: dict[str, int]  # at least `rows` and `people`
    private: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    refusal: str | None = None  # why it keeps too little to be worth publishing


@dataclass(frozen=True, eq=False)
class Earlier:
    """A release that the home has made."""

    folder: str
    release: Release
    shows: tuple[Shows, ...]
    crowd: int  # that its gate asked for
    unit: str
    spans: Sequence[Span]
    kept: bool  # whether the home still has the visits behind it
    recall: Callable[[], pl.DataFrame]  # those, with people numbered as in this extract, or beyond if not in it

    @cached_property
    def tally(self) -> Tally:
        """Of counts, flows and trips: each time that someone was counted or hidden."""
        table = self._recalled
        return Tally(
            number_rows(table.select(pl.col("place", "datetime").to_physical()))[0], table["person"].to_numpy()
        )

    @cached_property
    def _recalled(self) -> pl.DataFrame:
        return self.recall()

    @cached_property
    def presence(self) -> Presence:
        """Of counts and flows: who was counted or hidden where."""
        table = self._recalled
        place, rows = number_column(table["place"].to_physical())
        places = table.select(pl.col("place").gather(rows).cast(pl.String))
        return Presence(generalise(table.with_columns(place=place), places, None))


History = Sequence[Earlier]  # oldest first


def showing(shown: Shows, history: History) -> list[Earlier]:
    return [earlier for earlier in history if shown in earlier.shows]
