"""How far a released table is from the true one."""

import numpy as np
import polars as pl
from pydantic import BaseModel

from release_audit.aggregates.released import FIGURE


class Accuracy(BaseModel):
    mre: float  # mean relative error
    correlation: float  # of each place's two series, averaged; 0 for a constant one
    error: float  # all the errors together, as a share of the true total
    shown: float  # the share of the true total in rows that are released


def side_by_side(true: pl.DataFrame, released: pl.DataFrame) -> pl.DataFrame:
    """Each cell of either table, as `series` (a place or a flow), `datetime`, `true`, and `released` or null."""
    series = [name for name in ("place", "origin", "destination") if name in true.columns]
    sides = [
        table.select(pl.concat_str(series, separator=" to ").alias("series"), "datetime", FIGURE.alias(name))
        for name, table in (("true", true), ("released", released))
    ]
    return (
        sides[0].join(sides[1], ["series", "datetime"], "full", coalesce=True).with_columns(pl.col("true").fill_null(0))
    )


def accuracy_of(cells: pl.DataFrame) -> Accuracy:
    """From `side_by_side`. A series has a zero in any bucket that only other series have."""
    buckets, x, y = (
        cells["datetime"].n_unique(),
        pl.col("true").cast(float),
        pl.col("released").fill_null(0).cast(float),
    )

    def moment(a: pl.Expr, b: pl.Expr) -> pl.Expr:
        return (a * b).sum() * buckets - a.sum() * b.sum()

    floor = (x.sum().over("series") / 1000).clip(1)
    each = (
        cells.with_columns(relative=(y - x).abs() / pl.max_horizontal(x, floor))
        .group_by("series")
        .agg(mre=pl.sum("relative") / buckets, correlation=moment(x, y) / (moment(x, x) * moment(y, y)).sqrt())
    )
    error, shown = cells.select(
        error=(y - x).abs().sum() / x.sum(), shown=x.filter(pl.col("released").is_not_null()).sum() / x.sum()
    ).row(0)
    correlation = np.nan_to_num(each["correlation"].to_numpy(), posinf=0, neginf=0).mean()
    return Accuracy(mre=each["mre"].to_numpy().mean(), correlation=correlation, error=error, shown=shown)
