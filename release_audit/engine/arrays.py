"""Whole-array steps that the searches share: numbering, grouping and ranges."""

from typing import NamedTuple

import numpy as np

from release_audit.engine.compiled import Floats, Ids, Keys, Mask, kernel, prefetch, signed, step


@step
def scatter_hash(key: np.uint64) -> np.uint64:
    mixed = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(29))


@kernel
def _number(keys: Keys, codes: Ids, distinct: Keys, rows: Ids) -> int:
    slots = np.zeros(1024, np.uint32)
    mask = np.uint64(len(slots) - 1)
    count = 0
    for i in range(len(keys)):
        if count > 100_000 and i + 16 < len(keys):  # The table has outgrown the cache.
            prefetch(slots, scatter_hash(np.uint64(keys[i + 16])) & mask)
            prefetch(distinct, slots[scatter_hash(np.uint64(keys[i + 8])) & mask])
        at = scatter_hash(np.uint64(keys[i])) & mask
        while slots[at] and distinct[slots[at] - np.uint64(1)] != keys[i]:
            at = (at + np.uint64(1)) & mask
        if slots[at]:
            codes[i] = slots[at] - 1
            continue
        codes[i], distinct[count], rows[count] = count, keys[i], i
        count += 1
        slots[at] = count
        # A small table is kept nearly empty: it fits the cache anyway, and a second probe stalls the processor.
        if count * (16 if count < 4096 else 3) > len(slots):
            slots = np.zeros(4 * len(slots), np.uint32)
            mask = np.uint64(len(slots) - 1)
            for code in range(count):
                at = scatter_hash(np.uint64(distinct[code])) & mask
                while slots[at]:
                    at = (at + np.uint64(1)) & mask
                slots[at] = code + 1
    return count


@kernel
def _number_ascending(keys: Keys, codes: Ids, distinct: Keys, rows: Ids) -> int:
    """As `_number` without a table, or 0 if the keys turn out not to ascend."""
    code, distinct[0], rows[0], codes[0] = 0, keys[0], 0, 0
    for i in range(1, len(keys)):
        if keys[i] != keys[i - 1]:
            if keys[i] < keys[i - 1]:
                return 0
            code += 1
            distinct[code], rows[code] = keys[i], i
        codes[i] = code
    return code + 1


class Numbered(NamedTuple):
    codes: Ids  # of each key
    distinct: Keys  # the key of each code
    rows: Ids  # where each code first stands


def number(keys: Keys | Ids) -> Numbered:
    """Number at least one key, in order of first appearance."""
    arrays = np.empty(len(keys), np.uint32), np.empty(len(keys), np.int64), np.empty(len(keys), np.uint32)
    count = _number_ascending(read_only(keys), *arrays) or _number(read_only(keys), *arrays)
    return Numbered(arrays[0], arrays[1][:count].copy(), arrays[2][:count].copy())


def rank(keys: Keys) -> Numbered:
    """As `number`, with the codes in the keys' own order."""
    found = number(keys)
    if (found.distinct[1:] > found.distinct[:-1]).all():
        return found
    order = np.argsort(found.distinct)
    return Numbered(gather(invert(order), found.codes), found.distinct[order], found.rows[order])


@kernel
def gather(values: Ids, index: Ids) -> Ids:
    """values[index], without the 64-bit copy of the index that NumPy makes first."""
    gathered = np.empty(len(index), np.uint32)
    for i in range(len(index)):
        gathered[i] = values[index[i]]
    return gathered


def read_only(keys: Keys | Ids) -> Keys:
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


@kernel
def hash_table(keys: Keys) -> Ids:
    """The slots by which to `find` some distinct keys."""
    slots = np.full(1 << int(np.log2(len(keys) + 1) + 3), len(keys), np.uint32)
    for i in range(len(keys)):
        slots[_slot(keys[i], keys, slots)] = i
    return slots


@step
def find(key: int, keys: Keys, slots: Ids) -> int:
    """A key's position, or the number of keys if it is not among them."""
    return signed(slots[_slot(key, keys, slots)])


@step
def _slot(key: int, keys: Keys, slots: Ids) -> np.uint64:
    mask = np.uint64(len(slots) - 1)
    at = scatter_hash(np.uint64(key)) & mask
    while slots[at] < len(keys) and keys[slots[at]] != key:
        at = (at + np.uint64(1)) & mask
    return at
