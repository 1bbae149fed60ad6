"""The table that would be published, as the attackers read it.

Its form only says who is behind it. Whatever else the form claims is read from the table, or checked against it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.presence import Presence, Tally, as_flows
from release_audit.aggregates.released import as_released, hidden_total
from release_audit.aggregates.settings import Aggregate, TripSettings
from release_audit.aggregates.trips.counting import filled_in
from release_audit.aggregates.trips.layout import NO_ROW
from release_audit.aggregates.trips.reading import rows_of
from release_audit.attackers.results import judge_crowds
from release_audit.attacks.combined import twin_crowds
from release_audit.core.errors import GateError
from release_audit.core.periods import Span, common, shown
from release_audit.engine.arrays import counts, gather, group, offsets, ranges
from release_audit.engine.codes import rank
from release_audit.engine.compiled import Floats, Ids, Mask
from release_audit.engine.numbering import number_column
from release_audit.engine.visits import index_visits
from release_audit.forms import form_named
from release_audit.forms.past_counts import defence_of
from release_audit.forms.values import Extract, Placed, Shows
from release_audit.places import EDGES, has_rectangles
from release_audit.settings import Policy
from release_audit.traces.generalise import Generalised
from release_audit.traces.table import from_table
from release_audit.usefulness import Reading

if TYPE_CHECKING:
    from release_audit.aggregates.private.mechanisms import Mechanism

_ENOUGH_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Candidate:
    read: Callable[..., pl.DataFrame]  # the table, or its first `n_rows`, from its stored bytes
    private: Mapping[str, pl.DataFrame]
    source: Placed
    shows: tuple[Shows, ...]
    spans: Sequence[Span]  # the time that it covers
    mechanism: "Mechanism[Any, Any] | None" = None  # which the gate itself charged and ran to make it
    rehearsed: bool = False  # Then it matters only whether it passes, and a bound that shows so will do.
    crowds: dict[str, Ids] = field(default_factory=dict)  # each pseudonym's, by attacker, once they are found

    @property
    def extract(self) -> Extract:
        return self.source.extract

    @property
    def policy(self) -> Policy:
        return self.source.policy

    @cached_property
    def traces(self) -> Generalised:
        table, rectangles = self.read(), Shows.RECTANGLES in self.shows
        columns = {"uid", "datetime", *(EDGES if rectangles else ("place", "lat", "lng")), *self.policy.attributes}
        _require(set(table.columns) == columns, "has other columns than those of traces")
        pseudonyms, behind = table["uid"].rle().struct.field("value"), self.private["behind"]["person"]
        _require(len(pseudonyms) == len(behind), "has pseudonyms that stand for nobody")
        _require(not pseudonyms.is_in(self.extract.ids.cast(pl.String).implode()).any(), "shows people's own ids")
        traces = from_table(table, behind, self.policy.sensitive_column)
        if not has_rectangles(table):
            positions = table.lazy().select(pl.struct("lat", "lng").n_unique()).collect().item()
            _require(positions <= traces.places["place"].n_unique(), "has finer positions than its places")
        return traces

    @cached_property
    def twins_that_pass(self) -> Ids | None:
        """The people who share each profile exactly, if no attacker could fail a crowd of those alone."""
        twins = twin_crowds(visits := self.traces.visits)
        return twins if judge_crowds(visits.places.least_by_person(twins), self.policy.gate, "").passed else None

    @cached_property
    def defence(self) -> Defence:
        return defence_of(self.policy.release, self.policy.gate.crowd)

    @cached_property
    def everyone(self) -> Presence:
        """All the visits that the table could count."""
        if Shows.TRIPS in self.shows:
            row = self.trip_rows[0]
            return self._in_rows(Tally(row[row != NO_ROW], self.source.in_space.person[row != NO_ROW]))
        return self.source.in_flows if "origin" in self.table else self.source.at_places

    @cached_property
    def counted(self) -> Presence:
        """The visits that it does count or hide."""
        return self._in_rows(self.tally) if Shows.TRIPS in self.shows else self._cells[0]

    @cached_property
    def tally(self) -> Tally:
        """Each time that someone is counted or hidden. A person may have several trips in one row."""
        if Shows.TRIPS not in self.shows:
            return Tally(self.counted.cell, self.counted.person)
        row, kept = self.trip_rows
        return Tally(row[kept], self.source.in_space.person[kept])

    @cached_property
    def hidden(self) -> int | None:
        """About how much its figures leave out, where that is safe to say."""
        if Shows.COUNTS not in self.shows or self.table.is_empty():
            return None
        if Shows.TRIPS in self.shows:
            by_person = np.bincount(self.source.in_space.person[~self.trip_rows[1]])
        else:
            (counted, shown), people = self._cells, len(self.extract.ids)
            by_person = np.bincount(self.everyone.person, minlength=people)
            by_person -= np.bincount(counted.person[shown[counted.cell]], minlength=people)
        return hidden_total(by_person, self.policy.gate.crowd)

    @cached_property
    def table(self) -> pl.DataFrame:
        """Of an aggregate, which is small enough to hold."""
        return self.read()

    @cached_property
    def _cells(self) -> tuple[Presence, Mask]:
        """Of counts and flows: the visits that are counted or hidden, and which of their cells are shown."""
        table, kept = self.table, self.private.get("counted")
        if table.is_empty():  # The verdict blocks for that, and the attackers show the form as it was.
            return self.everyone, np.zeros(len(self.everyone.people), np.bool_)
        counted = self.everyone if kept is None else self.everyone.keep(kept["kept"].to_numpy())
        figures = self.defence.published(counted, self.extract.secret.sticky_noise(), self.extract.ids)
        due = as_released(counted.table(figures), cast(Policy[Aggregate], self.policy))
        _require(table.schema == due.schema, "has other columns than those of counts or flows")
        found = table.join(due.with_columns(cell=np.flatnonzero(figures)), due.columns, "left", nulls_equal=True)[
            "cell"
        ]
        _require(not found.has_nulls(), f"has {found.null_count():,} figures that its min_count and noise do not give")
        return counted, np.bincount(found.to_numpy(), minlength=len(figures)) > 0

    @cached_property
    def trip_rows(self) -> tuple[Ids, Mask]:
        """Of trips: the row that each falls in, by the table alone, and whether it is counted there."""
        table, space, policy = self.table, self.source.in_space, cast(Policy[TripSettings], self.policy)
        keys = ["origin", "destination", "datetime", "until", *policy.attributes]
        _require(table.columns[: len(keys)] == keys, "has other columns than those of trips")
        row = rows_of(space, table)
        kept = self.private["counted"]["kept"].to_numpy() & (row != NO_ROW)
        due = filled_in(table[keys], space, row, kept, policy)
        _require(table.schema == due.schema, "has other columns than those of trips")
        _require(
            table.equals(due) and (due["trips"] > 0).all(), "has figures that are not those of the trips in its rows"
        )
        return row, kept

    def _in_rows(self, tally: Tally) -> Presence:
        (places, place), times = self._routes, self.table["datetime"]
        time, seen = rank(times.to_physical().to_numpy()), counts(tally.person) > 0
        visits = index_visits(
            gather(offsets(seen), tally.person),
            np.arange(seen.sum(), dtype=np.uint32),
            gather(place, tally.cell),
            len(places),
            time._replace(codes=gather(time.codes, tally.cell)),
        )
        people = pl.Series("person", np.flatnonzero(seen), pl.UInt32)
        return Presence(Generalised(visits.distinct(), places, times.gather(time.rows), people, None))

    @cached_property
    def _routes(self) -> tuple[pl.DataFrame, Ids]:
        """Of trips: all that tells two rows with one `datetime` apart, as a table of places; and each row's."""
        length = (pl.col("until") - pl.col("datetime")).dt.total_minutes()
        routes = as_flows(self.table.select("origin", "destination", length, *self.policy.attributes))
        place, rows = number_column(routes["place"])
        return routes[rows], place

    @property
    def reading(self) -> Reading:
        """What a recipient gets. Pseudonyms are in random order, so the first of many are a fair sample."""
        table, places = (
            self.read(n_rows=_ENOUGH_ROWS) if Shows.TRACES in self.shows else self.table,
            self.source.geography,
        )
        return Reading(
            table, self.policy, places, form_named(self.policy.release.form).members(table, self.policy, places)
        )

    def promised(self, held: pl.DataFrame) -> Floats:
        """The level promised for each row's `person` and rectangle."""
        from release_audit.cloaking.promises import promised

        return promised(held.select("person", *EDGES), self.source.private["promises"])

    def memory(self) -> pl.DataFrame | None:
        """What the audits of later releases need to know of this one, with a `person` for each row."""
        if Shows.TRIPS in self.shows:
            (row, person), (routes, place) = self.tally, self._routes
            start, row = group(person, row, len(self.extract.ids))
            person = ranges(np.arange(len(start) - 1), np.diff(start), 0)
            return _remembered(person, self.table["datetime"].gather(row), routes["place"], place[row])
        if Shows.COUNTS in self.shows:
            behind = self.counted.behind
            times = behind.times.gather(behind.visits.time)
            return _remembered(self.counted.person, times, behind.places["place"], behind.visits.places.item)
        if Shows.TRACES not in self.shows:
            return None
        table = (table := self.read()).with_columns(self.private["behind"]["person"].gather(table["uid"].rle_id()))
        return table.with_columns(promised=self.promised(table)) if Shows.RECTANGLES in self.shows else table


def _remembered(person: Ids, times: pl.Series, labels: pl.Series, place: Ids) -> pl.DataFrame:
    return pl.DataFrame({"person": person, "datetime": times, "place": labels.cast(pl.Enum(labels)).gather(place)})


def spans_of(table: pl.DataFrame, placed: Placed) -> list[Span]:
    """The time that a table covers: its buckets, as far as the extract has visits in them."""
    spans = placed.extract.spans
    if "datetime" not in table or table.is_empty() or getattr(placed.policy.release, "typical", None):
        return spans
    if isinstance(placed.policy.release, TripSettings):
        first, last = (
            table.select(pl.min("datetime"), pl.max("until"))
            .select(pl.all().dt.convert_time_zone("UTC").dt.replace_time_zone(None))
            .row(0)
        )
        return common(spans, [(first, last)]) or spans
    return common(spans, shown(table["datetime"], placed.policy.release.time_precision)) or spans


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise GateError(f"The candidate {fault}, so it is not what its form says. That is a fault in the form.")
