"""Local time, by the rules of the tzdata package.

Polars carries a table of zones of its own, which is older: it is an hour out in Vancouver, for one. So a series
keeps its zone as a label, and every reading of a local clock is made here.
"""

from bisect import bisect_left
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

Microseconds = NDArray[np.int64]

YEARS = (1900, 2200)  # in which times are believed, and clock changes are known
YEAR_US = 31_556_952_000_000

_DAY = 86_400
_EVER = -(1 << 62)


@cache
def zone_named(name: str) -> ZoneInfo:
    """ZoneInfo alone would prefer the system's table, so that two machines could disagree."""
    with files("tzdata.zoneinfo").joinpath(*name.split("/")).open("rb") as file:
        return ZoneInfo.from_file(file, name)


class Clock(NamedTuple):
    """A zone's offsets from UTC around some times: each `offset` holds from its `since` until the next."""

    since: Microseconds
    offset: Microseconds

    @classmethod
    def around(cls, times: Microseconds, zone: str | None) -> "Clock":
        if zone in (None, "UTC") or not len(times):
            return cls(np.array([_EVER]), np.array([0]))
        first, last = np.clip([1969 + times.min() // YEAR_US, 1971 + times.max() // YEAR_US], *YEARS).tolist()
        changes = [change for year in range(first, last + 1) for change in _changes(zone, year)]
        offsets = [_offset(zone, moment) for moment in (_new_year(first), *changes)]
        return cls(np.array([_EVER, *(change * 10**6 for change in changes)]), np.array(offsets) * 10**6)

    @property
    def before(self) -> Microseconds:
        """The offset that each one took over from."""
        return np.concatenate([self.offset[:1], self.offset[:-1]])

    def spell(self, instants: Microseconds) -> NDArray[np.intp]:
        """Which of the offsets holds at each instant."""
        return np.searchsorted(self.since[1:], instants, "right")

    def instants(self, readings: Microseconds) -> Microseconds:
        """A reading that the clock repeats is the first of the two; one that it skips keeps the earlier offset."""
        settled = self.since + np.maximum(self.before, self.offset)
        return readings - self.offset[np.searchsorted(settled[1:], readings, "right")]

    def first_reached(self, readings: Microseconds) -> Microseconds:
        """When the clock first shows each reading, or jumps over it."""
        spell = np.searchsorted((self.since + self.before)[1:], readings, "right")
        return np.asarray(np.maximum(readings - self.offset[spell], self.since[spell]))


def zone_of(times: pl.Series) -> str | None:
    return getattr(times.dtype, "time_zone", None)


def microseconds(times: pl.Series) -> Microseconds:
    """Since 1970. A null gets some other time's value."""
    values = times.to_physical() if getattr(times.dtype, "time_unit", None) == "us" else times.dt.epoch("us")
    return (values.fill_null(strategy="min").fill_null(0) if values.has_nulls() else values).to_numpy()


def as_times(values: Microseconds, zone: str | None, like: pl.Series) -> pl.Series:
    """With the name and the nulls of `like`."""
    times = pl.Series(like.name, values).cast(pl.Datetime("us", zone))
    return times.set(like.is_null(), None) if like.has_nulls() else times


def wall_clock(times: pl.Series) -> pl.Series:
    """What the clock of the times' own zone showed, as times without a zone."""
    clock = Clock.around(instants := microseconds(times), zone_of(times))
    return as_times(instants + clock.offset[clock.spell(instants)], None, times)


def in_zone(readings: pl.Series, zone: str) -> pl.Series:
    """The times at which a zone's clock showed some readings."""
    if zone == "UTC" and readings.dtype == pl.Datetime("us"):
        return readings.to_physical().cast(pl.Datetime("us", zone))
    values = microseconds(readings)
    return as_times(Clock.around(values, zone).instants(values), zone, readings)


def as_iso(times: pl.Series) -> pl.Series:
    """As published text: the local time to the second, and its offset."""
    distinct = times.unique()
    local = wall_clock(distinct)
    minutes = (local.dt.epoch("s") - distinct.dt.epoch("s")) // 60
    offsets = {
        each: f"{'-+'[each >= 0]}{abs(each) // 60:02}:{abs(each) % 60:02}" for each in minutes.drop_nulls().unique()
    }
    text = local.dt.to_string("%Y-%m-%dT%H:%M:%S") + minutes.replace_strict(offsets, return_dtype=pl.String)
    return times.to_physical().replace_strict(distinct.to_physical(), text, return_dtype=pl.String)


def with_iso_times(table: pl.LazyFrame) -> pl.LazyFrame:
    return table.with_columns(pl.selectors.datetime().map_batches(as_iso, pl.String, is_elementwise=True))


@cache
def _changes(zone: str, year: int) -> list[int]:
    """The seconds, since 1970, at which the offset changes in a year."""
    return [
        day + bisect_left(range(day, day + _DAY), True, key=lambda second: _offset(zone, second) != _offset(zone, day))
        for day in range(_new_year(year), _new_year(year + 1), _DAY)
        if _offset(zone, day) != _offset(zone, day + _DAY)
    ]


def _offset(zone: str, second: int) -> int:
    offset = datetime.fromtimestamp(second, zone_named(zone)).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def _new_year(year: int) -> int:
    return int(datetime(year, 1, 1, tzinfo=UTC).timestamp())
