"""Lays out the rows. Level by level, from the smallest, each group of the trips still left that is a crowd gets one.

So the table says nothing but which groups were crowds, and a trip is in the first row that could hold it.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from release_audit.aggregates.presence import SAME_DAY
from release_audit.aggregates.trips.space import Level, Space
from release_audit.engine.arrays import counts, gather, group, offsets, ranges, tally_groups
from release_audit.engine.codes import number
from release_audit.engine.compiled import Ids, Keys, Mask, kernel, prefetch, signed

NO_ROW = np.uint32(2**32 - 1)

_MOST_UNEVEN = 3  # rungs between a row's two ends


class Layout(NamedTuple):
    rows: pl.DataFrame  # `origin`, `destination`, `datetime`, `until` and any categories
    row: Ids  # of each trip, or NO_ROW


class _Routes(NamedTuple):
    start: Ids  # of each one's trips
    trips: Ids
    bucket: Ids  # of each of those


def lay_out(space: Space, offered: Mask, least: int) -> Layout:
    """Rows of at `least` so many people, from the `offered` trips."""
    row, tables, done = np.full(len(space), NO_ROW), [_rows(space, Level(0, 0, 0, 0), np.zeros(0, np.uint32))], 0
    free, left, busy = offered.copy(), space.timely(), dict[tuple[int, int, int], _Routes]()
    levels = _levels(space)
    last = {level[:3]: turn for turn, level in enumerate(levels)}
    for turn, level in enumerate(levels):
        busy = {route: routes for route, routes in busy.items() if last[route] >= turn}
        # A route that is no crowd over the whole period is none in any window.
        if level[:3] not in busy:
            if len(left := left[free[left]]) < least:
                break
            busy[level[:3]] = _busy_routes(space, level, left, least)
        if len((routes := busy[level[:3]]).trips) < least:
            continue
        # Each group is some trips of one route in one window.
        edges, grouped, busy[level[:3]] = _groups(routes, free, space.windows[level.time].node, least)
        if len(crowds := np.flatnonzero(_are_crowds(space, edges, grouped, least))):
            found = _rows(space, level, grouped[edges[crowds]]).with_row_index("group").sort(pl.exclude("group"))
            crowds = crowds[found["group"].to_numpy()]
            sizes = np.diff(edges)[crowds]
            taken = gather(grouped, ranges(edges[crowds], sizes))
            row[taken], free[taken] = ranges(done + np.arange(len(crowds)), sizes, 0), False
            done += len(crowds)
            tables.append(found.drop("group"))
    return Layout(pl.concat(tables, rechunk=True), row)


def people_in(row: Ids, person: Ids, rows: int) -> Keys:
    """The distinct people in each row."""
    return tally_groups(*group(row, person, max(rows, int(row.max(initial=0)) + bool(len(row)))))[0]


def _levels(space: Space) -> list[Level]:
    """By their volume. Of two alike, the one with the finer origin comes first."""
    rungs = range(len(space.places.rungs))
    every = map(Level._make, product(rungs, rungs, range(len(space.kinds)), range(len(space.windows))))
    even = (level for level in every if abs(level.origin - level.destination) <= _MOST_UNEVEN)
    return sorted(even, key=lambda level: round(space.size(level), 6))


def _busy_routes(space: Space, level: Level, trips: Ids, least: int) -> _Routes:
    """Those with enough of these trips."""
    route = number(trips, by=partial(space.route_of, level)).codes
    sizes = counts(route)
    # The quiet ones go into one group at the end, which is cut off.
    count = int((enough := sizes >= least).sum())
    start, trips = group(
        gather(np.where(enough, offsets(enough)[:-1], np.uint32(count)), route, route), trips, count + 1
    )
    return _Routes(start[:-1], trips[: start[-2]].copy(), gather(space.bucket, trips[: start[-2]]))


@kernel
def _groups(routes: _Routes, free: Mask, window: Ids, least: int) -> tuple[Ids, Ids, _Routes]:
    """Where each group of enough `free` trips in one window starts, and its trips. The routes lose the rest."""
    (start, trips, bucket), new_start = routes, np.zeros(len(routes.start), np.uint32)
    edges, grouped = np.zeros(len(trips) // least + 2, np.uint32), np.empty(len(trips), np.uint32)
    sizes, at = np.zeros(len(window), np.int64), np.full(len(window), -1)
    busy = groups = 0
    for route in range(len(start) - 1):
        first = last = signed(new_start[busy])
        for i in range(start[route], start[route + 1]):
            prefetch(free, trips[min(i + 24, len(trips) - 1)])
            trips[last], bucket[last] = trips[i], bucket[i]
            last += free[trips[i]]
        if last - first < least:
            continue
        busy, own, most = busy + 1, bucket[first:last], 0
        new_start[busy] = last
        for each in own:
            sizes[window[each]] += 1
            most = max(most, sizes[window[each]])
        for i in range(first, last if most >= least else first):
            when = window[bucket[i]]
            if sizes[when] >= least:
                if at[when] < 0:
                    at[when], edges[groups + 1] = edges[groups], edges[groups] + sizes[when]
                    groups += 1
                grouped[at[when]] = trips[i]
                at[when] += 1
        for each in own:
            sizes[window[each]], at[window[each]] = 0, -1
    left = _Routes(new_start[: busy + 1], trips[: new_start[busy]], bucket[: new_start[busy]])
    return edges[: groups + 1], grouped[: edges[groups]], left


def _are_crowds(space: Space, edges: Ids, trips: Ids, least: int) -> Mask:
    if space.day is None:
        return tally_groups(edges, gather(space.person, trips))[0] >= least
    return tally_groups(edges, gather(space.day, trips))[1] >= min(SAME_DAY, least)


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
