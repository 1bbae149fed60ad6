"""Lays out the rows. Level by level, from the smallest, each group of the trips still left that is a crowd gets one.

So the table says nothing but which groups were crowds, and a trip is in the first row that could hold it.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from release_audit.aggregates.presence import SAME_DAY, most_on_one_day
from release_audit.aggregates.trips.space import Level, Space
from release_audit.engine.arrays import gather, number, offsets, pair
from release_audit.engine.compiled import Ids, Keys, Mask

NO_ROW = np.uint32(2**32 - 1)

_MOST_UNEVEN = 3  # rungs between a row's two ends


class Layout(NamedTuple):
    rows: pl.DataFrame  # `origin`, `destination`, `datetime`, `until` and any categories
    row: Ids  # of each trip, or NO_ROW


def lay_out(space: Space, offered: Mask, least: int) -> Layout:
    """Rows of at `least` so many people, from the `offered` trips."""
    row, tables, done = np.full(len(space), NO_ROW), [_rows(space, Level(0, 0, 0, 0), np.zeros(0, np.uint32))], 0
    free, left, busy = offered.copy(), space.timely(), dict[tuple[int, ...], tuple[Ids, Ids]]()
    for level in _levels(space):
        # A route that is no crowd over the whole period is none in any window.
        if level[:3] not in busy:
            if len(left := left[free[left]]) < least:
                break
            route = number(space.route_of(level, left)).codes
            enough = (np.bincount(route) >= least)[route]
            busy[level[:3]] = left[enough], route[enough]
        trips, route = busy[level[:3]]
        still = free[trips]
        trips, route = busy[level[:3]] = trips[still], route[still]
        if len(trips) < least:
            continue
        group, _, firsts = number(pair(route, space.window_of(level, trips)))
        if len(crowds := np.flatnonzero(_are_crowds(space, trips, group, least))):
            found = _rows(space, level, trips[firsts[crowds]]).with_row_index("group").sort(pl.exclude("group"))
            numbers = np.full(len(firsts), NO_ROW)
            numbers[crowds[found["group"].to_numpy()]] = done + np.arange(len(crowds))
            taken = (numbers := gather(numbers, group)) != NO_ROW
            row[trips[taken]], free[trips[taken]], done = numbers[taken], False, done + len(crowds)
            tables.append(found.drop("group"))
    return Layout(pl.concat(tables, rechunk=True), row)


def people_in(row: Ids, person: Ids, rows: int) -> Keys:
    """The distinct people in each row."""
    return np.bincount(number(pair(row, person)).distinct >> 32 if len(row) else row, minlength=rows)


def _levels(space: Space) -> list[Level]:
    """By their volume. Of two alike, the one with the finer origin comes first."""
    rungs = range(len(space.places.rungs))
    every = map(Level._make, product(rungs, rungs, range(len(space.kinds)), range(len(space.windows))))
    even = (level for level in every if abs(level.origin - level.destination) <= _MOST_UNEVEN)
    return sorted(even, key=lambda level: round(space.size(level), 6))


def _are_crowds(space: Space, trips: Ids, group: Ids, least: int) -> Mask:
    large = np.bincount(group) >= least
    inside = large[group]
    group, trips = gather(offsets(large), group[inside]), trips[inside]
    if space.day is None:
        large[large] = people_in(group, gather(space.person, trips), 0) >= least
    else:
        large[large] = most_on_one_day(group, gather(space.day, trips), int(large.sum())) >= min(SAME_DAY, least)
    return large


def _rows(space: Space, level: Level, trips: Ids) -> pl.DataFrame:
    """The row of each of some trips."""
    origins, destinations = space.places.rungs[level.origin], space.places.rungs[level.destination]
    windows, window, kinds = space.windows[level.time], space.window_of(level, trips), space.kinds[level.kind]
    columns = {
        "origin": origins.labels.gather(origins.node[space.origin[trips]]),
        "destination": destinations.labels.gather(destinations.node[space.destination[trips]]),
        "datetime": pl.Series(windows.start[window]).cast(pl.Datetime("us", space.zone)),
        "until": pl.Series(windows.until[window]).cast(pl.Datetime("us", space.zone)),
    }
    return pl.DataFrame(columns | {each.name: each.gather(kinds.node[space.kind[trips]]) for each in kinds.labels})
