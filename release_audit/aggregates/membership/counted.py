"""A table of counts as the covariance attack sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from release_audit.engine.arrays import summed
from release_audit.engine.compiled import Floats, Ids, Keys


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
        start, cell, times = self.matrix.indptr, self.matrix.indices, self.matrix.data
        return start.astype(np.uint32), cell.astype(np.uint32), times.view(np.uint32)

    @cached_property
    def diagonal(self) -> Floats:
        """The variance of each cell's count, and at least 1."""
        _, cell, times = self.rows
        return (summed(cell, times.astype(float) ** 2, len(self.noise)) + self.noise).clip(1)

    @cached_property
    def apart(self) -> Floats:
        """Each person's leverage, if no two cells shared anyone."""
        squares = sparse.csr_array((self.matrix.data**2.0, self.matrix.indices, self.matrix.indptr), self.matrix.shape)
        return np.asarray(squares @ (1 / self.diagonal))

    def distinct(self) -> "Counted":
        """Cells with the same people say one thing, so they become one, with the noise of their best mean."""
        tokens = np.random.default_rng(0).integers(1 << 63, size=self.people, dtype=np.uint64)
        _, first, alike = np.unique(self.matrix.T @ tokens, return_index=True, return_inverse=True)
        with np.errstate(divide="ignore"):
            noise = 1 / np.bincount(alike, 1 / self.noise)
        order = np.argsort(first)
        return self if len(first) == len(alike) else Counted(self.matrix[:, first[order]], noise[order])
