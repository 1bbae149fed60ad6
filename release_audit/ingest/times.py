"""Reads times, however they are written. A time that cannot be read becomes null; nothing is guessed."""

from itertools import product

import polars as pl

from release_audit.core.clock import YEAR_US, YEARS, in_zone, zone_of
from release_audit.core.errors import InputError
from release_audit.core.sampling import evenly
from release_audit.core.values import as_text

_SAMPLE = 200
_EPOCH_SECONDS = (631_152_000, 4_102_444_800)  # 1990 to 2100, so that a number's size shows its unit
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?$"
DAY_AND_MONTH = r"^\s*(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d\d)"
NO_DAY = r"^1899-12-3[01] "
ASK_FORMAT = 'Set datetime_format under [input] in the policy, such as "%d/%m/%Y %H:%M".'

_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%B %d, %Y", "%B %d %Y"]
_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"]
_ZONES = ["", "%#z", " UTC", " GMT"]
_WHOLE = ["%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S %z", "%Y%m%dT%H%M%S%#z"]

Written = set[tuple[int, int, int]]  # dates as their three numbers, in the order of the text


def parse_times(values: pl.Series, timezone: str, datetime_format: str | None = None) -> pl.Series:
    """The values as times in the zone. Those without an offset are taken to be local to it."""
    if values.dtype in (pl.Datetime, pl.Date):
        return _localise(values, timezone)
    text = (as_text(values) if values.dtype == pl.Binary else values.cast(pl.String)).str.strip_chars()
    if datetime_format is not None:
        return _read(text, datetime_format, timezone)
    sample = sample_of(text.drop_nulls())
    if mostly_clock(sample):
        raise InputError("The time column has times with no date. Name the column of dates as date_col under [input].")
    if 2 * sample.str.contains(_COMPACT).sum() > len(sample) * 1.9:
        return _read(text.str.pad_end(14, "0"), "%Y%m%d%H%M%S", timezone)
    if 2 * sample.str.contains(r"^\d+([.,]\d+)?$").sum() > len(sample):
        times = _from_epoch(text, timezone)
        if times.null_count() == len(times):
            raise InputError(
                "The time column holds numbers that are no Unix times from 1990 on. "
                "If a spreadsheet turned dates into numbers, format them as dates and save again."
            )
        return times
    return _read_any(text, timezone)


def mostly_clock(sample: pl.Series) -> bool:
    text = sample.str.strip_chars().str.replace(NO_DAY, "")
    return 2 * int(text.str.contains(r"^\d{1,2}:\d\d(:\d\d(\.\d+)?)?\s*([AaPp][Mm])?$").sum()) > len(sample)


def sample_of(text: pl.Series) -> pl.Series:
    return evenly(text, _SAMPLE)


def _localise(times: pl.Series, timezone: str) -> pl.Series:
    """In the repeated hour of a clock change, take the first; in the skipped hour, the offset before it."""
    zone = zone_of(times)
    times = times.cast(pl.Datetime("us", zone))
    # "%Y" also reads a two-digit year, as one in the first century.
    values, (first, last) = times.to_physical(), ((year - 1970) * YEAR_US for year in YEARS)
    if (unbelievable := ~values.is_between(first, last)).any():
        times = times.set(unbelievable.fill_null(False), None)
    return times.dt.convert_time_zone(timezone) if zone else in_zone(times, timezone)


def _read(text: pl.Series, form: str, timezone: str) -> pl.Series:
    try:
        parsed = pl.first().str.to_datetime(form, time_unit="us", strict=False, cache=False)
        times = text.to_frame().lazy().select(parsed).collect().to_series()  # on every core
    except pl.exceptions.PolarsError:
        raise InputError(f"{form!r} is not a usable time format. {ASK_FORMAT}") from None
    if form.endswith((" UTC", " GMT", "Z")) or "%s" in form:
        times = times.dt.replace_time_zone("UTC")
    return _localise(times, timezone)


def _from_epoch(text: pl.Series, timezone: str) -> pl.Series:
    number = pl.first().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    since_1970 = pl.coalesce(
        pl.when((number / unit).is_between(*_EPOCH_SECONDS)).then(number * (1e6 / unit)) for unit in (1, 1e3, 1e6, 1e9)
    )
    times = text.to_frame().lazy().select(since_1970.round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")))
    return times.collect().to_series().dt.convert_time_zone(timezone)


def _read_any(text: pl.Series, timezone: str) -> pl.Series:
    """Try the usual formats on a sample, read what the best one fits, and repeat on what is left."""
    times = pl.repeat(None, len(text), dtype=pl.Datetime("us", timezone), eager=True)
    dates, order_known = list(_DATES), False
    while len(sample := sample_of(left := text.filter(times.is_null() & (text != "")))):
        if not order_known and sample.str.contains(DAY_AND_MONTH).any():
            dates, order_known = _day_month_forms(left) + dates, True
        forms = [f"{d}{gap}{clock}{zone}" for d, gap, clock, zone in product(dates, (" ", "T", ", "), _CLOCKS, _ZONES)]
        forms += dates + _WHOLE
        years = [pl.first().str.to_datetime(form, strict=False).dt.year().alias(form) for form in forms]
        fits = sample.to_frame().select(year.is_between(*YEARS).sum() for year in years).row(0)
        if not max(fits):
            break
        times = times.zip_with(times.is_not_null(), _read(text, forms[fits.index(max(fits))], timezone))
    return times


def written_dates(text: pl.Series) -> Written:
    numbers = text.str.head(13).unique().str.extract_groups(DAY_AND_MONTH).struct.unnest()
    return set(numbers.cast(pl.Int32, strict=False).drop_nulls().rows())


def shown_order(dates: Written) -> tuple[bool, bool]:
    """Whether some date must be day/month, and whether some must be month/day."""
    return any(b <= 12 < a <= 31 for a, b, _ in dates), any(a <= 12 < b <= 31 for a, b, _ in dates)


def _day_month_forms(text: pl.Series) -> list[str]:
    """Formats for dates such as 13/01/2019, in the order of day and month that the whole column shows."""
    day_first, month_first = shown_order(written_dates(text))
    if day_first == month_first:
        problem = "mixes day/month with month/day" if day_first else "could be day/month or month/day"
        raise InputError(f"The time column {problem}. {ASK_FORMAT}")
    order = ("%d", "%m") if day_first else ("%m", "%d")
    return [gap.join((*order, year)) for gap in ("/", ".", "-", ". ") for year in ("%Y", "%y")]
