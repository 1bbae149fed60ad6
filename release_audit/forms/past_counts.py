"""The earlier releases of counts and flows, as the attackers of the next one hold them."""

from typing import TYPE_CHECKING

import polars as pl

from release_audit.engine.numbering import number_column
from release_audit.forms import form_named
from release_audit.forms.form import Shows
from release_audit.gate.history import recall
from release_audit.settings import Gate, Release
from release_audit.store.ledger import Ledger, Published
from release_audit.workspace import Workspace

if TYPE_CHECKING:
    from release_audit.aggregates.defence import Defence
    from release_audit.aggregates.membership.exposure import Series
    from release_audit.aggregates.presence import Presence

MOST_ALIKE, MOST_TOGETHER = 3, 6


def alike(history: list[Published], release: Release) -> list[Published]:
    """The latest few of one form and precision."""
    return [other for other in history if _cells(other.release) == _cells(release)][-MOST_ALIKE:]


def remembered(history: list[Published]) -> list[Published]:
    """The latest few of each kind, oldest first."""
    counts = _counts(history)
    kinds = {_cells(other.release): other.release for other in counts}
    latest = {other.folder for release in kinds.values() for other in alike(counts, release)}
    return [other for other in counts if other.folder in latest]


def series_before(work: Workspace, history: list[Published]) -> "Series":
    """What a candidate is attacked together with. A kind that is no longer published drops out in time."""
    from release_audit.aggregates.membership.exposure import Limits, Series, counted_in

    gate, recent = work.policy.gate, remembered(_counts(history)[-MOST_TOGETHER:])

    def make() -> Series:
        tables = [counted_in(presence_in(work, other), defence_in(work, other)) for other in recent]
        return Series(tables, len(work.ids()), Limits(gate.max_membership_auc, gate.person_auc_limit))

    return work.remember(f"series {[other.folder for other in recent]}", "places", make)


def presence_in(work: Workspace, other: Published) -> "Presence":
    """Who was counted or hidden where, with people numbered as in this extract."""
    from release_audit.aggregates.presence import Presence, at_places

    def make() -> Presence:
        table = recall(work, other)
        place, rows = number_column(table["place"].to_physical())
        places = table.select(pl.col("place").gather(rows).cast(pl.String))
        return Presence(at_places(table.with_columns(place=place), places, Release(time_precision="second")))

    return work.remember(f"presence in {other.folder}", "places", make)


def defence_in(work: Workspace, other: Published) -> "Defence":
    from release_audit.aggregates.defence import Defence

    release = other.release
    gates = (each.gate for each in Ledger(work.home).verdicts() if each.candidate_sha256 == other.candidate_sha256)
    return Defence(release.min_count or min(Gate(**gate).crowd for gate in gates), release.sticky_noise)


def _counts(history: list[Published]) -> list[Published]:
    return [other for other in history if Shows.COUNTS in form_named(other.release.form).shows]


def _cells(release: Release) -> tuple[object, ...]:
    """What two releases must share for one to be the other's past."""
    return release.form, None if release.locations else release.h3_resolution, release.time_precision
