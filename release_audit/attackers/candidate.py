"""The table that would be published, as the attackers read it.

Its form only says who is behind it. Whatever else the form claims is read from the table, or checked against it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.presence import Presence
from release_audit.core.errors import GateError
from release_audit.core.periods import Span, common, shown, visited
from release_audit.engine.compiled import Floats, Ids
from release_audit.forms.past_counts import defence_of
from release_audit.forms.values import Extract, Placed, Shows
from release_audit.places import EDGES, has_rectangles
from release_audit.settings import Policy
from release_audit.traces.generalise import Generalised
from release_audit.traces.table import from_table

if TYPE_CHECKING:
    from release_audit.aggregates.density.mechanisms import Mechanism


@dataclass(frozen=True, eq=False)
class Candidate:
    read: Callable[[], pl.DataFrame]  # the table, from its stored bytes
    private: Mapping[str, pl.DataFrame]
    source: Placed
    shows: tuple[Shows, ...]
    spans: Sequence[Span]  # the time that it covers
    mechanism: "Mechanism | None" = None  # which the gate itself charged and ran to make it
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
    def defence(self) -> Defence:
        return defence_of(self.policy.release, self.policy.gate.crowd)

    @cached_property
    def counts(self) -> tuple[Presence, Presence]:
        """All the visits that the table could count, and those that it does count or hide."""
        table, kept = self.read(), self.private.get("counted")
        everyone = self.source.in_flows if "origin" in table else self.source.at_places
        if table.is_empty():  # The verdict blocks for that, and the attackers show the form as it was.
            return everyone, everyone
        counted = everyone if kept is None else everyone.keep(kept["kept"].to_numpy())
        due = counted.table(self.defence.published(counted, self.extract.secret.sticky_noise(), self.extract.ids))
        _require(table.schema == due.schema, "has other columns than those of counts or flows")
        undue = table.join(due, due.columns, "anti", nulls_equal=True)
        _require(undue.is_empty(), f"has {len(undue):,} figures that its min_count and noise do not give")
        return everyone, counted

    def promised(self, held: pl.DataFrame) -> Floats:
        """The level promised for each row's `person` and rectangle."""
        from release_audit.cloaking.promises import promised

        return promised(held.select("person", *EDGES), self.source.private["promises"])

    def memory(self) -> pl.DataFrame | None:
        """What the audits of later releases need to know of this one, with a `person` for each row."""
        if Shows.COUNTS in self.shows:
            counted = self.counts[1]
            behind, labels = counted.behind, counted.behind.places["place"]
            place = labels.cast(pl.Enum(labels)).gather(behind.visits.places.item)
            return pl.DataFrame(
                {"person": counted.person, "datetime": behind.times.gather(behind.visits.time), "place": place}
            )
        if Shows.TRACES not in self.shows:
            return None
        table = (table := self.read()).with_columns(self.private["behind"]["person"].gather(table["uid"].rle_id()))
        return table.with_columns(promised=self.promised(table)) if Shows.RECTANGLES in self.shows else table


def spans_of(table: pl.DataFrame, placed: Placed) -> list[Span]:
    """The time that a table covers: its buckets, as far as the extract has visits in them."""
    spans = visited(placed.extract.visits["datetime"])
    if "datetime" not in table or table.is_empty():
        return spans
    return common(spans, shown(table["datetime"], placed.policy.release.time_precision)) or spans


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise GateError(f"The candidate {fault}, so it is not what its form says. That is a fault in the form.")
