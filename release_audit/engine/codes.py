"""Gives each distinct key a code, from 0."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from release_audit.engine.arrays import gather, invert, offsets, pair, read_only
from release_audit.engine.compiled import Ids, Keys, kernel, prefetch, signed, step
from release_audit.engine.threads import SLICE, in_slices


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


def number(*columns: Any, by: Callable[..., Keys] | None = None) -> Numbered:
    """Number at least one key, in order of first appearance.

    The keys are one column, or the pairs in two, or what a function makes of each row of any.
    """
    return _numbered(columns, by, lambda found: found)


def rank(*columns: Any, by: Callable[..., Keys] | None = None) -> Numbered:
    """As `number`, with the codes in the keys' own order."""
    return _numbered(columns, by, _in_order)


def _numbered(
    columns: Sequence[Any], by: Callable[..., Keys] | None, arrange: Callable[[Numbered], Numbered]
) -> Numbered:
    """Keys that repeat are numbered a slice at a time, on every core, and are never all in memory."""
    keys_of, codes = by or (pair if len(columns) == 2 else np.asarray), np.empty(len(columns[0]), np.uint32)

    def part(rows: slice) -> Numbered:
        found = _number_all(keys_of(*(column[rows] for column in columns)), codes[rows])
        return found._replace(rows=found.rows + np.uint32(rows.start))

    if len(codes) < 2 * SLICE or 4 * len((probe := part(slice(0, SLICE))).rows) > SLICE:
        return arrange(part(slice(0, None)))
    parts = in_slices(len(codes), lambda rows: part(rows) if rows.start else probe)
    keys = np.concatenate([each.distinct for each in parts])
    merged = arrange(_number_all(keys, np.empty(len(keys), np.uint32)))
    first = offsets(np.array([len(each.rows) for each in parts]))
    in_slices(len(codes), lambda rows: gather(merged.codes[first[rows.start // SLICE] :], codes[rows], codes[rows]))
    return Numbered(codes, merged.distinct, np.concatenate([each.rows for each in parts])[merged.rows])


def _number_all(keys: Keys, codes: Ids) -> Numbered:
    keys, distinct, rows = read_only(keys), np.empty(len(keys), np.int64), np.empty(len(keys), np.uint32)
    count = _number_ascending(keys, codes, distinct, rows) or _number(keys, codes, distinct, rows)
    return Numbered(codes, distinct[:count].copy(), rows[:count].copy())


def _in_order(found: Numbered) -> Numbered:
    if (found.distinct[1:] > found.distinct[:-1]).all():
        return found
    order = np.argsort(found.distinct)
    return Numbered(gather(invert(order), found.codes, found.codes), found.distinct[order], found.rows[order])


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
