"""The attacker who holds two releases of one period, and subtracts one from the other."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.difference import Side, changed_crowds
from release_audit.aggregates.membership.counted import Counted
from release_audit.aggregates.membership.exposure import auc_of, leverage_at
from release_audit.aggregates.membership.leverage import leverage
from release_audit.attackers.attacker import Attacker
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Result
from release_audit.core.periods import common
from release_audit.core.wording import percent
from release_audit.engine.shards import Runner
from release_audit.forms.past_counts import defence_of
from release_audit.forms.values import History, Shows
from release_audit.places import as_places
from release_audit.settings import Gate

UNMEASURED = "is unmeasured"

_EXACT = (Shows.TRACES, Shows.COUNTS)


class Difference(Result):
    changed: int  # figures
    exposing: int


def attack(candidate: Candidate, history: History, runner: Runner) -> Result | str:
    others = [other for other in history if set(_EXACT) & set(other.shows) and common(candidate.spans, other.spans)]
    if not others:
        return "No earlier release of traces or counts covers this period."
    if purged := [other.folder for other in others if not other.kept]:
        return _unmeasured(", ".join(purged), "the home no longer holds the visits behind it")
    return max(_results(candidate, others), key=lambda result: result.severity)


def _results(candidate: Candidate, others: History) -> Iterator[Result]:
    gate, memory, sides, release = candidate.policy.gate, candidate.memory(), {}, candidate.policy.recorded
    assert memory is not None
    everyone = candidate.everyone.behind if Shows.COUNTS in candidate.shows else candidate.source.traces
    later, rows = _side(memory, candidate.defence), everyone.rows(everyone.people)
    unsuppressed = Side(rows.select("person", "datetime", place=everyone.places["place"].gather(rows["place"])))
    for other in others:
        if other.unit != candidate.policy.input.unit:
            yield _unmeasured(other.folder, "one counts people, and the other trips")
            continue
        sides[other.folder] = earlier = _side(other.recall(), defence_of(other.release, other.crowd))
        # Another `start` or time zone shifts buckets of the same length.
        starts = earlier.rows["datetime"].unique().dt.convert_time_zone(candidate.policy.input.timezone)
        if same := other.release.grid == release.grid and release.buckets(starts).equals(starts):
            yield _judge_changes(gate, other.folder, changed_crowds(earlier, later, unsuppressed))
        # One's own places may have been renamed, and rows of trips laid out anew. Then only ids tie the two together.
        if not same or release.resolution is None or Shows.TRIPS in candidate.shows:
            meanwhile = earlier.during(other.release.buckets(candidate.extract.visits["datetime"])).rows["person"]
            newcomers = ~later.rows["person"].is_in(earlier.rows["person"].implode())
            if newcomers.any() and (meanwhile >= len(candidate.extract.ids)).any():
                yield _unmeasured(other.folder, "it may have other cells, and each has ids that the other lacks")
    if sides:
        yield _judge_sums(gate, later, sides)


def _judge_changes(gate: Gate, folder: str, crowds: pl.Series) -> Result:
    smallest = int(crowds.to_numpy().min(initial=2**62))
    exposing, finding = int((crowds < gate.crowd).sum()), f"Someone who subtracts {folder} from this release "
    if exposing:
        finding += (
            f"finds {exposing:,} {'figure' if exposing == 1 else 'figures'} that fewer than {gate.crowd} people "
            f"changed, and as few as {smallest}."
        )
    else:
        finding += f"finds no figure that fewer than {gate.crowd} people changed."
    risk = 1 / smallest if len(crowds) else 0.0
    return Difference.of(not exposing, finding, "max_risk", risk, gate.max_risk, changed=len(crowds), exposing=exposing)


def _judge_sums(gate: Gate, candidate: Side, earlier: dict[str, Side]) -> Result:
    """Sums of one table's figures can be subtracted from the other's, even where their cells differ."""
    limit, tables = gate.person_auc_limit, [side.counted() for side in (candidate, *earlier.values())]
    people, most = max(table.people for table in tables), leverage_at(limit)
    # Whoever one table exposes on its own is a matter for the other attackers.
    hidden = np.max([leverage(Counted.together([table], people)).low for table in tables], axis=0) <= most
    joint = leverage(Counted.together(tables, people), lambda found: not (found[hidden] > most).any())
    auc = float(auc_of(joint.high[hidden].max(initial=0)))
    finding = (
        f"Someone who knows a person's trace, and subtracts sums of {', '.join(earlier)} from sums of this release, "
        f"tells whether they are in them up to {percent(auc, limit)} of the time, where guessing gets 50%."
    )
    return Result.of(auc <= limit, finding, "AUC", auc, limit)


def _unmeasured(folder: str, why: str) -> Result:
    return Result(passed=False, finding=f"The difference from {folder} {UNMEASURED}: {why}.")


def _side(memory: pl.DataFrame, defence: Defence) -> Side:
    rows = as_places(memory).drop("lat", "lng", "promised", strict=False)
    return Side(rows.cast({pl.selectors.enum(): pl.String}), defence.min_count)


ATTACKER = Attacker(
    "difference_risk", "Linkability", "Subtracts an earlier release of the same period.", attack, needs=_EXACT
)
