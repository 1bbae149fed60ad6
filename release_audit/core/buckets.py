"""Cuts times into buckets, by the local clock."""

from datetime import date

import numpy as np
import polars as pl

from release_audit.core.clock import Clock, Microseconds, as_times, microseconds, zone_of
from release_audit.core.precision import bucket_seconds, parse_precision

_HOUR, _DAY, _WEEK = (seconds * 10**6 for seconds in (3_600, 86_400, 604_800))
_EPOCH, _A_MONDAY = date(1970, 1, 1), date(1970, 1, 5)


def bucket_starts(times: pl.Series, precision: str, start: date | None) -> pl.Series:
    """An hour that the clock repeats has buckets of its own only if they are no longer than an hour."""
    instants, zone, length = microseconds(times), zone_of(times), bucket_seconds(precision) * 10**6
    # A long bucket may have started several clock changes ago.
    reach = np.array([instants.min() - length - _WEEK, instants.max()]) if len(times) else instants
    clock = Clock.around(reach, zone)
    if not clock.offset.any():
        starts = _floor(instants, precision, start)
    elif len(clock.since) == 1:
        starts = _floor(instants + clock.offset[0], precision, start) - clock.offset[0]
    elif length <= _HOUR:
        offset = clock.offset[spell := clock.spell(instants)]
        starts = np.maximum(_floor(instants + offset, precision, start) - offset, clock.since[spell])
    else:
        spell = clock.spell(instants)
        furthest = np.maximum(instants + clock.offset[spell], (clock.since + clock.before - 1)[spell])
        starts = clock.first_reached(_floor(furthest, precision, start))
    return as_times(starts, zone, times).cast(times.dtype)


def buckets_within(edges: pl.Series, precision: str, start: date | None) -> pl.Series:
    """The start of every bucket that meets the period from one time until before another."""
    first, end = instants = microseconds(edges)
    # Only a clock change, or a short month, makes a bucket shorter than usual.
    steps = np.arange(first, end, min(bucket_seconds(precision) * 10**6, 28 * _DAY))
    changes = Clock.around(instants, zone_of(edges)).since
    moments = np.concatenate([steps, changes, changes - 1, [end - 1]])
    inside = pl.Series(moments[(first <= moments) & (moments < end)]).cast(pl.Datetime("us", zone_of(edges)))
    return bucket_starts(inside, precision, start).unique().sort()


def _floor(readings: Microseconds, precision: str, start: date | None) -> Microseconds:
    duration, length = parse_precision(precision), bucket_seconds(precision) * 10**6
    if duration.endswith(("mo", "y")):
        return pl.Series(readings).cast(pl.Datetime("us")).dt.truncate(duration).to_physical().to_numpy()
    if start is None or duration.endswith("w"):
        start = _EPOCH if length % _WEEK else _A_MONDAY
    origin = (start - _EPOCH).days * _DAY
    return (readings - origin) // length * length + origin
