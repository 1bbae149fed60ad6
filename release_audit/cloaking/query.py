"""The probabilistic dense-area query: which cells did many people visit, going by their rectangles?"""

from typing import NamedTuple

import numpy as np
import polars as pl

from release_audit.cloaking.grid import Grid
from release_audit.core.errors import InputError
from release_audit.engine.arrays import group, offsets
from release_audit.engine.codes import number, rank
from release_audit.engine.compiled import Floats, Ids, Keys, Mask, kernel
from release_audit.places import EDGES

MOST_CELLS = 200_000_000  # in all the distinct rectangles together


class Errors(NamedTuple):
    """Both are shares of the truly dense cells, so the first can exceed 1. They are None if there are none."""

    false_positive_rate: float | None
    false_negative_rate: float | None


def cell_figures(grid: Grid, owner: Ids, rectangle: Ids, edges: pl.DataFrame) -> pl.DataFrame:
    """For each covered cell: its edges, the `count` of objects that may have visited, the mean of their chances
    (`probability`), and the sum (`expected`). Each report has an `owner`, and a `rectangle` among the `edges`.
    """
    boxes, of = grid.cover(edges)
    sizes = np.bincount(of, boxes.height * boxes.width, len(edges)).astype(np.int64)
    if sizes.sum() > MOST_CELLS:
        raise InputError(f"The rectangles cover more than the limit of {MOST_CELLS:,} cells in all. Raise cell_m.")
    cell, keys, _ = rank(_expand(*boxes, grid.bands.columns[grid.band_of(boxes.row)]))
    owners = number(owner)
    start, reports = group(owners.codes, np.array(rectangle), len(owners.distinct))
    count, expected = _accumulate(start, reports, offsets(sizes), cell, len(keys))
    figures = grid.cell_edges(keys).with_columns(
        count=count, probability=(expected / count.clip(1)).round(12), expected=expected.round(9)
    )
    return figures.filter(pl.col("count") > 0)


def exact_figures(grid: Grid, visits: pl.DataFrame) -> pl.DataFrame:
    """The same for exact positions: each `person`, `lat` and `lng`."""
    cell, keys, _ = number(*grid.cells(visits["lat"].to_numpy(), visits["lng"].to_numpy()))
    return cell_figures(grid, visits["person"].to_numpy(), cell, grid.cell_edges(keys))


def is_dense(min_count: int, min_prob: float | None) -> pl.Expr:
    """With no `min_prob`, by the expected count."""
    if min_prob is None:
        return pl.col("expected") >= min_count
    return (pl.col("count") >= min_count) & (pl.col("probability") >= min_prob)


def errors_of(answer: Mask, truth: Mask) -> Errors:
    if not (dense := int(truth.sum())):
        return Errors(None, None)
    return Errors(int((answer & ~truth).sum()) / dense, int((truth & ~answer).sum()) / dense)


def beside_truth(figures: pl.DataFrame, exact: pl.DataFrame, min_count: int) -> pl.DataFrame:
    """The figures of cloaked reports, with whether each cell is `dense` by those of the exact ones."""
    dense = exact.filter(pl.col("count") >= min_count).select(*EDGES, dense=True)
    both = figures.join(dense, EDGES, "full", coalesce=True)
    return both.fill_null(0).with_columns(pl.col("dense").fill_null(False))


def best_min_prob(compared: pl.DataFrame, min_count: int) -> float:
    """The lowest of 0, 0.01, ... 1 at which the two error rates together are least. From `beside_truth`."""
    choices = [step / 100 for step in range(101)]
    wrong = compared.select((is_dense(min_count, p) != pl.col("dense")).sum().alias(str(p)) for p in choices).row(0)
    return choices[wrong.index(min(wrong))]


@kernel
def _expand(row: Keys, column: Keys, height: Keys, width: Keys, around: Keys) -> Keys:
    keys, count = np.empty((height * width).sum(), np.int64), 0
    for i in range(len(row)):
        for line in range(row[i], row[i] + height[i]):
            for at in range(column[i], column[i] + width[i]):
                keys[count] = line << 32 | (at - around[i] * (at >= around[i]))
                count += 1
    return keys


@kernel
def _accumulate(start: Ids, reports: Ids, first_cell: Ids, cell: Ids, cells: int) -> tuple[Keys, Floats]:
    count, expected = np.zeros(cells, np.int64), np.zeros(cells)
    missed, touched = np.ones(cells), np.empty(cells + 1, np.uint32)
    for owner in range(len(start) - 1):
        used = 0
        for rectangle in reports[start[owner] : start[owner + 1]]:
            miss = 1 - 1 / (first_cell[rectangle + 1] - first_cell[rectangle])
            for each in cell[first_cell[rectangle] : first_cell[rectangle + 1]]:
                touched[used] = each
                used += missed[each] == 1
                missed[each] *= miss
        for each in touched[:used]:
            count[each] += 1
            expected[each] += 1 - missed[each]
            missed[each] = 1
    return count, expected
