"""The attacker who holds two releases of one period, and subtracts one from the other."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from release_audit.attackers.results import Result
from release_audit.attackers.trial import Attacker, Trial
from release_audit.forms import form_named
from release_audit.forms.form import Shows
from release_audit.forms.past_counts import defence_in
from release_audit.gate.history import RELEASED, recall
from release_audit.places import EDGES, as_places
from release_audit.settings import Release
from release_audit.store.ledger import Published

if TYPE_CHECKING:
    from release_audit.aggregates.difference import Side

_EXACT = (Shows.TRACES, Shows.COUNTS)


def attack(trial: Trial) -> Result | str:
    others = [other for other in trial.overlapping() if set(_EXACT) & set(form_named(other.release.form).shows)]
    if not others:
        return "No earlier release of traces or counts covers this period."
    if not trial.policy.gate.allow_overlap:
        return "The overlap itself blocks this release."
    if purged := [each.folder for each in others if not (trial.work.home.private / each.extract / RELEASED).exists()]:
        return _unmeasured(", ".join(purged), "the home no longer holds the visits behind it")
    return max(_results(trial, others), key=lambda result: result.severity)


def _results(trial: Trial, others: list[Published]) -> Iterator[Result]:
    from release_audit.aggregates.difference import Side, changed_crowds

    work, release = trial.work, trial.policy.recorded
    memory, everyone = work.form.memory(work), work.generalised()
    assert memory is not None
    candidate = Side(_rows(memory), trial.policy.min_count if Shows.COUNTS in work.form.shows else 1)
    rows = everyone.rows(everyone.people)
    unsuppressed = Side(rows.select("person", "datetime", place=everyone.places["place"].gather(rows["place"])))
    sums = {}
    for other in others:
        rows = _rows(recall(work, other))
        earlier = Side(rows, 1 if "uid" in rows else defence_in(work, other).min_count)
        if same := _grid(other.release) == _grid(release):
            yield _judge_changes(trial, other.folder, changed_crowds(earlier, candidate, unsuppressed))
        elif not (
            earlier.during(other.release.buckets(work.validated()["datetime"]))
            .rows["person"]
            .is_in(everyone.people.implode())
            .all()
            or candidate.rows["person"].is_in(rows["person"].implode()).all()
        ):
            yield _unmeasured(other.folder, "it has other cells, and each has ids that the other lacks")
        if not (same and (earlier.has_traces or candidate.has_traces)):
            sums[other.folder] = earlier
    if sums:
        yield _judge_sums(trial, candidate, sums)


def _judge_changes(trial: Trial, folder: str, crowds: pl.Series) -> Result:
    gate, smallest = trial.policy.gate, int(crowds.to_numpy().min(initial=2**62))
    exposing, finding = int((crowds < gate.crowd).sum()), f"Someone who subtracts {folder} from this release "
    if exposing:
        finding += (
            f"finds {exposing:,} {'figure' if exposing == 1 else 'figures'} that fewer than {gate.crowd} people "
            f"changed, and as few as {smallest}."
        )
    else:
        finding += f"finds no figure that fewer than {gate.crowd} people changed."
    risk = 1 / smallest if len(crowds) else 0.0
    return Result.of(not exposing, finding, "max_risk", risk, gate.max_risk, changed=len(crowds), exposing=exposing)


def _judge_sums(trial: Trial, candidate: "Side", earlier: "dict[str, Side]") -> Result:
    """Sums of one table's figures can be subtracted from the other's, even where their cells differ."""
    from release_audit.aggregates.membership.exposure import auc_of, leverage_at
    from release_audit.aggregates.membership.leverage import Counted, leverage

    limit, tables = trial.policy.gate.person_auc_limit, [side.counted() for side in (candidate, *earlier.values())]
    people, most = max(table.people for table in tables), leverage_at(limit)
    # Whoever one table exposes on its own is a matter for the other attackers.
    hidden = np.max([leverage(Counted.together([table], people)).low for table in tables], axis=0) <= most
    joint = leverage(Counted.together(tables, people), lambda found: not (found[hidden] > most).any())
    auc = float(auc_of(joint.high[hidden].max(initial=0)))
    finding = (
        f"Someone who knows a person's trace, and subtracts sums of {', '.join(earlier)} from sums of this release, "
        f"tells whether they are in them with an AUC of up to {auc:.3f}, where guessing gets 0.5."
    )
    return Result.of(auc <= limit, finding, "AUC", auc, limit)


def _unmeasured(folder: str, why: str) -> Result:
    return Result(passed=False, finding=f"The difference from {folder} is unmeasured: {why}.")


def _rows(memory: pl.DataFrame) -> pl.DataFrame:
    if EDGES[0] in memory:
        return as_places(memory).drop("lat", "lng", "promised")
    return memory.drop("lat", "lng", strict=False).with_columns(pl.col("place").cast(pl.String))


def _grid(release: Release) -> tuple[object, ...]:
    """What two releases must share to have the same cells."""
    where = (
        release.cell_m,
        release.max_location_probability,
        release.partitioning,
        release.locations is None and release.h3_resolution,
    )
    return release.form in ("flows", "cloaked") and release.form, where, release.time_precision


ATTACKER = Attacker(
    "difference_risk", "Linkability", "Subtracts an earlier release of the same period.", attack, needs=_EXACT
)
