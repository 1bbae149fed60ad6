"""The attacker who matches pseudonyms by their habits: from one period to the next, and to earlier releases."""

from dataclasses import replace

import numpy as np
import polars as pl

from release_audit.attackers.attacker import Attacker
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.linkage import judge_linking, passes_at_worst
from release_audit.attackers.results import Result
from release_audit.attacks.habits import Traces, as_traces
from release_audit.attacks.linking import ACROSS_TIME, Linked, link, worst_case
from release_audit.engine.shards import Runner
from release_audit.forms.values import Earlier, History, Shows, showing
from release_audit.places import EDGES, describe_cells, index_cells
from release_audit.traces.generalise import Generalised, periods_of, rotation_of
from release_audit.traces.table import from_table

_NOTHING_TO_LINK = "Pseudonyms do not change within this release, and this home has no earlier one with traces."
_PURGED = "`purge` has deleted who was in that release. With suppress = true, no attack could pass the limit"


def attack(candidate: Candidate, history: History, runner: Runner) -> Result | str:
    results, limit = [], candidate.policy.gate.relinking_limit
    pseudonyms = rotation_of(candidate.policy.release)
    if not showing(Shows.TRACES, history) and not periods_of(candidate.traces.times, pseudonyms).any():
        return _NOTHING_TO_LINK
    if bound := passes_at_worst(candidate, limit):
        return bound
    (traces,) = as_traces([candidate.traces], pseudonyms)
    if linked := _between_periods(traces, runner):
        results.append(judge_linking(linked, limit, "compares one period's pseudonyms with another's"))
    worst = worst_case(traces)
    for age, earlier in enumerate(reversed(showing(Shows.TRACES, history))):
        who = f"holds the earlier release {earlier.folder}"
        bound = judge_linking(worst, limit, who, _PURGED)
        if age and (bound.passed or not results[-1].passed):  # Older releases cannot change the outcome.
            break
        purged = age and not earlier.kept
        results.append(bound if purged else judge_linking(_to_earlier(candidate, earlier, worst, runner), limit, who))
    return max(results, key=lambda result: result.severity) if results else _NOTHING_TO_LINK


def _recalls(history: History) -> History:
    """Older releases matter only to a candidate that could be linked beyond the limit, which by default is blocked."""
    return showing(Shows.TRACES, history)[-1:]


def _between_periods(known: Traces, runner: Runner) -> Linked | None:
    periods, period = np.unique(known.period, return_inverse=True)
    if len(periods) < 2:
        return None
    # Each period is linked to the one before it, and the first to the second.
    return link(replace(known, period=periods[np.abs(period - 1)]), known, ACROSS_TIME, runner.progress)


def _to_earlier(candidate: Candidate, earlier: Earlier, worst: Linked, runner: Runner) -> Linked:
    table = earlier.recall()
    attributes = [
        name for name in candidate.traces.places.columns if name in candidate.policy.attributes and name in table
    ]
    behind = table.filter(pl.col("uid").is_first_distinct())["person"]
    where = [name for name in (*EDGES, "place", "lat", "lng") if name in table]
    column = candidate.policy.sensitive_column if candidate.policy.sensitive_column in table.columns else None
    table = table.select("uid", "datetime", *where, *attributes, *filter(None, [column]))
    sides = [candidate.traces, from_table(table, behind, column)]
    sides = [replace(side, places=side.places.select("place", "lat", "lng", *attributes)) for side in sides]
    resolutions = candidate.policy.recorded.resolution, earlier.release.resolution
    known_resolutions = [resolution for resolution in resolutions if resolution is not None]
    # Rectangles stay as they are, since a tiling is a fingerprint. Other places are compared in common cells.
    if known_resolutions and not all(Shows.RECTANGLES in side.shows for side in (candidate, earlier)):
        sides = [_in_cells(side, min(known_resolutions)) for side in sides]
    targets, known = as_traces(sides, "per_release")
    # An id that changed between extracts hides a success, and so does a value in other bands. So newcomers
    # count at the most that any attack could achieve, as does everyone if this one does no better than chance.
    unseen = ~np.isin(targets.person, known.person) | (bool(column) & ~np.isin(targets.value, known.value))
    linked = link(targets, known, ACROSS_TIME, runner.progress, unseen)
    return linked if linked.beats_chance or not linked.control_found else worst


def _in_cells(side: Generalised, h3_resolution: int) -> Generalised:
    if side.places["lat"].has_nulls():
        return side
    codes, cells = index_cells(side.places, h3_resolution)
    return replace(side, places=side.places.with_columns(describe_cells(cells)[codes]))


ATTACKER = Attacker(
    "relinking_risk",
    "Linkability",
    "Matches pseudonyms by habit, between periods and to earlier releases.",
    attack,
    recalls=_recalls,
)
