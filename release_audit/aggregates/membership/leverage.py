"""Each person's leverage on a table of counts: h = xᵀ(XᵀX + noise)⁻¹x, where X says who is in which cell.

It runs from 0 to 1. Someone in a crowd of n identical people has 1/n, and someone whom sums and
differences of the counts isolate has 1. A small table is inverted. A large one is bounded by its
least eigenvalue, if that settles the matter, and is otherwise probed: for random weights g, a person's
entry in X(XᵀX)⁻¹Xᵀg is normal with variance h, and conjugate gradients find it in time proportional to the visits.
"""

from collections import deque
from collections.abc import Callable, Iterator
from hashlib import sha256
from itertools import islice
from threading import local
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from release_audit.aggregates.membership.counted import Counted
from release_audit.aggregates.membership.inverse import pivoted_inverse
from release_audit.aggregates.membership.spectrum import least_eigenvalue
from release_audit.core.errors import WorkLimitError
from release_audit.engine.compiled import Floats, Ids, kernel
from release_audit.engine.threads import in_parts

ERROR_RATE = 0.001  # of a bound from probes
ALWAYS_EXACT, MOST_EXACT = 3_000, 8_000  # cells

_PROBES = 16  # solved together
_FEWEST_PROBES, _MOST_PROBES, _PROBE_VISITS = 64, 1_024, 2_000_000_000
_QUICK_STEPS, _MOST_STEPS = 16, 2_000
_FAIR = 0.4  # a least eigenvalue

_last = local()


class Leverage(NamedTuple):
    """Each person's, between bounds that are the estimate itself where that is exact."""

    estimate: Floats
    low: Floats
    high: Floats

    def changed(self, change: Callable[[Floats], Floats]) -> "Leverage":
        """A bound that is the estimate itself stays so, and takes no memory."""
        estimate = change(self.estimate)
        return Leverage(*(estimate if each is self.estimate else change(each) for each in self))

    @property
    def exact(self) -> bool:
        return bool(np.array_equal(self.low, self.high))

    @property
    def probed(self) -> bool:
        return not np.array_equal(self.estimate, self.high)


def leverage(
    table: Counted, accepts: Callable[[Floats], bool] | None = None, seed: int = 0, hurried: bool = False
) -> Leverage:
    """Work goes on until it is clear whether `accepts` holds of everyone's leverage, or for a fair while.

    Whoever is `hurried` takes any fair upper bound as the answer.
    """

    def gained(leverages: Floats) -> Floats:
        return (leverages := table.gain * leverages).clip(0, 1, leverages)

    found = _of_figures(table, accepts and (lambda found: accepts(gained(found))), seed, hurried)
    return found.changed(gained)


