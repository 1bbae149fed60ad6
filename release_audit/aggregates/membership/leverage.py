"""Each person's leverage on a table of counts: h = xᵀ(XᵀX + noise)⁻¹x, where X says who is in which cell.

It runs from 0 to 1. Someone in a crowd of n identical people has 1/n, and someone whom sums and
differences of the counts isolate has 1. A small table is inverted. A large one is probed: for
random weights g, a person's entry in X(XᵀX)⁻¹Xᵀg is normal with variance h, and conjugate
gradients find it in time proportional to the visits.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.special import chdtri

from release_audit.core.errors import WorkLimitError
from release_audit.engine.compiled import Floats, Ids, Keys, kernel
from release_audit.engine.shards import core_count

ERROR_RATE = 0.001  # of a bound from probes
ALWAYS_EXACT, MOST_EXACT = 3_000, 8_000  # cells

_PROBES = 16  # solved together
_FEWEST_PROBES, _MOST_PROBES, _PROBE_VISITS = 64, 1_024, 2_000_000_000
_QUICK_STEPS, _MOST_STEPS = 16, 2_000


@dataclass(frozen=True)
class Counted:
    """Who is in which cell, as a sparse matrix of people by cells, and the variance of each cell's noise."""

    matrix: Any
    noise: Floats
    gain: float = 1  # on every leverage, for what a table tells beyond its figures

    @classmethod
    def of(cls, person: Ids | Keys, cell: Ids | Keys, cells: int, noise: float = 0, gain: float = 1) -> "Counted":
        """From pairs of a person and a cell, one for each time that they are counted there."""
        pairs, people = (person.astype(np.int32), cell.astype(np.int32)), int(person.max(initial=0)) + 1
        matrix = sparse.csr_array((np.ones(len(cell), np.int32), pairs), (people, cells))
        return cls(matrix, np.full(cells, float(noise)), gain)

    @classmethod
    def together(cls, tables: Sequence["Counted"], people: int) -> "Counted":
        """Tables side by side, for so many people."""
        matrices = [table.matrix.copy() for table in tables]
        for matrix in matrices:
            matrix.resize((people, matrix.shape[1]))
        joined = sparse.hstack(matrices, "csr") if len(matrices) > 1 else matrices[0]
        return cls(joined, np.concatenate([table.noise for table in tables]), max(table.gain for table in tables))

    @property
    def people(self) -> int:
        return int(self.matrix.shape[0])

    def distinct(self) -> "Counted":
        """Cells with the same people say one thing, so they become one, with the noise of their best mean."""
        tokens = np.random.default_rng(0).integers(1 << 63, size=self.people, dtype=np.uint64)
        _, first, alike = np.unique(self.matrix.T @ tokens, return_index=True, return_inverse=True)
        with np.errstate(divide="ignore"):
            noise = 1 / np.bincount(alike, 1 / self.noise)
        order = np.argsort(first)
        return Counted(self.matrix if len(first) == len(alike) else self.matrix[:, first[order]], noise[order])


class Leverage(NamedTuple):
    """Each person's, between bounds that are the estimate itself where that is exact."""

    estimate: Floats
    low: Floats
    high: Floats

    @property
    def exact(self) -> bool:
        return bool(np.array_equal(self.low, self.high))


def leverage(table: Counted, accepts: Callable[[Floats], bool] | None = None, seed: int = 0) -> Leverage:
    """Probing goes on until it is clear whether `accepts` holds of everyone's leverage, or for a fair while."""

    def gained(leverages: Floats) -> Floats:
        return (table.gain * leverages).clip(0, 1)

    return Leverage(*map(gained, _of_figures(table, accepts and (lambda found: accepts(gained(found))), seed)))


