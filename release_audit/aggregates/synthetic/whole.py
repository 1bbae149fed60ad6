"""Turns a model into whole trips. Evenly spread numbers take the place of random ones, and so add less error."""

import numpy as np

from release_audit.aggregates.synthetic.areas import Areas
from release_audit.aggregates.synthetic.journeys import Network
from release_audit.aggregates.synthetic.routes import Routes
from release_audit.aggregates.synthetic.timing import Timing
from release_audit.engine.arrays import gather, group, ranges
from release_audit.engine.compiled import Floats, Ids, Keys, kernel
from release_audit.places.geography import GOLDEN


def whole_trips(network: Network, ends: Floats, routes: Routes, timing: Timing) -> Keys:
    """Rows of origin, destination, bucket and trips, in that order."""
    area = routes.areas.of[routes.spots.first]
    # With neighbours together, what rounding takes from one goes to another nearby.
    spots = np.lexsort([area, *(rung.node[routes.areas.first][area] for rung in network.ladder.rungs)]).astype(
        np.uint32
    )
    edges = np.flatnonzero(np.diff(area[spots].astype(int), prepend=-1, append=-1)).astype(np.uint32)
    areas, flows = area[spots[edges[:-1]]], routes.flows[spots][:, spots]
    counts = np.diff(np.rint(routes.pairs.mean[areas][:, areas].cumsum()), prepend=0).astype(np.uint32)
    first, second = np.divmod(ranges(np.arange(len(counts)), counts, 0), np.uint32(len(areas)))
    origin = _pick(first, edges, np.ascontiguousarray(np.add.reduceat(flows, edges[:-1], axis=1).T), second)
    destination = _pick_in_turn(second, edges, np.ascontiguousarray(flows), origin)
    bucket = _times(network, timing, timing.trips(routes.pairs.mean, 0), areas, first, second)
    origin, destination = (
        _places(gather(spots, spot), routes.spots, draw) for spot, draw in zip((origin, destination), ends, strict=True)
    )
    shape = len(ends[0]), len(ends[0]), len(network.domain.times)
    keys, trips = np.unique((origin * np.int64(shape[1]) + destination) * shape[2] + bucket, return_counts=True)
    return np.column_stack([*np.unravel_index(keys, shape), trips])


def _times(network: Network, timing: Timing, due: Floats, areas: Ids, first: Ids, second: Ids) -> Ids:
    """Each trip's time by its two areas, and then moved a little, so that each origin has its `due` in each bucket."""
    buckets = np.lexsort([network.domain.weekend, network.domain.time_of_day]).astype(np.uint32)
    picked = _pick_times(first, second, *(np.ascontiguousarray(each[areas][:, buckets]) for each in timing.series))
    summed = due[areas][:, buckets].cumsum(1)
    summed = summed / summed[:, -1:] * np.bincount(first, minlength=len(areas))[:, None]
    counts = np.diff(np.floor(summed + np.arange(len(areas))[:, None] * GOLDEN % 1), prepend=0).astype(np.uint32)
    picked[_in_order(first * np.uint32(len(buckets)) + picked, counts.size)] = ranges(
        np.tile(buckets, len(areas)), counts.ravel(), 0
    )
    return picked


def _places(spot: Ids, spots: Areas, draw: Floats) -> Ids:
    edges, members = group(spots.of, np.arange(len(draw), dtype=np.uint32), len(spots))
    return gather(members, _pick_in_turn(spot, edges, draw[members][None], np.zeros_like(spot)))


def _in_order(keys: Ids, count: int) -> Ids:
    return group(keys, np.arange(len(keys), dtype=np.uint32), count)[1]


def _pick_in_turn(within: Ids, edges: Ids, weights: Floats, row: Ids) -> Ids:
    order, picked = _in_order(within, len(edges) - 1), np.empty_like(within)
    picked[order] = _pick(gather(within, order), edges, weights, gather(row, order))
    return picked


@kernel
def _pick(within: Ids, edges: Ids, weights: Floats, row: Ids) -> Ids:
    """For each trip, a column between the edges that it is `within`, by its `row` of weights."""
    picked, summed = np.empty(len(within), np.uint32), np.zeros(0)
    for i in range(len(within)):
        if not i or within[i] != within[i - 1] or row[i] != row[i - 1]:
            summed = weights[row[i], edges[within[i]] : edges[within[i] + 1]].cumsum()
        picked[i] = edges[within[i]] + np.searchsorted(summed[:-1], i * GOLDEN % 1 * summed[-1])
    return picked


@kernel
def _pick_times(first: Ids, second: Ids, leaving: Floats, arriving: Floats) -> Ids:
    picked, summed = np.empty(len(first), np.uint32), np.zeros(0)
    for i in range(len(first)):
        if not i or first[i] != first[i - 1] or second[i] != second[i - 1]:
            summed = (leaving[first[i]] * arriving[second[i]]).cumsum()
        # With the same stride as the places, the two would go together.
        picked[i] = np.searchsorted(summed[:-1], i * 2**0.5 % 1 * summed[-1])
    return picked