def _of_figures(table: Counted, accepts: Callable[[Floats], bool] | None, seed: int, hurried: bool) -> Leverage:
    if np.diff(table.matrix.indptr).max(initial=0) <= 1:  # No two cells share anyone.
        return Leverage(*[table.apart.round(9)] * 3)
    table = table.distinct()
    # With more than a cell for every eight people, the mean is so high that a few probes show it.
    if len(table.noise) <= np.clip(table.people // 8, ALWAYS_EXACT, MOST_EXACT):
        return Leverage(*[_exactly(table)] * 3)
    if accepts and (hurried or accepts(table.apart)):

        def will_do(least: float) -> bool:
            return least > 0 and (accepts(table.apart / least) or (hurried and least >= _FAIR))

        if will_do(least := least_eigenvalue(table, will_do, seed)):
            return Leverage(high := (table.apart / least).clip(0, 1), np.zeros(table.people), high)
    solver = _Solver(table)
    if accepts and not accepts((found := _of_suspects(solver, accepts)).low):
        return found
    most = np.clip(_PROBE_VISITS // table.matrix.nnz, _FEWEST_PROBES, _MOST_PROBES) if accepts else _PROBES
    rng, squares, probes = np.random.default_rng(seed), np.zeros(table.people), 0
    while True:
        probe = table.matrix.T @ rng.standard_normal((table.people, _PROBES))
        probe += np.sqrt(table.noise[:, None]) * rng.standard_normal(probe.shape)
        (weights,) = deque(solver.steps(probe), 1)
        squares, probes = squares + solver.multiply(weights)[1], probes + _PROBES
        # The highest of many estimates is too high, so the lower bound must hold for everyone at once.
        spreads = probes, chdtri(probes, ERROR_RATE / table.people), chdtri(probes, 1 - ERROR_RATE)
        found = Leverage(*((squares / spread).clip(0, 1) for spread in spreads))
        if not accepts or probes >= most or accepts(found.high) or not accepts(found.low):
            return found


def _exactly(table: Counted) -> Floats:
    """The table that trimming ends on is the next to be attacked. So each thread keeps its last answer, by digest."""
    digest = sha256(repr(table.matrix.shape).encode())
    for part in (*table.rows, table.noise):
        digest.update(sha256(np.ascontiguousarray(part).data).digest())
    if getattr(_last, "digest", None) != digest.digest():
        _last.digest, _last.found = digest.digest(), _inverted(table).clip(0, 1).round(9)
    return np.array(_last.found)


def _inverted(table: Counted) -> Floats:
    cells, found = len(table.noise), np.zeros(table.people)
    if not table.matrix.nnz:
        return found
    start, cell, times = table.rows
    gram = np.diag(table.noise)
    in_parts(np.cumsum(np.bincount(cell, minlength=cells)), lambda a, b: _add_pairs(start, cell, times, a, b, gram))
    scale = gram.diagonal().clip(1) ** -0.5
    gram *= scale
    gram *= scale[:, None]
    # Pivoting sets aside the cells whose counts follow from the others', and so add nothing.
    inverse, kept = pivoted_inverse(gram)
    inverse = np.ascontiguousarray(inverse)
    inverse *= scale[kept]
    inverse *= scale[kept, None]
    start, cell, times = Counted(table.matrix[:, kept], table.noise[kept]).rows
    in_parts(start[1:], lambda a, b: _sum_pairs(start[a : b + 1], cell, times, inverse, found[a:b]))
    return found


class _Solver:
    """Conjugate gradients on XᵀX + noise, for `_PROBES` columns at once."""

    def __init__(self, table: Counted) -> None:
        self.table, (self._start, self._cell, self._times) = table, table.rows

    def multiply(self, weights: Floats) -> tuple[Floats, Floats]:
        """The product, and each person's sum of squares of X times the weights."""

        def part(first: int, last: int) -> Floats:
            start = self._start[first : last + 1]
            return _there_and_back(start, self._cell, self._times, weights, squares[first:last])

        squares = np.empty(self.table.people)
        return sum(in_parts(self._start[1:], part), self.table.noise[:, None] * weights), squares

    def steps(self, wanted: Floats) -> Iterator[Floats]:
        """Ever better weights whose product is `wanted`."""
        left, weights, direction = wanted.copy(), np.zeros(wanted.shape), np.zeros(wanted.shape)
        size = np.ones(_PROBES)
        for _ in range(_MOST_STEPS):
            yield weights
            scaled, before = left / self.table.diagonal[:, None], size
            size = np.einsum("ij,ij->j", left, scaled)
            # One person can be the difference between sums of nearly all the visits. That must not be left unsolved.
            if not (going := size > 1e-3 / len(self._cell)).any():
                return
            direction *= size / before.clip(1e-300)
            direction += scaled
            moved = self.multiply(direction)[0]
            stride = going * size / np.einsum("ij,ij->j", direction, moved).clip(1e-300)
            weights += stride * direction
            left -= stride * moved
        raise WorkLimitError("The counts depend on each other in too many ways to solve. Use a coarser form.")


def _of_suspects(solver: _Solver, accepts: Callable[[Floats], bool]) -> Leverage:
    """A quick try at those in the most and smallest cells. Each step gives a lower bound for them."""
    matrix = solver.table.matrix
    alone, low = matrix @ (1 / solver.table.diagonal), np.zeros(solver.table.people)
    suspects = np.resize(np.argsort(-alone)[:_PROBES], _PROBES)
    traces = matrix[suspects]
    for weights in islice(solver.steps(traces.T.toarray(order="C").astype(float)), _QUICK_STEPS):
        low[suspects] = (traces @ weights).diagonal()
        if not accepts(low):
            break
    return Leverage(np.maximum(alone * low.sum() / alone[suspects].sum(), low).clip(0, 1), low, np.ones(len(low)))


@kernel
def _add_pairs(start: Ids, cell: Ids, times: Ids, first: int, last: int, gram: Floats) -> None:
    """Count the people in each pair of cells, in some rows of the upper triangle."""
    for person in range(len(start) - 1):
        for i in range(start[person], start[person + 1]):
            if first <= cell[i] < last:
                row, own = gram[cell[i]], float(times[i])
                for j in range(i, start[person + 1]):
                    row[cell[j]] += own * times[j]


@kernel
def _sum_pairs(start: Ids, cell: Ids, times: Ids, upper: Floats, found: Floats) -> None:
    for person in range(len(found)):
        total = 0.0
        for i in range(start[person], start[person + 1]):
            row = upper[cell[i]]
            with_own = row[cell[i]] * times[i] / 2
            for j in range(i + 1, start[person + 1]):
                with_own += row[cell[j]] * times[j]
            total += with_own * times[i]
        found[person] = 2 * total


@kernel
def _there_and_back(start: Ids, cell: Ids, times: Ids, weights: Floats, squares: Floats) -> Floats:
    """XᵀX times some columns of weights. `squares` gets each person's sum of squares of X times them."""
    product, score = np.zeros_like(weights), np.empty(_PROBES)
    for person in range(len(squares)):
        score[:] = 0
        for i in range(start[person], start[person + 1]):
            for probe in range(_PROBES):
                score[probe] += times[i] * weights[cell[i], probe]
        for i in range(start[person], start[person + 1]):
            for probe in range(_PROBES):
                product[cell[i], probe] += times[i] * score[probe]
        total = 0.0
        for probe in range(_PROBES):
            total += score[probe] ** 2
        squares[person] = total
    return product
