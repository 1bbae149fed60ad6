"""Completes times from what stands beside them: a column of dates, or a zone in a column's name."""

import re
from datetime import datetime, timedelta

import polars as pl

from release_audit.core.clock import in_zone, wall_clock, zone_named, zone_of
from release_audit.core.columns import ABOUT, DATE, END, HEMISPHERE, Picked, words_of
from release_audit.core.errors import InputError
from release_audit.core.precision import bucket_seconds
from release_audit.ingest.positions import with_positions
from release_audit.ingest.rules import Rules
from release_audit.ingest.times import NO_DAY, mostly_clock, parse_times, sample_of

# Notes that a part leaves on its rows until the times of all parts are read together.
IN_UTC, HOURS_LATER = "<in utc>", "<hours later>"
_ON_START_DATE = "<on the start's date>"

_AS_VISIT = {"time": "datetime", "date": DATE} | {role: role for role in ("lat", "lng", "location_id", "name")}

_TIME_OF_DAY = re.compile(r".*(time|timestamp|zeit)|hours?|hr|hora|heure|clock|hhmm(ss)?|tod")
_DATE_ALONE = r"^(\d{8}|[^:T]{0,9}[^\d:T][^:T]*|.*[ T]0?0:00(:00(\.0+)?)?(Z|[-+][\d:]+)?)$"
_OTHER_ZONE = re.compile(r"(UTC|GMT) ?[-+]0?[1-9]|(?<![A-Z])([ECMP][SD]T|[CEW]ES?T|[BIJ]ST|AE[SD]T)(?![A-Z])")
_HAS_ZONE = r"^[\d.,]{9,}$|\d:\d\d.*(Z|UTC|GMT|[-+]\d\d)"


def completed(picked: Picked, rules: Rules) -> pl.DataFrame:
    """One table's rows, with signed positions, each time of day after its date, and the notes for `read_times`."""
    if "start_time" in picked.rows:
        return _of_both_ends(picked, rules)
    rows = with_positions(picked)
    if "datetime" not in rows:
        return rows
    rows, times, names = rows.drop(DATE) if DATE in rows else rows, rows["datetime"], [picked.columns["datetime"]]
    if times.dtype == pl.Duration and DATE not in picked.rows:
        raise InputError("The time column holds durations. Name the column of dates as date_col under [input].")
    if DATE in picked.rows and (clock := _times_of_day(times)) is not None:
        rows, names = rows.with_columns(_joined(picked.rows[DATE], clock, rules)), [*names, picked.columns[DATE]]
    else:
        _check_no_time_is_unread(picked, rules)
    if rules.datetime_timezone or zone_of(times):
        return rows
    if other := _OTHER_ZONE.search(" ".join(names).upper()):
        _check_zone(other[0], rows["datetime"], rules.timezone)
    elif picked.stored_as_utc or {"utc", "gmt"} & set(words_of(" ".join(names))):
        return rows.with_columns(pl.lit(True).alias(IN_UTC))
    return rows


def _of_both_ends(picked: Picked, rules: Rules) -> pl.DataFrame:
    """Each end of a trip is completed as a visit is. The start's columns get the bare roles."""
    of_ends = (f"{end}_{role}" for end in ("start", "end") for role in _AS_VISIT)
    rows = picked.rows.drop(pl.selectors.starts_with(HEMISPHERE, DATE), *of_ends, strict=False)
    for end, mark in (("start", ""), ("end", END)):
        roles = {role: role for role in picked.rows.columns if role.startswith((HEMISPHERE, DATE))}
        roles |= {DATE: "start_date"} if "start_date" in picked.rows else {}
        roles |= {_AS_VISIT[role]: own for role in _AS_VISIT if (own := f"{end}_{role}") in picked.rows}
        visits = pl.DataFrame({role: picked.rows[own] for role, own in roles.items()})
        columns = {role: picked.columns[own] for role, own in roles.items()}
        visits = completed(picked._replace(rows=visits, columns=columns), rules).drop(DATE, strict=False)
        if "location_id" in visits:
            visits = visits.rename(lambda role: ABOUT * (role in ("lat", "lng", "name")) + role)
        rows = rows.hstack(visits.rename({role: mark + role for role in visits.columns}))
    undated = "end_time" in picked.rows and "end_date" not in picked.rows
    if undated and _times_of_day(picked.rows["end_time"]) is not None:
        return rows.with_columns(pl.lit(True).alias(_ON_START_DATE))
    return rows


