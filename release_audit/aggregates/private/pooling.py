"""Empirical Bayes estimates, in which a place with a noisy figure borrows from its neighbours.

These read noisy values and public positions alone, so they cost no privacy.
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from scipy.spatial import KDTree

from release_audit.engine.compiled import Floats

_RINGS = (8, 32, 96)  # numbers of neighbours
_PLACES_PER_PREDICTOR = 20
_MOST_PATTERNS = 20
_OUTLIER = 3  # standard deviations; such a place neither widens the prior nor is pulled all the way to it


class Neighbours:
    def __init__(self, points: Floats) -> None:
        rings = [size for size in _RINGS if len(points) > 4 * size]
        nearest = KDTree(points).query(points, range(2, max(rings, default=1) + 2))[1].astype(np.int32)
        self._rings = [nearest[:, :size] for size in rings]

    def shrink(self, noisy: Floats, variance: Floats, predictors: Sequence[Floats]) -> Floats:
        """Posterior means, with a normal prior around what a place's neighbours and `predictors` suggest."""
        spread = max(float(np.average(noisy**2 - variance, weights=variance**-2)), 0)
        for _ in range(3):
            weight = 1 / (variance + spread)
            around = [(noisy * weight)[ring].sum(1) / weight[ring].sum(1) for ring in self._rings]
            prior = _fit(noisy, [*around, *predictors], weight)
            for _ in range(5):
                excess = np.minimum((noisy - prior) ** 2, _OUTLIER**2 * (variance + spread)) - variance
                spread = max(float(np.average(excess, weights=(variance + spread) ** -2)), 0)
        most = _OUTLIER * np.sqrt(variance)
        return noisy + np.clip(variance / (spread + variance) * (prior - noisy), -most, most)

    def totals(self, noisy: Floats, sigma: Floats) -> Floats:
        """Positive estimates, with a lognormal prior around the neighbours' mean: an empty region stays near zero."""
        around = [np.log(np.maximum(noisy[ring].mean(1), sigma / sqrt(4 * ring.shape[1]))) for ring in self._rings]
        top = np.log(noisy.clip(0) + 4 * sigma)
        bottom = np.log((noisy - 4 * sigma).clip(1e-300))
        prior, spread = around[0] if around else np.log(np.maximum(noisy, sigma)), 1.0
        for _ in range(12):
            lowest = np.maximum(np.minimum(prior - 4 * spread, top - 2), bottom)
            grid = np.linspace(lowest, top, 40, axis=1)
            misfit = ((grid - prior[:, None]) / spread) ** 2 + ((np.exp(grid) - noisy[:, None]) / sigma[:, None]) ** 2
            belief = np.exp((misfit.min(1, keepdims=True) - misfit) / 2)
            belief /= belief.sum(1, keepdims=True)
            logs = (belief * grid).sum(1)
            prior = _fit(logs, around, np.ones(len(logs)))
            spread = max(sqrt((belief * (grid - prior[:, None]) ** 2).sum(1).mean()), 0.1)
        estimate: Floats = np.exp(logs)
        return estimate

    def patterns(self, noisy: Floats, sigma: float, sizes: Floats) -> Floats:
        """A table without its white noise. Patterns that places share are kept, each in proportion to `sizes`."""
        left, strengths, right = np.linalg.svd(noisy, full_matrices=False)
        count = min(count_patterns(strengths, sigma, noisy.shape), _MOST_PATTERNS)
        scores = left[:, :count] * strengths[:count]
        rest, width = noisy - scores @ right[:count], noisy.shape[1] - count
        for score in scores.T:
            score[:] = sizes * self.shrink(score / sizes, (sigma / sizes) ** 2, [np.log(sizes)])
        # What is a place's own is kept as far as it clearly stands out from the noise.
        own = (1 - (width + 3 * sqrt(2 * width)) * sigma**2 / (rest**2).sum(1).clip(1e-300)).clip(0)
        cleaned: Floats = scores @ right[:count] + own[:, None] * rest
        return cleaned


def count_patterns(strengths: Floats, sigma: float, shape: Sequence[int]) -> int:
    """How many of a table's singular values are more than its noise alone would give."""
    return int((strengths > sigma * sum(map(sqrt, shape))).sum())


def _fit(values: Floats, predictors: Sequence[Floats], weight: Floats) -> Floats:
    design = np.column_stack([np.ones(len(values)), *predictors[: len(values) // _PLACES_PER_PREDICTOR]])
    root = np.sqrt(weight)
    fitted: Floats = design @ np.linalg.lstsq(design * root[:, None], values * root)[0]
    return fitted


def with_margins(table: Floats, rows: Floats, columns: Floats) -> Floats:
    """Scaled until its rows, and nearly its columns, have these totals."""
    down = rows / table.sum(1)
    for _ in range(25):
        across = columns / (down @ table)
        down = rows / (table @ across)
    return np.asarray(table * down[:, None] * across)
