"""From an attack's scores, with and without its targets, to an AUC, a ROC curve and their intervals."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from pydantic import BaseModel
from scipy.special import stdtrit

from release_audit.engine.compiled import Floats

FPR = (0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)  # where ROC curves are given


class Success(BaseModel):
    """One attack's success, averaged over a kind of target. Intervals are 95%."""

    attack: str
    prior: str
    targets: str
    sampled: int
    auc: float
    auc_low: float
    auc_high: float
    highest_auc: float  # of any one target
    privacy_loss: float
    tpr: float  # at 1% false positives
    tpr_low: float
    tpr_high: float
    roc: list[float]


def placements(scores: Floats, others: Floats) -> tuple[Floats, Floats]:
    """For each score, the share of the others above it, and the share above it or level with it."""
    ordered = np.sort(others)
    return 1 - np.searchsorted(ordered, scores, "right") / len(others), 1 - np.searchsorted(ordered, scores) / len(
        others
    )


def roc_curve(above: Floats, level: Floats, rates: Sequence[float]) -> Floats:
    """For each false positive rate, the chance that each score with the target is caught. Ties are broken at random."""
    return np.asarray(((np.array(rates)[:, None] - above) / (level - above).clip(1e-12)).clip(0, 1))


def summarise(scores: Sequence[Floats], among: int, **labels: str) -> Success:
    """`scores` has two rows for each target: the same groups without and with them. They are `among` so many people."""
    influences, hits, curves = [], [], []
    for absent, present in scores:
        above, level = placements(present, absent)
        caught, passed_over = 1 - (above + level) / 2, sum(placements(absent, present)) / 2
        curve = roc_curve(above, level, FPR)
        influences.append(caught + passed_over - caught.mean())  # how each group sways the AUC
        hits.append(curve[FPR.index(0.01)])
        curves.append(curve.mean(1))
    aucs = np.mean(influences, axis=1)
    # The threshold for a rate is itself estimated, from as many trials again.
    auc, tpr = _interval(np.array(influences), among, 1), _interval(np.array(hits), among, 2)
    return Success.model_validate(
        labels
        | dict(zip(("auc", "auc_low", "auc_high", "tpr", "tpr_low", "tpr_high"), auc + tpr, strict=True))
        | {"sampled": len(aucs), "highest_auc": aucs.max(), "privacy_loss": max(0, 2 * auc[0] - 1)}
        | {"roc": np.mean(curves, axis=0).tolist()}
    )


def _interval(values: Floats, among: int, trial_factor: int) -> tuple[float, float, float]:
    """The mean of values by target and trial, allowing for the chance in both."""
    (targets, trials), mean = values.shape, float(values.mean())
    margin = 1.96**2 * trial_factor * values.mean(0).var() / trials
    if targets < among:
        margin += stdtrit(targets - 1, 0.975) ** 2 * values.mean(1).var(ddof=1) / targets * (1 - targets / among)
    return round(mean, 12), max(0, round(mean - sqrt(margin), 12)), min(1, round(mean + sqrt(margin), 12))
