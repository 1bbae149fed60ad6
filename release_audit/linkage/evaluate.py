"""Measures a linkage attack against the true pairs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from release_audit.core.errors import InputError
from release_audit.linkage.matching import confidence_of, draw_leaders
from release_audit.linkage.scores import Scores, warn
from release_audit.linkage.standing import TOLERANCE, snap


@dataclass(frozen=True)
class Evaluation:
    """Rates are averages over all released records. docs/linkage.md defines each field."""

    success_analytic: float
    max_risk: float
    success_mean: float
    success_sd: float
    success_min: float
    success_max: float
    baseline_random: float
    baseline_mode: float
    lift: float | None
    top_k: pl.DataFrame
    precision_recall: pl.DataFrame
    per_record: pl.DataFrame
    n_true_missing: int
    n_zero_candidate: int | None


def reid_evaluate(
    scores: Scores,
    seeds: Iterable[int] = range(1, 21),
    top_k: Iterable[int] = (1, 5, 10),
    confidence: str = "margin",
    tolerance: float = TOLERANCE,
) -> Evaluation:
    """How often the attack names the right person, exactly and over random draws among ties."""
    seeds, ks = list(seeds), sorted(set(top_k))
    if len(seeds) < 2 or len(set(seeds)) < len(seeds) or any(k < 1 or k != int(k) for k in ks):
        raise InputError("seeds must be two or more distinct numbers, and top_k whole numbers from 1.")
    standing, paired, (released, raw) = scores.standing(tolerance), scores.truth >= 0, scores.total.shape
    if not paired.any():
        warn("nothing_measured", "No released id is among the raw ones, so nothing was measured.")
    risk, sure, baseline = standing.hit(1), confidence_of(standing, confidence), float(paired.mean() / raw)
    greedy = np.array([np.mean((risk > 0) & (draw_leaders(standing, seed) == standing.tied_before)) for seed in seeds])
    by_threshold = pl.DataFrame({"threshold": snap(sure, tolerance), "risk": risk}).group_by("threshold")
    attacked, found = pl.col("len").cum_sum().cast(pl.Int64), pl.col("risk").cum_sum()
    ks = [k for k in ks if k <= raw]
    return Evaluation(
        success_analytic=float(risk.mean()),
        max_risk=float(risk.max()),
        success_mean=float(greedy.mean()),
        success_sd=float(greedy.std(ddof=1)),
        success_min=float(greedy.min()),
        success_max=float(greedy.max()),
        baseline_random=baseline,
        baseline_mode=float(standing.times_leading.argmax() in scores.truth) / released,
        lift=float(risk.mean()) / baseline if baseline else None,
        top_k=pl.DataFrame({"k": ks, "hit_rate": [standing.hit(k).mean() for k in ks]}),
        precision_recall=by_threshold.agg(pl.len(), pl.sum("risk"))
        .sort("threshold", descending=True)
        .select(
            "threshold",
            n_attacked=attacked,
            coverage=attacked / released,
            precision=found / attacked,
            recall=found / released,
        ),
        per_record=pl.DataFrame(
            {
                "released_id": scores.released_ids,
                "true_rank": pl.Series(standing.better + 1).cast(pl.Int64).set(pl.Series(~paired), None),
                "tie_size": pl.Series(standing.tied).cast(pl.Int64).set(pl.Series(~paired), None),
                "confidence": sure,
                "risk": risk,
            }
        ),
        n_true_missing=int((~paired).sum()),
        n_zero_candidate=scores.n_zero_candidate,
    )
