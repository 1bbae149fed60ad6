"""Typical days. Dates of one kind are pooled on one of them, which stands for them all."""

from datetime import datetime, timedelta
from typing import Literal

import polars as pl

from release_audit.core.clock import in_zone, wall_clock, zone_of

Typical = Literal["day", "weekday_weekend", "week"]

_KINDS = {
    "day": ["all"] * 7,
    "weekday_weekend": ["weekday"] * 5 + ["weekend"] * 2,
    "week": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
}


def typical_days(typical: Typical, first: datetime, end: datetime, zone: str | None) -> pl.DataFrame:
    """For each `date` of a period: its kind of `day`, how many `dates` are of that kind, and their `stand_in`.

    That is the first of them on which the clock does not change.
    """
    midnights = pl.datetime_range(first, end, "1d", time_unit="us", eager=True)
    usual = in_zone(midnights, zone or "UTC").diff().dt.total_hours()[1:] == 24
    days = pl.DataFrame({"date": midnights[:-1], "usual": usual})
    days = days.with_columns(day=pl.Series(_KINDS[typical]).gather(days["date"].dt.weekday() - 1))
    stand_in = pl.col("date").get(pl.col("usual").arg_max())
    return days.select("date", "day", dates=pl.len().cast(pl.Int64).over("day"), stand_in=stand_in.over("day"))


def folded(times: pl.Series, days: pl.DataFrame) -> pl.Series:
    """The same time of day, on each date's stand-in. Times outside the period stay as they are."""
    clock = wall_clock(times)
    day = ((clock - days["date"][0]).to_physical() // 86_400_000_000).cast(pl.UInt32, strict=False)
    shift = (days["stand_in"] - days["date"]).gather(day.set((day >= len(days)).fill_null(False), None))
    moved = clock + shift.fill_null(timedelta())
    return in_zone(moved, zone) if (zone := zone_of(times)) else moved
