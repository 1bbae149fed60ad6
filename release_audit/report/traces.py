"""Measures what the report shows of traces, beyond the verdict. Nothing here can change a verdict."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Crowds
from release_audit.attacks.models import MODELS, Model
from release_audit.core.errors import UnfinishedError
from release_audit.core.wording import share
from release_audit.engine.shards import Runner
from release_audit.engine.visits import Visits
from release_audit.places import POSITION
from release_audit.protections.utility import Utility, Yardstick, measure
from release_audit.report import charts
from release_audit.settings import Celled, Gate
from release_audit.store.verdict import Verdict
from release_audit.suggest.findings import Suggestions
from release_audit.traces.generalise import assign_places, generalise, suppresses

MOST_TARGETS = 2_000
RAW = Celled(h3_resolution=12, time_precision="second")

_FEWEST_ON_MAP = 10
_SEED = 0


@dataclass(frozen=True)
class Exposure:
    """One attacker's success. `people_at_risk` is the share in too small a crowd."""

    people_at_risk: float
    mean_risk: float


@dataclass(frozen=True)
class Study:
    sampled_people: int  # on whom the utility, the map and the risk before protection were measured
    utility: Utility
    before: dict[str, dict[str, Exposure]]  # by stage and attacker
    curve_attacker: str
    curve: dict[int, Exposure]  # by knowledge length
    areas: pl.DataFrame | None  # `place`, `risk` and `removed`, for areas with enough people
    area_resolution: int | None


def context(candidate: Candidate, verdict: Verdict, suggested: Suggestions | None, runner: Runner) -> dict[str, Any]:
    found = _study(candidate, verdict, runner)
    points = {stage: (1.0, max(each.mean_risk for each in by.values())) for stage, by in found.before.items() if by}
    if verdict.mean_risk is not None:
        points["This candidate"] = found.utility.visits_kept, verdict.mean_risk
    forms = suggested.suggestions if suggested else []
    others = [(form.utility.visits_kept, form.mean_risk or 0) for form in forms if form.utility]
    curve = {length: (each.people_at_risk, each.mean_risk) for length, each in found.curve.items()}
    drawn = {
        "curve": charts.knowledge_curve(curve, candidate.policy.gate.knowledge_length),
        "risk_and_utility": charts.risk_and_utility(points, others),
    }
    if found.areas is not None and len(found.areas):
        drawn |= {column: charts.hexagon_map(found.areas, column) for column in ("risk", "removed")}
    return {
        "study": found,
        "charts": drawn,
        "kept": f"{share(found.utility.visits_kept)} of visits, {share(found.utility.people_kept)} of people",
        "after": {name: _exposure_in(verdict, name) for name in verdict.attackers},
        "most_targets": MOST_TARGETS,
        "fewest_on_map": fewest_on_map(candidate.policy.gate),
    }


def _study(candidate: Candidate, verdict: Verdict, runner: Runner) -> Study:
    policy, source, locations = candidate.policy, candidate.source, candidate.extract.locations
    yardstick = Yardstick(candidate.extract.visits, locations)
    compared = yardstick.compare(candidate.traces, source.place, source.places, policy.recorded)

    raw = generalise(*assign_places(yardstick.visits, RAW.h3_resolution, locations), RAW, policy.sensitive_column)
    placed = yardstick.visits.drop(POSITION, strict=False).with_columns(compared["own_place"].alias("place"))
    coarsened = generalise(placed.drop_nulls("place"), source.places, policy.release, policy.sensitive_column)
    stages = {"Extract": raw, "Coarsened": coarsened} if suppresses(policy.release) else {"Extract": raw}
    before = {
        stage: {model.name: found for model in MODELS if (found := _expose(model, form.visits, policy.gate, runner))}
        for stage, form in stages.items()
    }

    k = policy.gate.knowledge_length
    model = max(
        (model for model in MODELS if not model.fixed_k), key=lambda model: verdict.attackers[model.name].severity
    )
    curve = {}
    for length in sorted({*range(1, min(k, 5)), k, k + 1}):
        gate = policy.gate.model_copy(update={"knowledge_length": length})
        if found := (
            _exposure_in(verdict, model.name) if length == k else _expose(model, candidate.traces.visits, gate, runner)
        ):
            curve[length] = found
    areas = None
    if yardstick.area_resolution is not None:
        with suppress(UnfinishedError):
            risk = coarsened.people.to_frame().with_columns(
                risk=1 / model.person_crowds(coarsened.visits, policy.gate, runner)
            )
            areas = _areas(compared.join(risk, "person"), yardstick, policy.gate)
    return Study(
        yardstick.visits["person"].n_unique(),
        measure(compared),
        before,
        model.name,
        curve,
        areas,
        yardstick.area_resolution,
    )


def _exposure_in(verdict: Verdict, attacker: str) -> Exposure | None:
    found = verdict.attackers[attacker]
    return Exposure(found.people_at_risk / found.people, found.mean_risk) if isinstance(found, Crowds) else None


def _expose(model: Model, visits: Visits, gate: Gate, runner: Runner) -> Exposure | None:
    """Attack some randomly chosen people, each exactly and among everyone."""
    targets = np.random.default_rng(_SEED).permutation(visits.places.people) < MOST_TARGETS
    with suppress(UnfinishedError):
        crowds = model.person_crowds(visits, gate, runner, targets)
        return Exposure(float(np.mean(crowds < gate.crowd)), float(np.mean(1 / crowds)))
    return None


def fewest_on_map(gate: Gate) -> int:
    return max(gate.crowd, _FEWEST_ON_MAP)


def _areas(compared: pl.DataFrame, yardstick: Yardstick, gate: Gate) -> pl.DataFrame:
    areas = compared.group_by("area").agg(
        pl.mean("risk"), people=pl.n_unique("person"), removed=pl.col("pseudonym").is_null().mean()
    )
    shown = areas.filter(pl.col("people") >= fewest_on_map(gate)).sort("area")
    return shown.select("risk", "removed", place=yardstick.areas[1]["place"].gather(shown["area"]))
