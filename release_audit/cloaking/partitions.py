"""People's partitions of the grid (Gidófalvi, Huang and Pedersen 2007): one cell always gives one rectangle.

A table of partitions has a row for each person: a regular tiling (`height`, `width` and their
offsets), and `private` boxes that take its place where they lie.
"""

from math import ceil

import numpy as np
import polars as pl

from release_audit.attacks.knowledge import top_two
from release_audit.cloaking.grid import MOST_SIDE, Bands, Boxes, Grid
from release_audit.core.errors import InputError
from release_audit.engine.arrays import offsets
from release_audit.engine.codes import rank
from release_audit.engine.compiled import Floats, Ids, Keys, kernel, step
from release_audit.engine.visits import index_visits
from release_audit.places import centres, look_up
from release_audit.settings import exactly

TILING = ("height", "width", "row_offset", "column_offset")
PRIVATE = pl.List(pl.Array(pl.Int64, 4))  # row, column, height and width

MOST_PRIVATE_PLACES = 100


def cells_needed(levels: Floats) -> Keys:
    """The smallest rectangle in which no cell is likelier than each level."""
    distinct, which = np.unique(levels, return_inverse=True)
    if len(distinct) and not (distinct[0] >= 1 / MOST_SIDE**2 and distinct[-1] <= 1):
        raise InputError(
            f"max_location_probability must be from 1/{MOST_SIDE**2:,} to 1, since no rectangle is over "
            f"{MOST_SIDE} cells on a side. For more, raise cell_m."
        )
    return np.array([ceil(1 / exactly(float(level))) for level in distinct], np.int64)[which]


