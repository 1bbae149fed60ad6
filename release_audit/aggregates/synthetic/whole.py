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
    leaving, arriving = (np.ascontiguousarray(each[areas][:, buckets]) for each in timing.series)
    whole = np.full((len(areas), 2), (0, len(buckets)), np.uint32)
    picked = _pick_by_product(first, second, leaving, arriving, whole, 2**0.5)  # The places' stride would go with them.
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


def _pick(within: Ids, edges: Ids, weights: Floats, row: Ids) -> Ids:
    """For each trip, a column between the edges that it is `within`, by its `row` of weights."""
    alike = np.broadcast_to(1.0, (len(edges) - 1, weights.shape[1]))
    return _pick_by_product(within, row, alike, weights, np.column_stack([edges[:-1], edges[1:]]), GOLDEN)


@kernel
def _pick_by_product(first: Ids, second: Ids, left: Floats, right: Floats, spans: Ids, stride: float) -> Ids:
    """For each trip, a column in its `first` row's span, by the product of that row of `left` and one of `right`."""
    picked, summed = np.empty(len(first), np.uint32), np.zeros(0)
    for i in range(len(first)):
        low, high = spans[first[i], 0], spans[first[i], 1]
        if not i or first[i] != first[i - 1] or second[i] != second[i - 1]:
            summed = (left[first[i], low:high] * right[second[i], low:high]).cumsum()
        picked[i] = low + np.searchsorted(summed[:-1], i * stride % 1 * summed[-1])
    return picked
