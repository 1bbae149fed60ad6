"""Sums over people to which nobody can add more than a bound, however active they were in the whole period."""

import numpy as np

from release_audit.engine.compiled import Floats, Ids, Keys, kernel
from release_audit.engine.threads import in_parts
from release_audit.engine.visits import Visits

UNIT = 1 << 16  # Noise is added to integers, so a vector at its bound is scaled to this length.


def clipped_sum(visits: Visits, by: tuple[bool, bool], weights: Floats, rows: Floats, bound: float) -> Keys:
    """A sum by (place, time), by either or by neither, to which a person adds a length of at most `UNIT`.

    A visit adds its place's weight times its time's row. A person's vector is divided by its
    length, or by `bound` if that is more, multiplied by `UNIT` and rounded towards zero.
    """
    places, times = (size if kept else 1 for size, kept in zip((len(weights), len(rows)), by, strict=True))
    start, strides = visits.places.start, (times * by[0], int(by[1]))
    weights, rows = (np.array(values, float, order="C") for values in (weights, rows))
    most = min(int(visits.places.sizes.max()), places * times)

    def part(first: int, last: int) -> Keys:
        total = np.zeros((places * times, rows.shape[1]), np.int64)
        some = start[first : last + 1]
        _add_clipped(some, visits.places.item, visits.time, strides, weights, rows, float(bound), most, total)
        return total

    total: Keys = np.sum(in_parts(start[1:], part), axis=0)
    return total.reshape(places, -1)


@kernel
def _add_clipped(
    start: Ids,
    place: Ids,
    time: Ids,
    strides: tuple[int, int],
    weights: Floats,
    rows: Floats,
    bound: float,
    most: int,
    total: Keys,
) -> None:
    width = rows.shape[1]
    slot_of, keys = np.zeros(len(total), np.uint32), np.zeros(most + 1, np.uint64)
    vector, squares = np.zeros((most + 1, width)), np.zeros(width)
    for person in range(len(start) - 1):
        used = 0
        for i in range(start[person], start[person + 1]):
            key = np.uint64(place[i] * strides[0] + time[i] * strides[1])
            if not slot_of[key]:
                used += 1
                slot_of[key], keys[used] = used, key
            slot, weight, moment = slot_of[key], weights[place[i]], time[i]
            for k in range(width):
                vector[slot, k] += weight * rows[moment, k]
        squares[:] = 0
        for j in range(1, used + 1):
            for k in range(width):
                squares[k] += vector[j, k] ** 2
        scale = UNIT * (1 - 1e-8) / max(np.sqrt(squares.sum()), bound)  # a little less, for rounding errors
        for j in range(1, used + 1):
            key = keys[j]
            slot_of[key] = 0
            for k in range(width):
                total[key, k] += np.int64(vector[j, k] * scale)
                vector[j, k] = 0


def sampled_table(visits: Visits, most: int, one_at_a_time: bool = False) -> Keys:
    """People by place and time, from at most so many random visits of each, and if asked only one in any bucket."""
    table = np.zeros((visits.places.item_count, len(visits.times)), np.int64)
    order = np.empty(int(visits.places.sizes.max()), np.uint32)
    _add_sample(
        visits.places.start, visits.places.item, visits.time, most, one_at_a_time, np.random.default_rng(), order, table
    )
    return table


@kernel
def _add_sample(
    start: Ids, place: Ids, time: Ids, most: int, one_at_a_time: bool, rng: np.random.Generator, order: Ids, table: Keys
) -> None:
    taken_by = np.full(table.shape[1], -1)
    for person in range(len(start) - 1):
        size, taken = np.int64(start[person + 1] - start[person]), 0
        for j in range(size):
            order[j] = start[person] + j
        while size and taken < most:
            pick = int(rng.random() * size)
            size -= 1
            i, order[pick] = order[pick], order[size]
            if not one_at_a_time or taken_by[time[i]] != person:
                taken_by[time[i]] = person
                table[place[i], time[i]] += 1
                taken += 1
