"""The attacker who matches pseudonyms by their habits: from one period to the next, and to the last release."""

from dataclasses import replace

import numpy as np
import polars as pl

from release_audit.attacks.linking import ACROSS_TIME, Linked, link
from release_audit.attacks.traces import as_traces
from release_audit.forms import form_named
from release_audit.forms.form import Shows
from release_audit.gate.attackers.linkage import judge_linking
from release_audit.gate.attackers.trial import Attacker, Trial, showing
from release_audit.gate.history import recall
from release_audit.gate.ledger import Published
from release_audit.gate.results import Result
from release_audit.places import EDGES, describe_cells, index_cells
from release_audit.protections.candidate import from_table
from release_audit.protections.generalise import Generalised


def attack(trial: Trial) -> Result | str:
    found = {"compares one period's pseudonyms with another's": _between_periods(trial)}
    for earlier in _recalls(trial.history()):
        found[f"holds the earlier release {earlier.folder}"] = _to_earlier(trial, earlier)
    results = [judge_linking(linked, trial.policy.gate.relinking_limit, who) for who, linked in found.items() if linked]
    if not results:
        return "Pseudonyms do not change within this release, and this home has no earlier one with traces."
    return max(results, key=lambda result: result.severity)


def _recalls(history: list[Published]) -> list[Published]:
    return showing(Shows.TRACES, history)[-1:]


def _between_periods(trial: Trial) -> Linked | None:
    (known,) = as_traces([trial.candidate], trial.policy.release.pseudonyms)
    periods, period = np.unique(known.period, return_inverse=True)
    if len(periods) < 2:
        return None
    # Each period is linked to the one before it, and the first to the second.
    return link(replace(known, period=periods[np.abs(period - 1)]), known, ACROSS_TIME, trial.runner.progress)


def _to_earlier(trial: Trial, earlier: Published) -> Linked:
    table = recall(trial.work, earlier)
    attributes = [name for name in trial.candidate.places.columns if name in trial.policy.attributes and name in table]
    behind = table.filter(pl.col("uid").is_first_distinct())["person"]
    where = [name for name in (*EDGES, "place", "lat", "lng") if name in table]
    sides = [trial.candidate, from_table(table.select("uid", "datetime", *where, *attributes), behind, None)]
    sides = [replace(side, places=side.places.select("place", "lat", "lng", *attributes)) for side in sides]
    resolutions = [form_named(each.form).h3_resolution(each) for each in (trial.policy.release, earlier.release)]
    known_resolutions = [resolution for resolution in resolutions if resolution is not None]
    # Rectangles stay as they are, since a tiling is a fingerprint. Other places are compared in common cells.
    if known_resolutions and not all(side.places["place"].dtype == pl.Struct for side in sides):
        sides = [_in_cells(side, min(known_resolutions)) for side in sides]
    targets, known = as_traces(sides, "per_release")
    linked = link(targets, known, ACROSS_TIME, trial.runner.progress)
    # Ids that change between extracts hide every success. So an attack that does no better than
    # chance proves nothing, and the most that any attack could achieve is taken in its place.
    return linked if linked.beats_chance else linked.at_worst()


def _in_cells(side: Generalised, h3_resolution: int) -> Generalised:
    if side.places["lat"].has_nulls():
        return side
    codes, cells = index_cells(side.places, h3_resolution)
    return replace(side, places=side.places.with_columns(describe_cells(cells)[codes]))


ATTACKER = Attacker(
    "relinking_risk",
    "Linkability",
    "Matches pseudonyms by habit, between periods and to the last release.",
    attack,
    recalls=_recalls,
)
