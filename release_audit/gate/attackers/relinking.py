"""The attacker who matches pseudonyms by their habits: from one period to the next, and to the last release."""

from dataclasses import replace

import numpy as np
import polars as pl

from release_audit.attacks.linking import ACROSS_TIME, Linked, link
from release_audit.attacks.traces import as_traces
from release_audit.gate.attackers.linkage import judge_linking
from release_audit.gate.attackers.trial import Attacker, Earlier, Trial
from release_audit.gate.results import Result
from release_audit.places import describe_cells, index_cells
from release_audit.protections.candidate import from_table
from release_audit.protections.generalise import Generalised


def attack(trial: Trial) -> Result | str:
    found = {"compares one period's pseudonyms with another's": _between_periods(trial)}
    if earlier := trial.earlier():
        found[f"holds the earlier release {earlier.extract}"] = _to_earlier(trial, earlier)
    results = [judge_linking(linked, trial.policy.gate.relinking_limit, who) for who, linked in found.items() if linked]
    if not results:
        return "Pseudonyms do not change within this release, and this home has no earlier one."
    return max(results, key=lambda result: result.severity)


def _between_periods(trial: Trial) -> Linked | None:
    (known,) = as_traces([trial.candidate], trial.policy.release.pseudonyms)
    periods, period = np.unique(known.period, return_inverse=True)
    if len(periods) < 2:
        return None
    # Each period is linked to the one before it, and the first to the second.
    return link(replace(known, period=periods[np.abs(period - 1)]), known, ACROSS_TIME, trial.runner.progress)


def _to_earlier(trial: Trial, earlier: Earlier) -> Linked:
    shared = [name for name in trial.candidate.places.columns if name in earlier.table.columns]
    behind = earlier.table.filter(pl.col("uid").is_first_distinct())["person"]
    sides = [
        replace(trial.candidate, places=trial.candidate.places.select(shared)),
        from_table(earlier.table.select("uid", "datetime", *shared), behind, None),
    ]
    release = trial.policy.release
    if earlier.h3_resolution is not None and not release.locations:
        sides = [_in_cells(side, min(earlier.h3_resolution, release.h3_resolution)) for side in sides]
    targets, known = as_traces(sides, "per_release")
    linked = link(targets, known, ACROSS_TIME, trial.runner.progress)
    # Ids that change between extracts hide every success. So an attack that does no better than
    # chance proves nothing, and the most that any attack could achieve is taken in its place.
    return linked if linked.beats_chance else linked.at_worst()


def _in_cells(side: Generalised, h3_resolution: int) -> Generalised:
    codes, cells = index_cells(side.places, h3_resolution)
    return replace(side, places=side.places.with_columns(describe_cells(cells)[codes]))


ATTACKER = Attacker(
    "relinking_risk", "Linkability", "Matches pseudonyms by habit, between periods and to the last release.", attack
)
