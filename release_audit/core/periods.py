"""The time that a release covers: its published buckets, as far as its extract has visits in them.

Two releases can be intersected where the same visits may lie behind both. So a bucket that is not published does not
count, and neither does the part of a long bucket, such as a month, that lies outside the extract's days.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime

import polars as pl

from release_audit.core.clock import in_zone, wall_clock, zone_of
from release_audit.core.precision import parse_precision

Span = tuple[datetime, datetime]  # in UTC, with its start and without its end

# Every zone's hours start on a quarter of an hour, and the ledger holds no visit's exact time.
_GRAIN = "15m"


def visited(times: pl.Series) -> list[Span]:
    """From the first visit to the last, in each run of consecutive local days."""
    utc = pl.first().dt.convert_time_zone("UTC")
    quarter = utc.dt.truncate(_GRAIN)
    quarters = (
        times.to_frame().lazy().group_by(quarter=quarter).agg(exact=(quarter == utc).all()).collect(engine="streaming")
    )
    starts = quarters["quarter"].sort().dt.convert_time_zone(zone_of(times) or "UTC")
    clock = wall_clock(starts)
    # An export that gives only dates, or only hours, stands for the whole of them.
    rounded = ("1d", "1h") if quarters["exact"].all() else ()
    length = next((each for each in rounded if clock.dt.truncate(each).equals(clock)), _GRAIN)
    return _joined(starts, _ends(starts, length), clock.dt.date().to_physical().diff() > 1)


def shown(buckets: pl.Series, time_precision: str) -> list[Span]:
    """The time in the buckets that start at these times."""
    starts = buckets.unique().sort()
    ends = _ends(starts, parse_precision(time_precision))
    starts = starts.dt.convert_time_zone("UTC").dt.truncate(_GRAIN)
    ends = ends.dt.offset_by("-1us").dt.truncate(_GRAIN).dt.offset_by(_GRAIN)
    return _joined(starts, ends, starts > ends.cum_max().shift())


def common(ours: Sequence[Span], theirs: Sequence[Span]) -> list[Span]:
    """The time in both. Each is in order, and does not overlap itself."""
    both, i, j = [], 0, 0
    while i < len(ours) and j < len(theirs):
        start, end = max(ours[i][0], theirs[j][0]), min(ours[i][1], theirs[j][1])
        if start < end:
            both.append((start, end))
        i, j = (i + 1, j) if ours[i][1] == end else (i, j + 1)
    return both


def as_text(spans: Iterable[Span]) -> list[list[str]]:
    return [[start.isoformat(), end.isoformat()] for start, end in spans]


def from_text(spans: Iterable[Sequence[str]]) -> list[Span]:
    return [(datetime.fromisoformat(start), datetime.fromisoformat(end)) for start, end in spans]


def _ends(starts: pl.Series, length: str) -> pl.Series:
    """In UTC. Days end by the clock; hours by the clock or by the time that passes, whichever is later."""
    clock = wall_clock(starts)
    later = clock.dt.offset_by(length)
    passed = starts.dt.convert_time_zone("UTC") + (later - clock)
    read = in_zone(later, zone_of(starts) or "UTC").dt.convert_time_zone("UTC")
    return read.zip_with(read > passed, passed) if length[-1] in "smh" else read


def _joined(starts: pl.Series, ends: pl.Series, after_gap: pl.Series) -> list[Span]:
    edges = pl.col("start", "end").dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.cast_time_unit("us")
    spans = pl.DataFrame({"start": starts, "end": ends, "run": after_gap.fill_null(True).cum_sum()}).with_columns(
        edges.clip(datetime.min, datetime.max)  # The first and last days of the calendar stand for "no date".
    )
    return spans.group_by("run", maintain_order=True).agg(pl.min("start"), pl.max("end")).drop("run").rows()
