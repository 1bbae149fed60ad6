"""Adaptive-interval cloaking (Gruteser and Grunwald 2003): the smallest quadrant that holds k people."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from release_audit.cloaking.grid import degree_m, height_m

_DEEPEST = 24


def quadrants(visits: pl.DataFrame, bounds: Sequence[float], k: int, min_m: float) -> pl.DataFrame:
    """For visits within the bounds, at each `datetime`: `person`, `datetime`, four edges and `effective_k`.

    Visits at a moment with fewer than k people are left out.
    """
    south, west, north, east = bounds
    tall, wide = north - south, east - west if west <= east else east - west + 360
    poleward = np.array([max(abs(south), abs(north))], float)
    side_m = min(height_m(np.array([south], float), np.array([north], float))[0], wide * degree_m(poleward)[0])
    deepest = int(np.clip(np.log2(max(side_m, 1e-9) / min_m), 0, _DEEPEST))
    shares = {"y": (pl.col("lat") - south) / tall, "x": (pl.col("lng") - west) % 360 / wide}
    rows = visits.select(
        "person",
        "datetime",
        **{name: (share * 2**deepest).cast(pl.Int64).clip(0, 2**deepest - 1) for name, share in shares.items()},
    )
    # A quadrant holds no more people than its parent, so the number of levels that qualify is the depth reached.
    qualifies = [
        pl.n_unique("person").over("datetime", pl.col("y") // 2**up, pl.col("x") // 2**up) >= k
        for up in range(deepest + 1)
    ]
    rows = rows.with_columns(levels=pl.sum_horizontal(qualifies).cast(pl.Int64)).filter(pl.col("levels") > 0)
    rows = rows.with_columns(
        pl.col("y", "x") // 2 ** (deepest + 1 - pl.col("levels")), parts=2 ** (pl.col("levels") - 1)
    )

    def longitude(x: pl.Expr) -> pl.Expr:
        degrees = west + wide * x / pl.col("parts")
        return degrees - 360 * (degrees > 180)

    return rows.select(
        "person",
        "datetime",
        south=south + tall * pl.col("y") / pl.col("parts"),
        west=longitude(pl.col("x")),
        north=south + tall * (pl.col("y") + 1) / pl.col("parts"),
        east=longitude(pl.col("x") + 1),
        effective_k=pl.n_unique("person").over("datetime", "levels", "y", "x"),
    )
