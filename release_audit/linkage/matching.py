"""Matches released records to raw ones by their scores."""

import numpy as np
import polars as pl

from release_audit.core.errors import InputError
from release_audit.engine.compiled import Floats, Keys
from release_audit.linkage.components import chunks
from release_audit.linkage.scores import Scores, check_option, warn
from release_audit.linkage.standing import TOLERANCE, Standing, snap


def confidence_of(standing: Standing, confidence: str) -> Floats:
    check_option("confidence", confidence, ("margin", "tie"))
    if confidence == "tie":
        return 1 / standing.leaders
    margin = (standing.runner_up - standing.lowest) / np.where(standing.sd > 0, standing.sd, 1)
    return np.where((standing.leaders > 1) | ((standing.sd == 0) & np.isfinite(margin)), 0, margin)


def draw_leaders(standing: Standing, seed: int) -> Keys:
    """Which of its leaders each released record gets."""
    return np.random.default_rng(seed).integers(standing.leaders.astype(np.int64))


def match_greedy(
    scores: Scores, seed: int = 0, confidence: str = "margin", min_confidence: float = 0, tolerance: float = TOLERANCE
) -> pl.DataFrame:
    """Give each released record its lowest-scoring raw one, drawing among ties. Raw records may repeat."""
    standing = scores.standing(tolerance)
    sure, drawn = confidence_of(standing, confidence), draw_leaders(standing, seed)
    chosen = standing.first_leader.astype(np.int64)
    for rows in chunks(np.flatnonzero(drawn), len(scores.raw_ids)):
        leads = scores.total.block(rows) <= standing.leaders_top[rows, None]
        chosen[rows] = (np.cumsum(leads, axis=1, dtype=np.uint32) <= drawn[rows, None]).sum(axis=1)
    return _matches(scores, chosen, sure, min_confidence)


def match_optimal(
    scores: Scores,
    sampling_rate: float = 1,
    dummy_cost: float | None = None,
    seed: int = 0,
    confidence: str = "margin",
    min_confidence: float = 0,
    tolerance: float = TOLERANCE,
    warn_size: int = 1_000,
    max_size: int = 5_000,
) -> pl.DataFrame:
    """Find the one-to-one matching of least total cost, for a share `sampling_rate` of the released records."""
    from scipy.optimize import linear_sum_assignment

    if not 0 < sampling_rate <= 1 or not np.isfinite(dummy_cost or 0):
        raise InputError("sampling_rate must be above 0 and at most 1, and dummy_cost finite.")
    released, raw = scores.total.shape
    matched = min(raw, round(sampling_rate * released))
    if (columns := raw + released - matched) > max_size:
        raise InputError(
            f"The assignment has {columns:,} columns, above max_size. Use match_greedy, or raise max_size."
        )
    if columns > warn_size:
        warn("large_assignment", f"An assignment with {columns:,} columns may take a while.")
    sure = confidence_of(scores.standing(tolerance), confidence)
    costs = snap(scores.total.block(np.arange(released)), tolerance)
    costs -= costs.min()
    dummy = np.quantile(costs.min(axis=1), matched / released) if dummy_cost is None else dummy_cost
    padded = np.pad(costs, ((0, 0), (0, columns - raw)), constant_values=dummy)
    rng, chosen = np.random.default_rng(seed), np.empty(released, np.int64)
    rows, order = rng.permutation(released), rng.permutation(columns)
    chosen[rows] = order[linear_sum_assignment(padded[np.ix_(rows, order)])[1]]
    if confidence == "tie":
        sure = 1 / (costs <= padded[np.arange(released), chosen, None]).sum(axis=1).clip(1)
    return _matches(scores, np.where(chosen < raw, chosen, -1), np.where(chosen < raw, sure, 0), min_confidence)


def _matches(scores: Scores, chosen: Keys, confidence: Floats, min_confidence: float) -> pl.DataFrame:
    if (confidence < min_confidence).all():
        warn("all_rejected", "min_confidence rejects every match, so nothing was measured.")
    named = (chosen >= 0) & (confidence >= min_confidence)
    return pl.DataFrame(
        {
            "released_id": scores.released_ids,
            "raw_id": scores.raw_ids.gather(pl.Series(chosen).set(pl.Series(~named), None)),
            "confidence": confidence,
            "correct": named & (chosen == scores.truth),
        }
    )
