"""Whole-array steps that the searches share: numbering, grouping and ranges."""

import numpy as np

from release_audit.attacks.engine.compiled import Ids, Keys, Mask, kernel, step


@step
def scatter_hash(key: np.uint64) -> np.uint64:
    mixed = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(29))


@kernel
def _number(keys: Keys, codes: Ids, distinct: Keys) -> int:
    slots = np.zeros(1024, np.uint32)
    mask = np.uint64(len(slots) - 1)
    count = 0
    for i in range(len(keys)):
        at = scatter_hash(np.uint64(keys[i])) & mask
        while slots[at] and distinct[slots[at] - 1] != keys[i]:
            at = (at + np.uint64(1)) & mask
        if slots[at]:
            codes[i] = slots[at] - 1
            continue
        codes[i], distinct[count] = count, keys[i]
        count += 1
        slots[at] = count
        if 3 * count > len(slots):
            slots = np.zeros(4 * len(slots), np.uint32)
            mask = np.uint64(len(slots) - 1)
            for code in range(count):
                at = scatter_hash(np.uint64(distinct[code])) & mask
                while slots[at]:
                    at = (at + np.uint64(1)) & mask
                slots[at] = code + 1
    return count


def number(keys: Keys) -> tuple[Ids, Keys]:
    """Number the keys in order of first appearance. Returns each key's code and each code's key."""
    codes, distinct = np.empty(len(keys), np.uint32), np.empty(len(keys), np.int64)
    return codes, distinct[: _number(read_only(keys), codes, distinct)]


def rank(keys: Keys) -> tuple[Ids, Keys]:
    """As `number`, with the codes in the keys' own order."""
    codes, distinct = number(keys)
    order = np.argsort(distinct)
    return invert(order).take(codes), distinct[order]


def read_only(keys: Keys) -> Keys:
    """Numba compiles a kernel anew for read-only arrays, as Polars lends them; so all get that type."""
    view = np.ascontiguousarray(keys, np.int64).view()
    view.flags.writeable = False
    return view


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


def offsets(sizes: Ids | Keys | Mask) -> Ids:
    """Where each of several consecutive groups starts, and where the last one ends."""
    start = np.zeros(len(sizes) + 1, np.uint32)
    np.cumsum(sizes, out=start[1:], dtype=np.uint32)
    return start


def ranges(first: Ids | Keys, sizes: Ids | Keys) -> Ids:
    """The ranges first[i], first[i] + 1, ... of the given sizes, one after another."""
    start = offsets(sizes)
    joined = np.repeat(first.astype(np.uint32) - start[:-1], sizes)
    joined += np.arange(start[-1], dtype=np.uint32)
    return joined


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
