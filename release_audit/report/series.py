"""True and released figures over time."""

from math import ceil
from typing import NamedTuple

import polars as pl
from markupsafe import Markup

from release_audit.aggregates.settings import Aggregate
from release_audit.core.buckets import buckets_within
from release_audit.core.clock import wall_clock
from release_audit.core.precision import bucket_seconds
from release_audit.report import charts

_MOST_POINTS, _MOST_BUCKETS, _TICKS = 340, 200_000, 4
_ROUND = ("1y", "1mo", "1d", "6h", "1h")


class Line(NamedTuple):
    caption: str
    figure: str  # what its points are
    points: pl.DataFrame  # `point`, `true` and `released`
    times: charts.Ticks

    @property
    def chart(self) -> Markup:
        return charts.over_time(self.points, self.times, self.figure)


def lines_of(cells: pl.DataFrame, release: Aggregate, units: str, series: str) -> list[Line]:
    """The sum, the busiest `series` and the middle one by rank, from `compared`. None of them is named."""
    times = _buckets(cells["datetime"].unique().sort(), release)
    if len(times) < 2:
        return []
    run = ceil(len(times) / _MOST_POINTS)
    axis = times.to_frame("datetime").with_columns(point=pl.int_range(len(times)) // run * run)
    sizes = cells.group_by("series").agg(pl.sum("true", "released")).sort("true", "series", descending=True)
    shown = sizes.filter(pl.col("released") > 0, pl.col("true") > 0)["series"]
    # One person may be in several places in a bucket, and so a sum counts them several times.
    chosen = {"All rows added up": (cells, f"Sum over {series}s")}
    ranks = {0: f"The busiest {series} that is shown"} if len(shown) > 1 else {}
    if len(shown) > 2:
        ranks[len(shown) // 2] = f"The middle {series}: number {len(shown) // 2 + 1:,} of the {len(shown):,} shown"
    chosen |= {name: (cells.filter(series=shown[rank]), units.capitalize()) for rank, name in ranks.items()}
    ticks, mean = _ticks(times, release), f", as the mean of {run:,} time buckets" * (run > 1)
    return [
        Line(
            name,
            figure + mean,
            axis.join(some.group_by("datetime").agg(pl.sum("true", "released")), "datetime", "left")
            .group_by("point")
            .agg(pl.col("true", "released").fill_null(0).mean())
            .sort("point"),
            ticks,
        )
        for name, (some, figure) in chosen.items()
    ]


def _buckets(times: pl.Series, release: Aggregate) -> pl.Series:
    """With those between that have nobody, so that a line does not run over a closed night."""
    seconds = (times[-1] - times[0]).total_seconds()
    if release.typical or not 0 < seconds / bucket_seconds(release.time_precision) < _MOST_BUCKETS:
        return times
    between = buckets_within(times[[0, -1]], release.time_precision, release.start)
    return pl.concat([between.cast(times.dtype), times]).unique().sort()


def _ticks(times: pl.Series, release: Aggregate) -> charts.Ticks:
    """On the roundest of the buckets' own starts."""
    clock = wall_clock(times)
    index = pl.int_range(len(clock), eager=True)
    unit = next((each for each in _ROUND if (clock.dt.truncate(each) == clock).sum() > 2), "1s")
    index = index.filter(clock.dt.truncate(unit) == clock)
    index = index.gather_every(ceil(len(index) / _TICKS))
    at, hours = clock.gather(index), "%H:%M:%S" if (clock.dt.second() > 0).any() else "%H:%M"
    timed, one_day = (at.dt.truncate("1d") != at).any(), clock.dt.date().n_unique() == 1
    if (days := release.days_in(None)) is not None and not one_day:
        kinds = at.dt.truncate("1d").replace_strict(days["date"], days["day"])
        labels = kinds + at.dt.to_string(f" {hours}" if timed else "")
    else:
        labels = at.dt.to_string(hours if one_day else f"%-d %b {hours}" if timed else "%Y-%m-%d")
    return dict(zip(index, labels, strict=True))
