"""Measures what the report shows of traces, beyond the verdict. Nothing here can change a verdict."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Crowds
from release_audit.attacks.models import MODELS, Model
from release_audit.core.errors import UnfinishedError
from release_audit.engine.shards import Runner
from release_audit.engine.visits import Visits
from release_audit.forms.values import Shows
from release_audit.places import POSITION
from release_audit.protections.utility import Utility, measure
from release_audit.report import charts
from release_audit.report.areas import Areas, areas_of
from release_audit.report.plain import Kept, left_nothing
from release_audit.settings import Celled, Gate
from release_audit.store.verdict import Verdict
from release_audit.suggest.findings import Suggestions
from release_audit.traces.generalise import assign_places, generalise, suppresses

MOST_TARGETS = 2_000
RAW = Celled(h3_resolution=12, time_precision="second")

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
    areas: Areas
    area_resolution: int | None


def context(candidate: Candidate, verdict: Verdict, suggested: Suggestions | None, runner: Runner) -> dict[str, Any]:
    found = _study(candidate, verdict, runner)
    points = {stage: (1.0, max(each.mean_risk for each in by.values())) for stage, by in found.before.items() if by}
    if verdict.mean_risk is not None and not left_nothing(verdict):
        points["This candidate"] = found.utility.visits_kept, verdict.mean_risk
    forms = suggested.suggestions if suggested else []
    others = [(form.utility.visits_kept, form.mean_risk or 0) for form in forms if form.utility]
    curve = {length: (each.people_at_risk, each.mean_risk) for length, each in found.curve.items()}
    drawn = {
        "curve": charts.knowledge_curve(curve, candidate.policy.gate.knowledge_length),
        "risk_and_utility": charts.risk_and_utility(points, others),
    }
    return {
        "study": found,
        "charts": drawn,
        "kept": Kept(found.utility.visits_kept, "visits", found.areas.sampled),
        "areas": found.areas,
        "after": {name: _exposure_in(verdict, name) for name in verdict.attackers},
        "most_targets": MOST_TARGETS,
    }


def _study(candidate: Candidate, verdict: Verdict, runner: Runner) -> Study:
    policy, source, locations = candidate.policy, candidate.source, candidate.extract.locations
    yardstick = candidate.extract.yardstick
    compared = yardstick.compare(candidate.traces, source.place, source.places, policy.recorded)
    if left_nothing(verdict):
        compared = compared.with_columns(pseudonym=pl.lit(None, pl.UInt32))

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
    curve, readings = {}, model.readings(candidate.traces.visits, policy.gate.tolerance)
    prepared = replace(model, readings=lambda _visits, _tolerance: readings)
    for length in sorted({*range(1, min(k, 5)), k, k + 1}):
        gate = policy.gate.model_copy(update={"knowledge_length": length})
        if found := (
            _exposure_in(verdict, model.name)
            if length == k
            else _expose(prepared, candidate.traces.visits, gate, runner)
        ):
            curve[length] = found
    visits = compared.select("person", "lat", "lng", lost=pl.col("pseudonym").is_null().cast(pl.Float64))
    if locations is not None and Shows.RECTANGLES not in candidate.shows:
        visits = visits.with_columns(locations.table["place"].gather(yardstick.visits["location"]))
    with suppress(UnfinishedError):
        risk = 1 / model.person_crowds(coarsened.visits, policy.gate, runner)
        visits = visits.join(coarsened.people.to_frame().with_columns(risk=risk), "person", "left")
    sampled = len(yardstick.visits) < len(source.place)
    areas = areas_of(visits, source.geography, policy.gate, "visits", sampled)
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
