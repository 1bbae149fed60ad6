"""Builds a table of trips: chooses the size of rows and the trips to count, lays the rows out, and fills them in."""

from collections.abc import Callable
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from release_audit.aggregates.membership.exposure import Series
from release_audit.aggregates.presence import Tally
from release_audit.aggregates.released import as_released
from release_audit.aggregates.settings import LAYOUT_GAIN, TripSettings
from release_audit.aggregates.trimming import aim, trim
from release_audit.aggregates.trips.layout import NO_ROW, lay_out, people_in
from release_audit.aggregates.trips.space import Space
from release_audit.engine.arrays import counts, gather, group, offsets, where
from release_audit.engine.compiled import Floats, Ids, Mask
from release_audit.settings import Policy
from release_audit.settings.sensitive import DURATION

_FEWEST_ROWS = 4  # that the people must be able to fill
# Keeping 1% more of the trips is worth rows that are so many percent larger. Tuned on a week of taxi fares.
_WORTH_OF_KEEPING = 2.5
# Leverage is exact and quick on few rows. On many it is only bounded, closely enough if they are large.
_FEW_ROWS, _LARGE, _ROOM_IF_BOUNDED = 5_000, 200, 0.45


class Counting(NamedTuple):
    table: pl.DataFrame
    counted: Mask  # of each trip
    least: int  # the people that a row was laid out to have
    offered: int  # trips, after sensitive places and the cap


def count(
    space: Space,
    policy: Policy[TripSettings],
    allowed: Mask,
    series: Series,
    rng: np.random.Generator,
    progress: Callable[[float], Any] = lambda _share: None,
) -> Counting:
    """`allowed` are the trips that may be counted, and `rng` secretly picks among those of a frequent rider."""
    assert series.limits
    release, defence = policy.release, policy.release.defence(policy.gate.crowd)
    most = aim(series.limits, release.series and space.day is None) / LAYOUT_GAIN
    least = release.min_count or max(defence.min_count, ceil(1 / most))
    if unlimited := min(series.limits.group, series.limits.person) == 1:
        least = defence.min_count
    if capped := space.day is None and not unlimited:
        # What earlier releases show of someone leaves less for this one, unless they broke the limits alone.
        before = series.before.estimate if series.releases and series.limits.accept(series.before.estimate) else 0
        room = np.minimum(most, (aim(series.limits, False) - before) / LAYOUT_GAIN) * np.ones(series.people)
        made = counts(space.person[allowed], series.people)
        least = release.min_count or max(_best_size(made, room, least), min(int(made.sum()) // _FEW_ROWS, _LARGE))
        series.hurried = True
        room *= _ROOM_IF_BOUNDED if made.sum() > _FEW_ROWS * _LARGE else 1
        allowed = _at_most(space.person, allowed, _caps(room, least), rng)
    rows, row = lay_out(space, allowed, least)
    counted = row != NO_ROW
    if capped and counted.any():
        inside, tally = counted.copy(), Tally(row[counted], space.person[counted])
        counted[inside] = kept = trim(
            tally, np.ones(len(tally.cell), np.bool_), defence, series, release.series, progress
        )
        standing = people_in(tally.cell[kept], tally.person[kept], len(rows)) >= defence.min_count
        counted[inside] &= standing[tally.cell]
        rows, row[inside] = rows.filter(standing), gather(offsets(standing), tally.cell)
    return Counting(filled_in(rows, space, row, counted, policy), counted, least, int(allowed.sum()))


def filled_in(rows: pl.DataFrame, space: Space, row: Ids, counted: Mask, policy: Policy[TripSettings]) -> pl.DataFrame:
    """Some rows with their figures. A median needs as many people with a value as a row does."""
    row, person, least = row[counted], space.person[counted], policy.release.defence(policy.gate.crowd).min_count
    table = rows.with_columns(trips=counts(row, len(rows)).astype(np.int64))
    for name, how in policy.measures.items():
        values = pl.DataFrame(
            {"row": row, "person": person, "value": space.measures[name].filter(counted)}
        ).drop_nulls()
        rounded = ((pl.median("value") / how.round_to).round() * how.round_to).round(6)
        medians = values.group_by("row").agg(pl.when(pl.n_unique("person") >= least).then(rounded).alias("value"))
        column = pl.repeat(None, len(rows), dtype=pl.Float64, eager=True).scatter(*medians.sort("row"))
        table = table.with_columns(column.alias(median_column(name)))
    return as_released(table, policy)


def median_column(measure: str) -> str:
    return f"median_{measure}" + "_minutes" * (measure == DURATION)


def _caps(room: Floats, least: int) -> Ids:
    """A trip in a row of n gives its rider a leverage of about 1/n, if their others are in other rows."""
    return np.asarray((room * least + 1e-9).clip(0, 2**31), np.uint32)


def _best_size(made: Any, room: Floats, smallest: int) -> int:
    """Larger rows are coarser, but let more of each rider's trips be counted."""
    some = slice(None, None, len(made) // 200_000 + 1)
    largest = max(smallest, int((made > 0).sum()) // _FEWEST_ROWS)
    sizes = np.unique(np.geomspace(smallest, largest, 200).round().astype(int))
    made, room = made[some].copy(), room[some].copy()
    kept = np.array([np.minimum(made, _caps(room, size)).sum() for size in sizes], float)
    return int(sizes[np.argmax(kept**_WORTH_OF_KEEPING / sizes)])


def _at_most(person: Ids, allowed: Mask, caps: Ids, rng: np.random.Generator) -> Mask:
    """So many of each person's trips, picked at random."""
    over = counts(person[allowed], len(caps)) > caps
    trips = rng.permutation(where(allowed & over[person]))
    start, trips = group(gather(person, trips), trips, len(caps))
    own, kept = gather(person, trips), allowed.copy()
    kept[trips] = np.arange(len(trips)) - start[own] < caps[own]
    return kept
