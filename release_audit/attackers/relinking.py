"""The attacker who matches pseudonyms by their habits: from one period to the next, and to earlier releases."""

from dataclasses import replace

import numpy as np
import polars as pl

from release_audit.attackers.linkage import judge_linking
from release_audit.attackers.results import Result
from release_audit.attackers.trial import Attacker, Trial, showing
from release_audit.attacks.habits import Traces, as_traces
from release_audit.attacks.linking import ACROSS_TIME, Linked, link, worst_case
from release_audit.forms import form_named
from release_audit.forms.form import Shows
from release_audit.gate.history import RELEASED, recall
from release_audit.places import EDGES, describe_cells, index_cells
from release_audit.store.ledger import Published
from release_audit.traces.generalise import Generalised
from release_audit.traces.table import from_table

_PURGED = "`purge` has deleted who was in that release. With suppress = true, no attack could pass the limit"


def attack(trial: Trial) -> Result | str:
    results, limit = [], trial.policy.gate.relinking_limit
    (traces,) = as_traces([trial.candidate], trial.policy.release.pseudonyms)
    if linked := _between_periods(traces, trial):
        results.append(judge_linking(linked, limit, "compares one period's pseudonyms with another's"))
    worst = worst_case(traces)
    for age, earlier in enumerate(reversed(showing(Shows.TRACES, trial.history()))):
        who = f"holds the earlier release {earlier.folder}"
        bound = judge_linking(worst, limit, who, _PURGED)
        if age and (bound.passed or not results[-1].passed):  # Older releases cannot change the outcome.
            break
        purged = age and not (trial.work.home.private / earlier.extract / RELEASED).exists()
        results.append(bound if purged else judge_linking(_to_earlier(trial, earlier, worst), limit, who))
    if not results:
        return "Pseudonyms do not change within this release, and this home has no earlier one with traces."
    return max(results, key=lambda result: result.severity)


def _recalls(history: list[Published]) -> list[Published]:
    """Older releases matter only to a candidate that could be linked beyond the limit, which by default is blocked."""
    return showing(Shows.TRACES, history)[-1:]


def _between_periods(known: Traces, trial: Trial) -> Linked | None:
    periods, period = np.unique(known.period, return_inverse=True)
    if len(periods) < 2:
        return None
    # Each period is linked to the one before it, and the first to the second.
    return link(replace(known, period=periods[np.abs(period - 1)]), known, ACROSS_TIME, trial.runner.progress)


def _to_earlier(trial: Trial, earlier: Published, worst: Linked) -> Linked:
    table = recall(trial.work, earlier)
    attributes = [name for name in trial.candidate.places.columns if name in trial.policy.attributes and name in table]
    behind = table.filter(pl.col("uid").is_first_distinct())["person"]
    where = [name for name in (*EDGES, "place", "lat", "lng") if name in table]
    column = trial.policy.sensitive_column if trial.policy.sensitive_column in table.columns else None
    table = table.select("uid", "datetime", *where, *attributes, *filter(None, [column]))
    sides = [trial.candidate, from_table(table, behind, column)]
    sides = [replace(side, places=side.places.select("place", "lat", "lng", *attributes)) for side in sides]
    resolutions = [form_named(each.form).h3_resolution(each) for each in (trial.policy.recorded, earlier.release)]
    known_resolutions = [resolution for resolution in resolutions if resolution is not None]
    # Rectangles stay as they are, since a tiling is a fingerprint. Other places are compared in common cells.
    if known_resolutions and not all(side.places["place"].dtype == pl.Struct for side in sides):
        sides = [_in_cells(side, min(known_resolutions)) for side in sides]
    targets, known = as_traces(sides, "per_release")
    # An id that changed between extracts hides a success, and so does a value in other bands. So newcomers
    # count at the most that any attack could achieve, as does everyone if this one does no better than chance.
    unseen = ~np.isin(targets.person, known.person) | (bool(column) & ~np.isin(targets.value, known.value))
    linked = link(targets, known, ACROSS_TIME, trial.runner.progress, unseen)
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
