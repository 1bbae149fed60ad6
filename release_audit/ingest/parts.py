"""Joins the parts of an extract, which may differ in their types and in how they write dates."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from release_audit.core.clock import zone_of
from release_audit.core.columns import END
from release_audit.core.errors import InputError
from release_audit.core.values import as_text
from release_audit.ingest.people import id_text
from release_audit.ingest.times import ASK_FORMAT, DAY_AND_MONTH, Written, sample_of, shown_order, written_dates
from release_audit.places import has_rectangles
from release_audit.settings import Input

_GAP_DAYS = 14


class Part(NamedTuple):
    label: str
    rows: pl.DataFrame


@contextmanager
def naming(number: int, path: str) -> Iterator[str]:
    """What to call a part, which errors about it then do. Whatever in its path may be a person's id is left out."""
    shown = re.sub(r"(?<==)[^/]*|[^/]*@[^/]*|[^\W_]*\d{3}[^\W_]*", "*", path)
    label = f"part {number} ({shown})" if path else f"part {number}"
    try:
        yield label
    except InputError as error:
        if not path:
            raise
        raise InputError(
            f"In {label}: {error}\nIf that file is no part of the extract, move it out, or start its name with _."
        ) from None


def joined(parts: Sequence[Part], settings: Input) -> pl.DataFrame:
    if len({has_rectangles(part.rows) for part in parts}) > 1:
        raise InputError("Some parts of the extract have positions, and others have rectangles.")
    if len({END + "datetime" in part.rows for part in parts}) > 1:
        raise InputError("Some parts of the extract have the time of each trip's end, and others do not.")
    if len(parts) > 1 and settings.datetime_format is None:
        _check_day_and_month(parts)
    tables = [part.rows.with_columns(part=pl.lit(number, pl.UInt32)) for number, part in enumerate(parts, start=1)]
    tables = [table for table in tables if len(table)]
    for role in {role for table in tables for role in table.columns}:
        for convert in (_in_one_unit, _written):
            if len({table[role].dtype for table in tables if role in table}) > 1:
                tables = [table.with_columns(convert(table[role])) if role in table else table for table in tables]
    return pl.concat(tables, how="diagonal")


def _in_one_unit(values: pl.Series) -> pl.Series:
    return values.cast(pl.Datetime("us", zone_of(values) and "UTC")) if values.dtype == pl.Datetime else values


def _written(values: pl.Series) -> pl.Series:
    """As text that is the same whichever type a part gave the value: 7.0 is 7."""
    return id_text(values) if values.name == "uid" and values.dtype.is_float() else as_text(values)


def _check_day_and_month(parts: Sequence[Part]) -> None:
    """A part with no day above 12 takes its order from the others. Refuse that where it looks wrong."""
    times = {part.label: part.rows["datetime"] for part in parts if part.rows["datetime"].dtype == pl.String}
    times = {name: text for name, text in times.items() if sample_of(text).str.contains(DAY_AND_MONTH).any()}
    written = {name: written_dates(text) for name, text in times.items()}
    day_first, month_first = ([name for name in written if shown_order(written[name])[way]] for way in (0, 1))
    if day_first and month_first:
        raise InputError(
            f"The time column mixes day/month, in {day_first[0]}, with month/day, in {month_first[0]}. "
            "Write all dates in one way."
        )
    if not (settled := day_first or month_first):
        return
    days = {name: _days(dates, bool(day_first)) for name, dates in written.items()}
    every = set[int]().union(*days.values())
    for edge in (min(every, default=0), max(every, default=0)):
        doubtful = {name: written[name] for name in days if edge in days[name]}
        if not doubtful or not doubtful.keys().isdisjoint(settled):
            continue
        other = set[int]().union(
            *(_days(written[name], not day_first) if name in doubtful else days[name] for name in days)
        )
        if _in_gaps(other) <= _in_gaps(every) - _GAP_DAYS:
            raise InputError(
                f"The dates of {next(iter(doubtful))} could be day/month or month/day. In the order of {settled[0]}, "
                "they leave a gap of weeks that the other order would not. Write all dates in one way. If they "
                f"are, say which: {ASK_FORMAT}"
            )


def _days(dates: Written, day_first: bool) -> set[int]:
    days = set()
    for a, b, year in dates:
        with suppress(ValueError):
            days.add(date(year + 2000 * (year < 100), *((b, a) if day_first else (a, b))).toordinal())
    return days


def _in_gaps(days: Iterable[int]) -> int:
    """How many days lie in the long gaps between some."""
    return sum(gap for earlier, later in pairwise(sorted(days)) if (gap := later - earlier) >= _GAP_DAYS)