def read_times(rows: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """The rows with `datetime`, and any trip's end, as times in the policy's zone, and without the notes."""
    rows = _read_times(rows, rules)
    if END + "datetime" not in rows:
        return rows
    own = {END + role: role for role in ("datetime", IN_UTC, HOURS_LATER) if END + role in rows}
    start, end = rows["datetime"], _read_times(rows[list(own)].rename(own), rules)["datetime"]
    if (early := (end < start).fill_null(False)).any():
        # In the hour that a clock repeats, an end that seems too early is the second of the two.
        again = end + timedelta(hours=1)
        end = again.zip_with(early & (wall_clock(again) == wall_clock(end)), end)
        if _ON_START_DATE in rows:
            next_day = in_zone(wall_clock(end) + timedelta(days=1), rules.timezone)
            end = next_day.zip_with(((end < start) & rows[_ON_START_DATE]).fill_null(False), end)
    return rows.drop(*own, _ON_START_DATE, strict=False).with_columns(end.alias(END + "datetime"))


def _read_times(rows: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    def read_in(zone: str) -> pl.Series:
        times = parse_times(rows["datetime"], zone, rules.datetime_format)
        if HOURS_LATER in rows:
            later = in_zone(wall_clock(times) + (rows[HOURS_LATER] * 3_600_000_000).cast(pl.Duration("us")), zone)
            times = later.zip_with(rows[HOURS_LATER].is_not_null(), times)
        return times if zone == rules.timezone else times.dt.convert_time_zone(rules.timezone)

    if rules.ordinal and rows["datetime"].dtype.is_numeric():
        times = rows["datetime"]
    elif IN_UTC not in rows:
        times = read_in(rules.datetime_timezone or rules.timezone)
    elif rows[IN_UTC].has_nulls():
        times = read_in("UTC").zip_with(rows[IN_UTC].is_not_null(), read_in(rules.timezone))
    else:
        times = read_in("UTC")
    columns = {name: rows[name] for name in rows.columns if name not in (IN_UTC, HOURS_LATER)}
    return pl.DataFrame(columns | {"datetime": times})


def _times_of_day(times: pl.Series) -> pl.Series | None:
    """The values as text, if they are times of day or whole hours."""
    if times.dtype == pl.Datetime or times.dtype == pl.Date:
        return None
    if times.dtype == pl.Duration:  # since midnight
        rest = (times + datetime(1970, 1, 1)).dt.to_string(":%M:%S%.f")
        return times.dt.total_hours().cast(pl.String) + rest
    sample = _sample(times)
    if mostly_clock(sample):
        text = times.cast(pl.String).str.strip_chars()
        if (late := text.str.extract(r"^1900-01-01 (\d\d):")).count():  # a spreadsheet's 24:00 and on
            text = text.zip_with(late.is_null(), (late.cast(pl.Int8) + 24).cast(pl.String) + text.str.slice(13))
        return text.str.replace(NO_DAY, "")
    if len(sample) and sample.str.contains(r"^[0-2]?\d$").all():
        return times.cast(pl.String).str.strip_chars() + ":00"
    return None


def _joined(dates: pl.Series, clock: pl.Series, rules: Rules) -> list[pl.Series]:
    # A spreadsheet gives a date the time 00:00.
    day = dates.cast(pl.String).str.strip_chars().str.replace(r"[ T]00:00:00(\.0+)?$", "")
    if rules.datetime_format is None and _sample(day).str.len_bytes().max() == len("20260316"):
        day = day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
    # A timetable's day runs on past 24:00. Such a time is read as one at noon, which no clock change touches.
    hour = clock.str.extract(r"^(2[4-9]|3\d|4[0-7]):[\d:.]+$").cast(pl.Int64)
    if hour.is_null().all():
        return [(day + " " + clock).alias("datetime")]
    clock = ("12" + clock.str.slice(2)).zip_with(hour.is_not_null(), clock)
    return [(day + " " + clock).alias("datetime"), (hour - 12).alias(HOURS_LATER)]


def _check_no_time_is_unread(picked: Picked, rules: Rules) -> None:
    if rules.datetime_col and bucket_seconds(rules.time_precision) >= 86_400:
        return
    unread = [name for name in picked.names if name not in picked.columns.values()]
    likely = [name for name in unread if any(map(_TIME_OF_DAY.fullmatch, words_of(name)))]
    if likely and len(sample := _sample(picked.rows["datetime"])) and sample.str.contains(_DATE_ALONE).all():
        dates = picked.columns["datetime"]
        raise InputError(
            f"Column {dates!r} has dates alone, so every visit would be at midnight. If {likely[0]!r} has the times, "
            f'set datetime_col = "{likely[0]}" and date_col = "{dates}" under [input] in the policy. If not, set '
            f'datetime_col = "{dates}", and a time_precision of a day or more.'
        )


def _check_zone(named: str, times: pl.Series, timezone: str) -> None:
    known = {datetime(2025, month, 1, tzinfo=zone_named(timezone)).tzname() for month in (1, 7)}
    if named not in known and not _sample(times).str.contains(_HAS_ZONE).all():
        raise InputError(
            f"The time column's name gives a zone that may not be {timezone}. Set datetime_timezone under [input] in "
            'the policy to the zone of its times, such as "Europe/Paris".'
        )


def _sample(values: pl.Series) -> pl.Series:
    text = sample_of(values.drop_nulls()).cast(pl.String).str.strip_chars()
    return text.filter(text != "")
