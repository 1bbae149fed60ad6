"""From usable rows of any shape to visits, and the trips between them. `steps.py` describes a table of trips."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from release_audit.core.clock import microseconds
from release_audit.core.columns import END
from release_audit.core.errors import InputError
from release_audit.core.keys import as_bytes, keyed_words
from release_audit.core.sampling import evenly
from release_audit.core.values import as_amounts
from release_audit.engine.compiled import Words
from release_audit.engine.threads import SLICE, filled, in_slices, sort
from release_audit.ingest.attributes import or_unknown
from release_audit.ingest.stays import stays_in
from release_audit.ingest.steps import START, Travel, steps_in, within_gap
from release_audit.ingest.taps import TAP_IN, paired
from release_audit.places import POSITION, Locations
from release_audit.settings import Policy
from release_audit.settings.sensitive import DURATION

_MINUTE_US = 60_000_000


class Shaped(NamedTuple):
    visits: pl.DataFrame
    trips: pl.DataFrame | None  # None if they are only steps, which are found when a form needs them
    counts: dict[str, int]


def shaped(rows: pl.DataFrame, policy: Policy) -> Shaped:
    settings = policy.input
    if settings.kind != "trips" and (named := policy.measures.keys() - {DURATION}):
        raise InputError(f"The measure {min(named)!r} needs a table of trips. Other data has only a {DURATION}.")
    if settings.kind == "trips":
        visits, trips, counts = _of_trips(rows, policy)
    else:
        visits, trips = without_repeats(rows), None
        counts = {"duplicates": len(rows) - len(visits)}
    if settings.kind == "taps":
        trips, visits = paired(steps_in(visits), visits[TAP_IN]), visits.drop(TAP_IN)
    elif settings.kind == "gps":
        visits = _at_stays(visits, policy)
        trips, counts["stays"] = steps_in(visits).filter(pl.col(START) % 2 == 1), len(visits) // 2
    elif trips is None and settings.unit == "trip":
        trips = Travel(visits, None, settings).trips
    if trips is None:
        return Shaped(visits, None, counts)
    trips, every = within_gap(trips, visits, settings), len(trips)
    if settings.kind == "taps":
        counts["unpaired"] = len(visits) - 2 * len(trips)
    elif every > len(trips):
        counts["too_long"] = every - len(trips)
    return Shaped(visits, trips, counts)


def _of_trips(rows: pl.DataFrame, policy: Policy) -> Shaped:
    if DURATION in policy.measures and END + "datetime" not in rows:
        raise InputError(f"The measure {DURATION} needs the time of each trip's end. Set end_time_col under [input].")
    # Without a rider or a serial number, two rows with the same rounded times may well be two trips.
    sample = evenly(rows["datetime"], 1_000)
    alike = policy.input.unit == "trip" and "serial" not in rows and not (microseconds(sample) % _MINUTE_US).any()
    distinct = rows if alike else without_repeats(rows, ["person"] * (policy.input.unit == "trip"))
    roles = [role for role in ("person", "datetime", *POSITION, *policy.attributes) if role in rows]
    ends = distinct.select(pl.col(END + role if END + role in rows else role).alias(role) for role in roles)
    first = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
    trips = pl.DataFrame({START: first, END: first + len(first)}).with_columns(
        *(or_unknown(distinct[name]) for name in policy.attributes),
        *(_amounts(distinct[name]) for name in policy.measures if name != DURATION),
    )
    return Shaped(
        pl.concat([*_chunks(distinct.select(roles)), *_chunks(ends)]), trips, {"duplicates": len(rows) - len(first)}
    )


def _chunks(table: pl.DataFrame) -> list[pl.DataFrame]:
    """Cut where its columns are. Polars copies a whole table whose columns are cut in different places."""
    lengths = max((column.chunk_lengths() for column in table), key=len)
    return [table.slice(end - length, length) for end, length in zip(accumulate(lengths), lengths, strict=True)]


def _amounts(values: pl.Series) -> pl.Series:
    amounts = as_amounts(values.str.replace_all(r"\p{Sc}", "") if values.dtype == pl.String else values)
    if not (finite := amounts.is_finite().fill_null(False)).any():
        raise InputError(f"The measure {values.name!r} has no numbers.")
    return amounts.set(~finite, None)


def _at_stays(points: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """Two visits for each stay: the arrival, and then the departure."""
    if "lat" not in points:
        raise InputError('shape = "gps" needs positions. Remove [release] locations, or use zones.')
    stays = stays_in(points, policy.input.stay_m, policy.input.stay_minutes)
    if stays.is_empty():
        raise InputError("Nobody stays anywhere. Raise stay_m, or lower stay_minutes, under [input].")
    twice = stays["lat", "lng"][np.arange(2 * len(stays)) // 2]
    return points[stays["first", "last"].to_numpy().ravel()].with_columns(twice)


def without_repeats(rows: pl.DataFrame, ignored: Sequence[str] = ()) -> pl.DataFrame:
    """Compare in full only the few rows whose hashes repeat."""
    whole = pl.struct(pl.exclude(ignored))
    suspects = _repeated(len(rows), lambda some: rows[some].select(whole.hash()).to_series())
    again = suspects.filter(~rows[suspects].select(whole.is_first_distinct()).to_series())
    return rows.filter(pl.repeat(True, len(rows), eager=True).scatter(again, False)) if len(again) else rows


def _repeated(count: int, hashes_of: Callable[[slice], pl.Series]) -> pl.Series:
    """The rows whose hashes occur more than once."""
    ordered = filled(count, np.uint64, lambda rows: hashes_of(rows).to_numpy())
    sort(ordered)
    repeated = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]]).unique()
    if repeated.is_empty():
        return pl.Series(dtype=pl.UInt32)
    size = max(SLICE, 4 * len(repeated))
    return pl.concat(in_slices(count, lambda rows: hashes_of(rows).is_in(repeated.implode()), size)).arg_true()


def trip_ids(visits: pl.DataFrame, trips: pl.DataFrame, locations: Locations | None) -> pl.Series:
    """An id for each trip that follows from its times and places, so that a home knows it in a corrected extract."""
    if locations is not None:
        words = keyed_words(b"", as_bytes(locations.table["place"]), 1)[:, 0]

    def word_of(rows: slice) -> Words:
        some = visits[rows]
        where = (
            [some["lat"].to_numpy(), some["lng"].to_numpy()]
            if locations is None
            else [words[some["location"].to_numpy()]]
        )
        return _mixed([fact.view(np.uint64) for fact in (microseconds(some["datetime"]), *where)])

    visit, ends = filled(len(visits), np.uint64, word_of), [trips[end].to_numpy() for end in (START, END)]
    ids = pl.Series("uid", filled(len(trips), np.uint64, lambda rows: _mixed([visit.take(end[rows]) for end in ends])))
    twins = _repeated(len(ids), ids.__getitem__)
    later = ids.gather(twins).to_frame().select(pl.int_range(pl.len(), dtype=pl.UInt64).over("uid")).to_series()
    return ids.scatter(twins, ids.gather(twins) + later)


def _mixed(columns: Sequence[Words]) -> Words:
    """Polars' own hashes may change from one version to the next."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed ^= column
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed
