"""The intersection attack: a place that got different rectangles on different visits lies in all of them.

The attacker knows which rectangles are one person's. Those that share a point may be one place,
and disjoint ones are different places.
"""

import numpy as np
import polars as pl

from release_audit.cloaking.promises import Odds, exceeds
from release_audit.core.errors import WorkLimitError
from release_audit.engine.compiled import Floats, Keys, Mask, kernel
from release_audit.places import EDGES

WORK_LIMIT = 10_000_000_000

_TOUCHING = 2e-6  # degrees, about 20 cm. Tiles that were rounded to six decimals may overlap by less.
_METRES_PER_DEGREE = 111_700


def intersect(held: pl.DataFrame, odds: Odds) -> pl.DataFrame:
    """Each person's worst place: its edges, `cells_left`, `probability`, the `level` promised, and if that is `broken`.

    `held` has a `person`, four edges, a `level`, and whether the rectangle is `new`. An
    intersection counts if a new rectangle is part of it, and must meet the strictest level of them all.
    """
    distinct = held.group_by("person", *EDGES).agg(pl.min("level"), pl.any("new"))
    # A rectangle across the date line stands on both sides of it.
    across = distinct.filter(pl.col("west") > pl.col("east"))
    sides = across.with_columns(pl.col("east") + 360), across.with_columns(pl.col("west") - 360)
    flat = pl.concat([distinct.filter(pl.col("west") <= pl.col("east")), *sides]).sort("person", "south")
    person, level, new, *edges = (np.array(flat[name]) for name in ("person", "level", "new", *EDGES))
    one_cell = (odds.grid.cell_m / _METRES_PER_DEGREE) ** 2  # square degrees, at the least
    found, steps = _intersections(person, tuple(edges), level, new, one_cell, WORK_LIMIT)
    if steps > WORK_LIMIT:
        raise WorkLimitError("So many of one person's rectangles overlap that there is no exact answer.")
    places = pl.DataFrame(found, ["person", *EDGES, "level"], orient="row").with_columns(
        pl.col("person").cast(pl.UInt32),
        west=pl.when(pl.col("west") < -180).then(pl.col("west") + 360).otherwise("west"),
        east=pl.when(pl.col("east") > 180).then(pl.col("east") - 360).otherwise("east"),
    )
    probability = odds.of(places)
    places = places.with_columns(
        cells_left=odds.grid.size(places),
        probability=probability,
        broken=exceeds(probability, places["level"].to_numpy()),
    )
    # A rectangle that carries no promise comes last, however small it is.
    worst = (pl.col("probability") / pl.col("level") * (pl.col("level") < 1)) + 1e-9 / pl.col("cells_left")
    return places.filter(worst == worst.max().over("person")).unique("person", keep="first", maintain_order=True)


@kernel
def _intersections(
    person: Keys, edges: tuple[Floats, ...], level: Floats, new: Mask, one_cell: float, limit: int
) -> tuple[Floats, int]:
    """The south-west corner of any intersection has one rectangle's south and another's west."""
    south, west, north, east = edges
    found, count, steps = np.empty((len(person) + 1, 6)), 0, 0
    near, first, settled = np.empty(len(person), np.int64), 0, -1
    for i in range(len(person)):
        while person[first] != person[i] or (first < i and north[first] <= south[i] + _TOUCHING):
            first += 1
        if settled == person[i] or steps > limit:
            continue
        size, j = 0, first
        while j < len(person) and person[j] == person[i] and south[j] <= south[i] + _TOUCHING:
            overlap = min(north[i], north[j]) - south[i], min(east[i], east[j]) - max(west[i], west[j])
            if j == i or min(overlap) > _TOUCHING:
                near[size], size = j, size + 1
            j += 1
        steps += j - first + size * size
        for j in near[:size]:
            if j != i and west[j] <= west[i]:
                continue
            top, right, strictest, counts = north[i], east[i], level[i], new[i]
            for k in near[:size]:
                if west[k] <= west[j] + _TOUCHING < east[k]:
                    top, right = min(top, north[k]), min(right, east[k])
                    strictest, counts = min(strictest, level[k]), counts or new[k]
            if counts:
                if count == len(found):
                    found = np.concatenate((found, found))
                found[count] = float(person[i]), south[i], west[j], top, right, strictest
                count += 1
                if strictest < 1 and (top - south[i]) * (right - west[j]) < one_cell:
                    settled = person[i]  # Nothing can be worse than less than a cell.
                    break
    return found[:count], steps
