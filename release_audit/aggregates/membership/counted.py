"""A table of counts as the covariance attack sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from release_audit.engine.arrays import group, read_only, summed
from release_audit.engine.compiled import Floats, Ids, Keys, kernel
from release_audit.engine.threads import SLICE, in_slices


@dataclass(frozen=True)
class Counted:
    """Who is in which cell, as a sparse matrix of people by cells, and the variance of each cell's noise."""

    matrix: Any
    noise: Floats
    gain: float = 1  # on every leverage, for what a table tells beyond its figures

    @classmethod
    def of(cls, person: Ids | Keys, cell: Ids | Keys, cells: int, noise: float = 0, gain: float = 1) -> "Counted":
        """From pairs of a person and a cell, one for each time that they are counted there."""
        people = int(person.max(initial=0)) + 1
        start, cell = group(read_only(person, np.uint32), read_only(cell, np.uint32), people)
        matrix = sparse.csr_array(
            (np.ones(len(cell), np.int32), cell.view(np.int32), start.view(np.int32)), (people, cells)
        )
        matrix.sum_duplicates()
        return cls(matrix, np.full(cells, float(noise)), gain)

    @classmethod
    def together(cls, tables: Sequence["Counted"], people: int) -> "Counted":
        """Tables side by side, for so many people."""
        if len(tables) == 1 and tables[0].people == people:
            return tables[0]
        matrices = [table.matrix.copy() for table in tables]
        for matrix in matrices:
            matrix.resize((people, matrix.shape[1]))
        joined = sparse.hstack(matrices, "csr") if len(matrices) > 1 else matrices[0]
        return cls(joined, np.concatenate([table.noise for table in tables]), max(table.gain for table in tables))

    @property
    def people(self) -> int:
        return int(self.matrix.shape[0])

    @cached_property
    def rows(self) -> tuple[Ids, Ids, Ids]:
        """Where each person's cells start, those cells, and how often they are counted in each."""
        self.matrix.sort_indices()
        arrays = self.matrix.indptr, self.matrix.indices, self.matrix.data
        start, cell, times = (each.astype(np.int32, copy=False).view(np.uint32) for each in arrays)
        return start, cell, times

    @cached_property
    def diagonal(self) -> Floats:
        """The variance of each cell's count, and at least 1."""
        _, cell, times = self.rows
        size = max(SLICE, 64 * len(self.noise))
        parts = in_slices(
            len(cell), lambda some: summed(cell[some], np.square(times[some], dtype=float), len(self.noise)), size
        )
        return sum(parts, self.noise).clip(1)

    @cached_property
    def apart(self) -> Floats:
        """Each person's leverage, if no two cells shared anyone."""
        return _weighted_squares(*self.rows, 1 / self.diagonal)

    def distinct(self) -> "Counted":
        """Cells with the same people say one thing, so they become one, with the noise of their best mean."""
        tokens = np.random.default_rng(0).integers(1 << 63, size=self.people, dtype=np.uint64)
        _, first, alike = np.unique(self.matrix.T @ tokens, return_index=True, return_inverse=True)
        with np.errstate(divide="ignore"):
            noise = 1 / np.bincount(alike, 1 / self.noise)
        order = np.argsort(first)
        return self if len(first) == len(alike) else Counted(self.matrix[:, first[order]], noise[order])


@kernel
def _weighted_squares(start: Ids, cell: Ids, times: Ids, weights: Floats) -> Floats:
    totals = np.zeros(len(start) - 1)
    for person in range(len(totals)):
        for i in range(start[person], start[person + 1]):
            totals[person] += float(times[i]) ** 2 * weights[cell[i]]
    return totals
