"""A lower bound on how far any sum of a table's counts can cancel, by the method of Lanczos.

Let A be XᵀX + noise, scaled to a diagonal of ones. If no eigenvalue of A is below m, nobody's leverage is above 1/m
times what it would be if no two cells shared anyone.

After some steps from a normal vector b, let p be the polynomial whose roots are the Ritz values. The length of p(A)b
is known. An eigenvalue at or below m, with vector v, would make it at least |p(m)| |b·v|. So if that length is below
|p(m)| times a small d, there is no such eigenvalue, unless |b·v| < d, the chance of which is below d.
"""

from collections.abc import Callable
from math import log

import numpy as np
import scipy

from release_audit.aggregates.membership.counted import Counted
from release_audit.engine.arrays import gather, offsets, ranges
from release_audit.engine.compiled import Floats, Ids, kernel
from release_audit.engine.threads import in_parts

_ERROR_RATE = 1e-4
_STEPS_A_ROUND, _ROUNDS = 8, 25
_CLOSE = 0.9  # of the least Ritz value, which is never below the least eigenvalue


def least_eigenvalue(table: Counted, worth_it: Callable[[float], bool], seed: int) -> float:
    """A lower bound. It gives up, with 0, as soon as the eigenvalue is too low to be `worth_it`."""
    (start, cell, times), scale = table.rows, table.diagonal**-0.5
    # With people in order of their number of cells, the processor foresees where each loop ends.
    order = np.argsort((sizes := np.diff(start)).clip(max=255).astype(np.uint8), kind="stable")
    entries = ranges(start[order], sizes[order])
    start, cell, times = offsets(sizes[order]), gather(cell, entries), gather(times, entries)

    def product(vector: Floats) -> Floats:
        weights = scale * vector
        parts = in_parts(start[1:], lambda first, last: _there_and_back(start[first : last + 1], cell, times, weights))
        return np.asarray(scale * sum(parts, table.noise * weights))

    vector, before, bound = np.random.default_rng(seed).standard_normal(len(scale)), np.zeros(len(scale)), 0.0
    diagonal, lengths = list[float](), [float(np.linalg.norm(vector))]
    for _ in range(_ROUNDS):
        for _ in range(_STEPS_A_ROUND):
            vector /= lengths[-1]
            moved = product(vector) - lengths[-1] * before
            diagonal.append(float(moved @ vector))
            vector, before = moved - diagonal[-1] * vector, vector
            lengths.append(float(np.linalg.norm(vector)) + 1e-150)
        ritz = scipy.linalg.eigvalsh_tridiagonal(diagonal, lengths[1:-1])
        if not worth_it(ritz[0]):
            return 0
        tried = np.linspace(0, ritz[0], 200, endpoint=False)
        sure = np.log(ritz - tried[:, None]).sum(1) + log(_ERROR_RATE) > np.log(lengths).sum()
        if (bound := float(tried[sure].max(initial=0))) >= _CLOSE * ritz[0]:
            break
    return bound


@kernel
def _there_and_back(start: Ids, cell: Ids, times: Ids, weights: Floats) -> Floats:
    product = np.zeros_like(weights)
    for person in range(len(start) - 1):
        score = 0.0
        for i in range(start[person], start[person + 1]):
            score += times[i] * weights[cell[i]]
        for i in range(start[person], start[person + 1]):
            product[cell[i]] += times[i] * score
    return product
