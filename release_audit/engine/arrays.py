"""Whole-array steps that the searches share: gathering, counting, grouping and ranges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from release_audit.engine.compiled import Floats, Ids, Keys, Mask, kernel
from release_audit.engine.threads import in_slices


def gather(values: Ids, index: Ids, out: Ids | None = None) -> Ids:
    """values[index], without the 64-bit copy of the index that NumPy makes first."""
    gathered = np.empty(len(index), np.uint32) if out is None else out
    values, index = read_only(values, np.uint32), read_only(index, np.uint32)
    in_slices(len(index), lambda rows: _gather(values, index[rows], gathered[rows]))
    return gathered


@kernel
def _gather(values: Ids, index: Ids, gathered: Ids) -> None:
    for i in range(len(index)):
        gathered[i] = values[index[i]]


def counts(ids: Ids, least: int = 0) -> Ids:
    """How often each number occurs, for at `least` so many numbers. NumPy's bincount would copy them to 64 bits."""
    return _counts(read_only(ids, np.uint32), max(least, int(ids.max()) + 1 if len(ids) else 0))


@kernel
def _counts(ids: Ids, size: int) -> Ids:
    found = np.zeros(size, np.uint32)
    for each in ids:
        found[each] += 1
    return found


def read_only(values: NDArray[Any], dtype: type[np.generic] = np.int64) -> NDArray[Any]:
    """Numba compiles a kernel anew for read-only arrays, as Polars lends them; so all get that type."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def where(mask: Mask) -> Ids:
    """The positions that are true, in half the memory that NumPy gives them."""
    return np.concatenate(
        in_slices(len(mask), lambda rows: (np.flatnonzero(mask[rows]) + rows.start).astype(np.uint32))
    )


def invert(order: Keys | Ids) -> Ids:
    """The position of each index in a permutation."""
    position = np.empty(len(order), np.uint32)
    position[order] = np.arange(len(order), dtype=np.uint32)
    return position


def pair(major: Ids | Keys, minor: Ids | Keys) -> Keys:
    """One key for two numbers, below 2**31 and 2**32, that sorts as the pair does."""
    keys = np.left_shift(major, 32, dtype=np.int64)
    keys |= minor
    return keys


def summed(groups: Ids | Keys, values: Floats, count: int = 0) -> Floats:
    """The total of each group's values. Both may be tables."""
    return np.asarray(np.bincount(groups.ravel(), values.ravel(), count), float)


def offsets(sizes: Ids | Keys | Mask) -> Ids:
    """Where each of several consecutive groups starts, and where the last one ends."""
    start = np.zeros(len(sizes) + 1, np.uint32)
    np.cumsum(sizes, out=start[1:], dtype=np.uint32)
    return start


def ranges(first: Ids | Keys, sizes: Ids | Keys, stride: int = 1) -> Ids:
    """The ranges first[i], first[i] + stride, ... of the given sizes, one after another."""
    start = offsets(sizes)
    joined = np.empty(start[-1] + 8, np.uint32)
    _ranges(np.array(first, np.uint32), start, stride, joined)
    return joined[: start[-1]]


@kernel
def _ranges(first: Ids, start: Ids, stride: int, joined: Ids) -> None:
    # Writing eight at a time, and past the end, spares short ranges an unpredictable loop.
    for i in range(len(first)):
        for done in range(0, start[i + 1] - start[i], 8):
            for j in range(8):
                joined[np.uint64(start[i] + done + j)] = first[i] + stride * (done + j)


@kernel
def group(groups: Ids, values: Ids, count: int) -> tuple[Ids, Ids]:
    """A stable counting sort of `values` by `groups`. Returns the groups' offsets and the sorted values."""
    start = np.zeros(count + 2, np.uint32)
    for which in groups:
        start[which + 2] += 1
    for which in range(count):
        start[which + 2] += start[which + 1]
    grouped = np.empty(len(values), np.uint32)
    for i in range(len(values)):
        grouped[start[groups[i] + 1]] = values[i]
        start[groups[i] + 1] += 1
    return start[:-1], grouped


@kernel
def tally_groups(start: Ids, values: Ids) -> tuple[Keys, Keys]:
    """For each group: how many distinct values it has, and how often it has its commonest."""
    distinct, most = np.zeros(len(start) - 1, np.int64), np.zeros(len(start) - 1, np.int64)
    seen = np.zeros(values.max() + 1 if len(values) else 0, np.uint32)
    for which in range(len(start) - 1):
        for i in range(start[which], start[which + 1]):
            seen[values[i]] += 1
        for i in range(start[which], start[which + 1]):
            distinct[which] += seen[values[i]] > 0
            most[which], seen[values[i]] = max(most[which], seen[values[i]]), 0
    return distinct, most