def draw_partitions(
    grid: Grid, partitioning: str, levels: Floats, private: pl.DataFrame, rng: np.random.Generator
) -> pl.DataFrame:
    """A partition for each of the `levels`. `private` has a `person`, `lat` and `lng` for each private place."""
    needed, owner, boxes = cells_needed(levels), np.zeros(0, np.int64), np.zeros((0, 4), np.int64)
    if partitioning == "crp":
        width = int(np.ceil(np.sqrt(needed.max())))
        tilings = np.tile([-(-needed.max() // width), width, 0, 0], (len(levels), 1))
    elif partitioning == "irp":
        tilings = _random_tilings(needed, rng)
    else:
        tilings, private = np.tile([1, 1, 0, 0], (len(levels), 1)), private.sort("person")
        owner = private["person"].to_numpy().astype(np.int64)
        if len(owner) and np.bincount(owner).max() > MOST_PRIVATE_PLACES:
            raise InputError(f"One person has more than the limit of {MOST_PRIVATE_PLACES} private places.")
        owner, boxes = private_boxes(grid, owner, private, _random_tilings(needed[owner], rng))
    return as_table(tilings, owner, boxes)


def freeze_partitions(
    frozen: pl.DataFrame | None, people: pl.Series, grid: Grid, partitioning: str, made: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Everyone's partitions, and these people's in their order. Only those who are not in `frozen` get a new one.

    `people` has the id or key of each `person` of the promises `made`, and names that column of both tables.
    """
    new = np.arange(len(people)) if frozen is None else (~people.is_in(frozen[people.name].implode())).arg_true()
    tables = [] if frozen is None else [frozen]
    if len(new):
        levels = made.unique("person", maintain_order=True)["level"].to_numpy()
        # A common tiling is large enough for the strictest of all these people, newcomer or not.
        levels = np.full(len(new), levels.min()) if partitioning == "crp" else levels[new]
        if frozen is not None:
            made = made.with_columns(person=look_up(made["person"], pl.Series(new))).drop_nulls("person")
        drawn = draw_partitions(grid, partitioning, levels, made, np.random.default_rng())
        tables.append(drawn.with_columns(people.gather(new)))
    if frozen is None and people.n_unique() == len(people):
        return tables[0], tables[0]
    everyone = pl.concat(tables).unique(people.name, keep="first", maintain_order=True)
    return everyone, everyone[look_up(people, everyone[people.name])]


def private_boxes(grid: Grid, owner: Keys, places: pl.DataFrame, tilings: Keys) -> tuple[Keys, Keys]:
    """Each place's tile in a tiling of its own, so that it may be in any cell of it. Overlapping ones are merged."""
    row, column = grid.cells(places["lat"].to_numpy(), places["lng"].to_numpy())
    none = np.zeros(len(owner) + 1, np.uint32), np.zeros((0, 4), np.int64)
    boxes = _boxes(grid.bands, np.arange(len(owner), dtype=np.uint32), row, column, tilings, *none).T.copy()
    kept = _merge(owner, boxes, grid.bands.columns[grid.band_of(row)])
    return owner[kept], boxes[kept]


def as_table(tilings: Keys, owner: Keys, boxes: Keys) -> pl.DataFrame:
    owned = pl.DataFrame({"person": owner, "private": pl.Series(boxes, dtype=PRIVATE.inner)}).group_by("person").all()
    table = pl.DataFrame(tilings, TILING, orient="row").with_row_index("person").cast(pl.Int64)
    table = table.join(owned, "person", "left", maintain_order="left")
    return table.select(*TILING, pl.col("private").fill_null(pl.lit([], PRIVATE)))


def _random_tilings(needed: Keys, rng: np.random.Generator) -> Keys:
    """Nearly square, and at a uniform offset."""
    side = np.ceil(np.sqrt(needed)).astype(np.int64)
    width = (side + rng.integers(-1, 2, len(needed)) * (side > 2)).clip(-(-needed // MOST_SIDE), MOST_SIDE)
    height = -(-needed // width)
    return np.column_stack([height, width, rng.integers(height), rng.integers(width)])


def rectangles(grid: Grid, partitions: pl.DataFrame, person: Ids, lat: Floats, lng: Floats) -> Boxes:
    """Each position's rectangle in its person's partition. It depends on nobody else."""
    private = partitions["private"]
    boxes = private.filter(private.list.len() > 0).explode().to_numpy().reshape(-1, 4)
    tilings, cells = partitions.select(TILING).to_numpy(order="c", writable=True), grid.cells(lat, lng)
    start = offsets(private.list.len().to_numpy())
    return Boxes(*_boxes(grid.bands, np.array(person), *cells, tilings, start, np.array(boxes, np.int64)))


def most_visited(grid: Grid, visits: pl.DataFrame) -> pl.DataFrame:
    """A position in each person's two most visited cells, as `person`, `lat` and `lng`. Ties go to the south-west."""
    cell, keys, _ = rank(*grid.cells(visits["lat"].to_numpy(), visits["lng"].to_numpy()))
    person = visits["person"].to_numpy(writable=True)
    top = top_two(index_visits(person, np.arange(person.max() + 1, dtype=np.uint32), cell, len(keys), None).places)
    return grid.cell_edges(keys[top.item]).select(pl.Series("person", top.profile_of_items()), *centres())


@kernel
def _boxes(bands: Bands, person: Ids, row: Keys, column: Keys, tilings: Keys, start: Ids, private: Keys) -> Keys:
    boxes, band = np.empty((4, len(row)), np.int64), 0
    for i in range(len(row)):
        if not bands.first_row[band] <= row[i] < bands.first_row[band + 1]:
            band = int(np.searchsorted(bands.first_row, row[i], "right")) - 1
        p, bottom, around = person[i], bands.first_row[band], bands.columns[band]
        low, height = _tile(row[i] - bottom, tilings[p, 0], tilings[p, 2], bands.first_row[band + 1] - bottom)
        # Columns form a ring, which the person's offset turns.
        left, width = _tile(_wrap(column[i] + tilings[p, 3], around), tilings[p, 1], 0, around)
        boxes[0, i], boxes[1, i] = bottom + low, _wrap(left - tilings[p, 3], around)
        boxes[2, i], boxes[3, i] = height, width
        for j in range(start[p], start[p + 1]):
            if 0 <= row[i] - private[j, 0] < private[j, 2] and _wrap(column[i] - private[j, 1], around) < private[j, 3]:
                for part in range(4):
                    boxes[part, i] = private[j, part]
    return boxes


@step
def _wrap(column: int, around: int) -> int:
    return column + around * (column < 0) - around * (column >= around)


@step
def _tile(at: int, size: int, offset: int, end: int) -> tuple[int, int]:
    """Where a tile starts on one axis, and its size. One that an edge would trim joins its neighbour instead."""
    first = at - int(np.uint32(at + offset) % np.uint32(size))
    first += size * (first < 0) - size * (first + size > end)
    low, high = first * (first >= size), first + size if first + 2 * size <= end else end
    return (low, high - low) if first >= 0 and first + size <= end else (0, end)


@kernel
def _merge(owner: Keys, boxes: Keys, around: Keys) -> Keys:
    """Grow each person's boxes into the bounding boxes of those that overlap. Returns the ones that remain."""
    alive, first = np.ones(len(owner), np.bool_), 0
    for i in range(len(owner)):
        first, j = first if owner[first] == owner[i] else i, i - 1
        while j >= first:
            ahead = (boxes[j, 1] - boxes[i, 1] + around[i] // 2) % around[i] - around[i] // 2
            up = boxes[j, 0] - boxes[i, 0]
            if alive[j] and -boxes[j, 2] < up < boxes[i, 2] and -boxes[j, 3] < ahead < boxes[i, 3]:
                boxes[i, 2] = max(boxes[i, 2], up + boxes[j, 2]) - min(up, 0)
                boxes[i, 3] = min(max(boxes[i, 3], ahead + boxes[j, 3]) - min(ahead, 0), around[i])
                boxes[i, 0], boxes[i, 1] = boxes[i, 0] + min(up, 0), (boxes[i, 1] + min(ahead, 0)) % around[i]
                alive[j], j = False, i
            j -= 1
    return np.flatnonzero(alive)
