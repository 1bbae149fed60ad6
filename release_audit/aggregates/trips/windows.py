"""The windows of time that a row may have. They follow the clock and the calendar, so no edge marks anyone's trip."""

from collections.abc import Iterator
from datetime import timedelta
from math import log
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from release_audit.aggregates.settings import Aggregate
from release_audit.core.buckets import buckets_within
from release_audit.core.clock import in_zone, microseconds, wall_clock, zone_of
from release_audit.core.errors import PolicyError
from release_audit.core.precision import bucket_seconds, parse_precision, start_of_bucket
from release_audit.engine.codes import number
from release_audit.engine.compiled import Ids, Keys
from release_audit.engine.threads import SLICE

MOST_BUCKETS = 2_000_000

_LENGTHS = ("5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d", "1w", "1mo", "1y")
_DAY = 86_400


class Windows(NamedTuple):
    """One way to group the finest buckets. Times are in microseconds."""

    node: Ids  # of each of those
    start: Keys  # of each node
    until: Keys
    size: float  # the logarithm of how many buckets one holds


def windows_of(release: Aggregate, times: pl.Series, person: pl.Series, crowd: int) -> list[Windows]:
    """From the finest, which are the buckets themselves, to the whole period, or to whole typical days."""
    zone, precision = zone_of(times) or "UTC", release.time_precision
    if (days := release.days_in(zone)) is not None:
        midnights = days["stand_in"].unique().sort()
        spans = [in_zone(pl.Series([day, day + timedelta(1)]), zone) for day in midnights]
    else:
        spans = [
            in_zone(pl.Series(release.period), zone) if release.period else _busy_span(release, times, person, crowd)
        ]
    if (spans[0][1] - spans[0][0]).total_seconds() / bucket_seconds(precision) > MOST_BUCKETS:
        raise PolicyError(
            f"The period has more than {MOST_BUCKETS:,} buckets. Set start and days, or a longer time_precision."
        )
    edges = [
        np.append(microseconds(buckets_within(span, precision, release.start)).clip(first), end)
        for span in spans
        for first, end in [microseconds(span)]
    ]
    start, until = np.concatenate([each[:-1] for each in edges]), np.concatenate([each[1:] for each in edges])
    span = np.repeat(np.arange(len(edges)), [len(each) - 1 for each in edges])
    starts, found = pl.Series(start).cast(pl.Datetime("us", zone)), list[Windows]()
    wider = (number(microseconds(start_of_bucket(starts, length))).codes for length in _lengths(precision))
    for group in map(np.asarray, (np.arange(len(start)), *wider, span)):
        node, _, firsts = number(span, group)
        if not found or len(firsts) < len(found[-1].start):
            lasts = np.append(firsts[1:], len(start)).astype(np.int64) - 1
            found.append(Windows(node, start[firsts], until[lasts], log(len(start) / len(firsts))))
    return found


def bucket_of(release: Aggregate, times: pl.Series, buckets: Windows) -> pl.Series:
    """The number of each time's bucket, or null."""
    moments = microseconds(release.pooled(times))
    bucket = (pl.Series(buckets.start).search_sorted(pl.Series(moments), "right").clip(1) - 1).alias("bucket")
    return bucket.set(pl.Series((moments < buckets.start[0]) | (moments >= buckets.until[bucket.to_numpy()])), None)


def _lengths(precision: str) -> Iterator[str]:
    own = bucket_seconds(precision)
    for length in _LENGTHS:
        whole = bucket_seconds(length) % own == 0 or (length, parse_precision(precision)[-2:]) == ("1y", "mo")
        if whole and (length != "6h" or bucket_seconds("4h") % own):
            yield length


def _busy_span(release: Aggregate, times: pl.Series, person: pl.Series, crowd: int) -> pl.Series:
    """Whole days or buckets, from the one by which a crowd has travelled until the last that a crowd is yet to."""
    people, edges = cast(int, person.max()) + 1, []
    for sign in (1, -1):
        firsts = np.full(people, never := 2**62)
        for some in pl.DataFrame([person, times]).iter_slices(SLICE):
            np.minimum.at(firsts, some[person.name].to_numpy(), sign * microseconds(some[times.name]))
        nth = min(crowd, int((firsts < never).sum())) - 1
        firsts.partition(nth)
        edges.append(sign * int(firsts[nth]))
    grain = release.time_precision if bucket_seconds(release.time_precision) > _DAY else "1d"
    clock = wall_clock(start_of_bucket(pl.Series(sorted(edges)).cast(times.dtype), grain))
    return in_zone(pl.concat([clock[:1], clock[1:].dt.offset_by(parse_precision(grain))]), zone_of(times) or "UTC")
