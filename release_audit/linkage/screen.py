"""Tests whether one column alone says anything about who is who."""

from collections.abc import Callable
from math import erfc, sqrt
from typing import Any, NamedTuple

import numpy as np

from release_audit.engine.compiled import Floats, Keys
from release_audit.linkage.components import MOST_HELD_PAIRS, Component, Difference, chunks
from release_audit.linkage.standing import TOLERANCE, Standing, hit, near, summarise


class _Ranks(NamedTuple):
    """For each released record that has a true candidate."""

    risk: Floats
    true_rank: Floats  # the average rank of unsnapped scores
    ties: Floats  # the sum of t**3 over groups of t equal scores


def screen_axis(component: Component, truth: Keys, alpha: float) -> dict[str, Any]:
    """One row of `axis_report`."""
    paired, (released, raw) = np.flatnonzero(truth >= 0), component.shape
    if not len(paired):
        return {"n_released": released}
    plain = component if isinstance(component, Difference) else None
    ranks = _by_bisection(plain, paired, truth) if plain else _by_sorting(component, truth)
    variance = (float(raw) ** 3 - ranks.ties).sum() / (12 * raw)
    z = ((raw + 1) / 2 - ranks.true_rank).sum() / sqrt(variance) if variance > 0 else 0.0
    p_value = erfc(z / sqrt(2)) / 2 if variance > 0 else 1.0
    success, baseline = ranks.risk.sum() / released, len(paired) / raw / released
    return {
        "n_released": released,
        "success": success,
        "baseline": baseline,
        "lift": success / baseline,
        "mean_rank_pct": ranks.true_rank.mean() / raw,
        "z": z,
        "p_value": p_value,
        "informative": p_value < alpha,
    }


def _cubed_runs(ordered: Floats, weights: Floats | None = None) -> Floats:
    """For each sorted row, the sum of cubed sizes of its runs of equal values."""
    starts = np.ones(ordered.shape, np.bool_)
    starts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(starts)
    sizes = np.diff(firsts, append=ordered.size) * 1.0 if weights is None else np.add.reduceat(weights.ravel(), firsts)
    return np.bincount(firsts // ordered.shape[1], sizes * sizes * sizes).astype(float)


def _by_sorting(component: Component, truth: Keys) -> _Ranks:
    table, leading = np.zeros((len(truth), len(Standing._fields) - 1)), np.zeros(component.shape[1], np.int64)
    true_rank, ties = np.zeros((2, len(truth)))
    for rows, block in component.blocks():
        summarise(block, rows, truth, TOLERANCE, table, leading)
        true = block[np.arange(len(rows)), truth[rows], None]
        true_rank[rows] = ((block < true).sum(axis=1) + (block <= true).sum(axis=1) + 1) / 2
        ties[rows] = _cubed_runs(np.sort(block, axis=1))
    return _Ranks(*(values[truth >= 0] for values in (Standing._make([*table.T, leading]).hit(1), true_rank, ties)))


def _by_bisection(component: Difference, paired: Keys, truth: Keys) -> _Ranks:
    """The raw values within any distance of a released one lie side by side when sorted."""
    x, y = np.sort(component.raw), component.released[paired]
    padded = np.concatenate([[-np.inf], x, [np.inf]])

    def first(holds: Callable[[Floats], Any], count: int) -> Keys:
        position = np.zeros(count, np.int64)
        for bit in reversed(range(len(x).bit_length())):
            ahead = np.minimum(position + (1 << bit), len(x) + 1)
            position = np.where(holds(padded[ahead]), position, ahead)
        return position

    def within(distance: Floats, centre: Floats, edge: bool) -> tuple[Keys, Floats, Floats]:
        """How many raw values are nearer than the distance, or on its `edge`; the farthest of them; the next."""
        inside = np.less_equal if edge else np.less
        left = first(lambda value: (value >= centre) | inside(centre - value, distance), len(centre))
        right = first(lambda value: (value >= centre) & ~inside(value - centre, distance), len(centre))
        farthest = np.maximum(np.abs(padded[left + 1] - centre), np.abs(padded[right] - centre))
        beyond = np.minimum(np.abs(padded[left] - centre), np.abs(padded[right + 1] - centre))
        return right - left, np.where(right > left, farthest, -np.inf), beyond

    true = np.abs(component.raw[truth[paired]] - y)
    counts: list[Floats] = []
    for edge in (False, True):
        end, open_ended, chained = true.copy(), np.arange(len(y)), np.zeros(len(y))
        while len(open_ended):
            chained[open_ended], farthest, beyond = within(end[open_ended], y[open_ended], edge)
            if len(counts) == 2 * edge:
                counts.append(chained.copy())
            grows = near(end[open_ended], beyond, TOLERANCE) if edge else near(farthest, end[open_ended], TOLERANCE)
            end[open_ended] = beyond if edge else farthest
            open_ended = open_ended[grows]
        counts.append(chained)
    below, better, up_to, not_worse = counts
    return _Ranks(hit(better, not_worse - better, 1), (below + up_to + 1) / 2, _ties_of_difference(x, y))


def _ties_of_difference(x: Floats, y: Floats) -> Floats:
    (values, counts), (centres, which) = np.unique(x, return_counts=True), np.unique(y, return_inverse=True)
    if len(values) * len(centres) > MOST_HELD_PAIRS:
        # Among so many distinct values, ties between the two sides of a centre hardly change the variance.
        return np.full(len(y), (counts.astype(float) ** 3).sum())
    ties = np.empty(len(centres))
    for rows in chunks(np.arange(len(centres)), len(values)):
        distances = np.abs(values - centres[rows, None])
        order = np.argsort(distances, axis=1, kind="stable")
        ties[rows] = _cubed_runs(np.take_along_axis(distances, order, 1), counts.astype(float)[order])
    return ties[which]
