"""Components of a linkage score. Each scores released records against every raw one; lower is closer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from release_audit.core.errors import InputError
from release_audit.engine.arrays import group
from release_audit.engine.compiled import Floats, Ids, Keys, kernel
from release_audit.engine.profiles import Profiles

MOST_PAIRS = 400_000_000  # for components that must look at every pair more than once
MOST_HELD_PAIRS = 25_000_000  # for results that hold every pair at once
_CHUNK_PAIRS = 500_000


class Spread(NamedTuple):
    """Statistics over all pairs."""

    low: float
    high: float
    mean: float
    sd: float


def chunks(rows: Keys, width: int) -> Iterator[Keys]:
    """Some released records, in parts small enough to score against `width` raw ones at once."""
    step = max(4, _CHUNK_PAIRS // width)
    return (rows[first : first + step] for first in range(0, len(rows), step))


def check_pairs(shape: tuple[int, int], limit: int, what: str, remedy: str) -> None:
    if shape[0] * shape[1] > limit:
        raise InputError(
            f"{what} is limited to {limit:,} pairs, and these tables make {shape[0] * shape[1]:,}. {remedy}"
        )


class Component(ABC):
    shape: tuple[int, int]  # the numbers of released and of raw records

    @abstractmethod
    def block(self, rows: Keys) -> Floats:
        """The scores of some released records against all raw ones, in a new array."""

    def blocks(self) -> Iterator[tuple[Keys, Floats]]:
        check_pairs(
            self.shape, MOST_PAIRS, "A score that is not plain numeric", "Score a sample of the released table."
        )
        return ((rows, self.block(rows)) for rows in chunks(np.arange(self.shape[0]), self.shape[1]))

    @cached_property
    def spread(self) -> Spread:
        parts = [(block.min(), block.max(), block.mean(), block.var(), block.size) for _, block in self.blocks()]
        low, high, means, variances, sizes = np.array(parts).T
        mean = means @ sizes / sizes.sum()
        squares = (variances + (means - mean) ** 2) @ sizes
        return Spread(low.min(), high.max(), mean, np.sqrt(squares / max(sizes.sum() - 1, 1)))


Parts = list[tuple[float, Component]]  # each with its weight


class Difference(Component):
    """abs(raw - released). Its statistics come from sorting, so it has no limit on size."""

    def __init__(self, raw: Floats, released: Floats) -> None:
        self.raw, self.released, self.shape = raw, released, (len(released), len(raw))

    def block(self, rows: Keys) -> Floats:
        return np.abs(self.raw - self.released[rows, None])

    @cached_property
    def spread(self) -> Spread:
        x, y, pairs = np.sort(self.raw), self.released, len(self.raw) * len(self.released)
        below = np.searchsorted(x, y)
        low = np.minimum(np.abs(x[np.maximum(below - 1, 0)] - y), np.abs(x[np.minimum(below, len(x) - 1)] - y)).min()
        high = max(abs(x[-1] - y.min()), abs(y.max() - x[0]))
        x, y = x - x.mean(), y - x.mean()  # centred, so that the sums lose no digits
        sums = np.concatenate([[0], np.cumsum(x)])
        mean = (y * (2 * below - len(x)) + sums[-1] - 2 * sums[below]).sum() / pairs
        variance = x.var() + y.var() + (y.mean() - mean) * (y.mean() + mean)
        return Spread(low, high, mean, np.sqrt(max(variance, 0) * pairs / max(pairs - 1, 1)))


class Computed(Component):
    """Any score, given as the function that computes a block."""

    def __init__(self, shape: tuple[int, int], compute: Callable[[Keys], Floats]) -> None:
        self.shape, self.compute = shape, compute

    def block(self, rows: Keys) -> Floats:
        return self.compute(rows)


def shares(raw: Profiles, released: Profiles) -> Component:
    """The L1 distance between the shares of each item in two profiles. Both number their items alike."""
    (held, times), (known, count) = raw.tally, released.tally
    start, holder = held.holders()
    holders = start, holder, group(held.item, times, held.item_count)[1], raw.sizes
    asked = known.start, known.item, count, released.sizes
    return Computed((len(released), len(raw)), lambda rows: _share_distances(rows, *asked, *holders))


@kernel
def _share_distances(
    rows: Keys, start: Ids, item: Ids, count: Ids, sizes: Ids, holder_start: Ids, holder: Ids, held: Ids, raw_sizes: Ids
) -> Floats:
    # The distance is 2 less twice the overlap. Whole numbers keep equal distances exactly equal.
    block = np.zeros((len(rows), len(raw_sizes)))
    for r, row in enumerate(rows):
        size, overlap = np.float64(sizes[row]), block[r]
        for i in range(start[row], start[row + 1]):
            for j in range(holder_start[item[i]], holder_start[item[i] + 1]):
                overlap[holder[j]] += min(np.float64(count[i]) * raw_sizes[holder[j]], held[j] * size)
        for other in range(len(raw_sizes)):
            overlap[other] = 2 * (1 - overlap[other] / (size * raw_sizes[other]))
    return block


class WeightedSum(Component):
    """`offset` plus the weighted sum of components."""

    def __init__(self, parts: Parts, offset: float = 0.0) -> None:
        self.parts, self.offset, self.shape = parts, offset, parts[0][1].shape
        plain = [(weight, part) for weight, part in parts if isinstance(part, Difference)]
        raw = np.array([part.raw for _, part in plain], float).reshape(len(plain), self.shape[1])
        released = np.array([part.released for _, part in plain], float).reshape(len(plain), self.shape[0])
        self._differences = raw, released, np.array([weight for weight, _ in plain], float)

    def block(self, rows: Keys) -> Floats:
        # The sum grows in its first part's block: with several blocks at a time, page faults take most of the time.
        others = [(weight, part) for weight, part in self.parts if not isinstance(part, Difference)]
        block = np.ascontiguousarray(others[0][1].block(rows)) if others else np.empty((len(rows), self.shape[1]))
        _sum_differences(rows, *self._differences, float(self.offset), block, float(others[0][0] if others else 0))
        for weight, part in others[1:]:
            block += weight * part.block(rows)
        return block


@kernel
def _sum_differences(
    rows: Keys, raw: Floats, released: Floats, weights: Floats, offset: float, block: Floats, kept: float
) -> None:
    """Add the differences, and `offset`, to `kept` times what the block holds."""
    for first in range(0, raw.shape[1], 512):  # a tile that stays in the cache for all the rows
        for r, row in enumerate(rows):
            out = block[r, first : first + 512]
            for j in range(len(out)):
                out[j] = offset + kept * out[j] if kept else offset
            for c in range(len(weights)):
                x, y, weight = raw[c, first : first + 512], released[c, row], weights[c]
                for j in range(len(out)):
                    out[j] += weight * abs(x[j] - y)