def _of_figures(table: Counted, accepts: Callable[[Floats], bool] | None, seed: int) -> Leverage:
    if np.diff(table.matrix.indptr).max(initial=0) <= 1:  # No two cells share anyone.
        squares = table.matrix.astype(float).power(2)
        exact = (squares @ (1 / (squares.sum(0) + table.noise).clip(1))).round(9)
        return Leverage(exact, exact, exact)
    table = table.distinct()
    # With more than a cell for every eight people, the mean is so high that a few probes show it.
    if len(table.noise) <= np.clip(table.people // 8, ALWAYS_EXACT, MOST_EXACT):
        exact = _inverted(table).clip(0, 1).round(9)
        return Leverage(exact, exact, exact)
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


def _inverted(table: Counted) -> Floats:
    cells, found = len(table.noise), np.zeros(table.people)
    if not table.matrix.nnz:
        return found
    start, cell, times = _rows(table)
    gram = np.diag(table.noise)
    _in_parts(np.cumsum(np.bincount(cell, minlength=cells)), lambda a, b: _add_pairs(start, cell, times, a, b, gram))
    scale = gram.diagonal().clip(1) ** -0.5
    gram *= scale
    gram *= scale[:, None]
    # Pivoting sets aside the cells whose counts follow from the others', and so add nothing.
    factor, order, rank, _ = lapack.dpstrf(gram.T, tol=1e-11, lower=1, overwrite_a=1)
    inverse, kept = lapack.dpotri(factor[:rank, :rank], lower=1, overwrite_c=1)[0].T, order[:rank] - 1
    inverse *= scale[kept]
    inverse *= scale[kept, None]
    start, cell, times = _rows(Counted(table.matrix[:, kept], table.noise[kept]))
    _in_parts(start[1:], lambda a, b: _sum_pairs(start[a : b + 1], cell, times, inverse, found[a:b]))
    return found


class _Solver:
    """Conjugate gradients on XᵀX + noise, for `_PROBES` columns at once."""

    def __init__(self, table: Counted) -> None:
        self.table, (self._start, self._cell, self._times) = table, _rows(table)
        self.diagonal = (np.bincount(self._cell, self._times**2.0, len(table.noise)) + table.noise).clip(1)

    def multiply(self, weights: Floats) -> tuple[Floats, Floats]:
        """The product, and each person's sum of squares of X times the weights."""

        def part(first: int, last: int) -> Floats:
            start = self._start[first : last + 1]
            return _there_and_back(start, self._cell, self._times, weights, squares[first:last])

        squares = np.empty(self.table.people)
        return sum(_in_parts(self._start[1:], part), self.table.noise[:, None] * weights), squares

    def steps(self, wanted: Floats) -> Iterator[Floats]:
        """Ever better weights whose product is `wanted`."""
        left, weights, direction = wanted.copy(), np.zeros(wanted.shape), np.zeros(wanted.shape)
        size = np.ones(_PROBES)
        for _ in range(_MOST_STEPS):
            yield weights
            scaled, before = left / self.diagonal[:, None], size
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
    alone, low = matrix @ (1 / solver.diagonal), np.zeros(solver.table.people)
    suspects = np.resize(np.argsort(-alone)[:_PROBES], _PROBES)
    traces = matrix[suspects]
    for weights in islice(solver.steps(traces.T.toarray(order="C").astype(float)), _QUICK_STEPS):
        low[suspects] = (traces @ weights).diagonal()
        if not accepts(low):
            break
    return Leverage(np.maximum(alone * low.sum() / alone[suspects].sum(), low).clip(0, 1), low, np.ones(len(low)))


def _rows(table: Counted) -> tuple[Ids, Ids, Ids]:
    """Where each person's cells start, those cells, and how often they are counted in each."""
    table.matrix.sort_indices()
    start, cell, times = table.matrix.indptr, table.matrix.indices, table.matrix.data
    return start.astype(np.uint32), cell.astype(np.uint32), times.view(np.uint32)


def _in_parts(work_so_far: Ids | Keys, do: Callable[[int, int], Any]) -> list[Any]:
    """Share a range among the cores."""
    cuts = np.searchsorted(work_so_far, np.linspace(0, work_so_far[-1], core_count() + 1)[1:-1]).tolist()
    with ThreadPoolExecutor(core_count()) as pool:
        return list(pool.map(lambda span: do(*span), pairwise([0, *cuts, len(work_so_far)])))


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
