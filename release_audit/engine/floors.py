"""Lower bounds that let an asker pass over instances without trying them.

Among many people, most of an asker's instances have far larger crowds than its smallest. So under a prefix
with two items to go, and many askers, every pair of rows is counted once on the busiest holders. The *floor*
of rows (y, z) is the least of those counts for y with z or any later row. Rows are in order of rarity, so
that is seldom far below the count for z itself, and one look at it stands for all of an asker's later rows.

A floor never becomes an answer. Whatever it does not rule out is counted as usual.
"""

from typing import NamedTuple

import numpy as np

from release_audit.engine.bit_table import ROWS, WORDS, BitTable, Holdings, intersect, people_in_both
from release_audit.engine.compiled import Ids, Words, signed, step

_MOST_ROWS = 512
_FEWEST_WORDS, _SPAN_WORDS = 32, 128
_WORDS_PER_TRY = 30  # that take as long to count as an asker takes to try a row
_NEVER = 2**32 - 1


class Floors(NamedTuple):
    least: Ids  # by y and z, each counted from the first row that has floors
    span: Words


def new_floors(most_rows: int) -> Floors:
    return Floors(np.empty((min(most_rows, _MOST_ROWS),) * 2, np.uint32), np.empty(_SPAN_WORDS, np.uint64))


@step
def worth_counting(table: BitTable, after: int, tries: int) -> tuple[int, int]:
    """The first row that should get floors, and on how many words, if askers have so many rows to try."""
    budget, words = 2.0 * _WORDS_PER_TRY * tries, table.shape[WORDS]
    rows = min(table.shape[ROWS] - after - 1, _MOST_ROWS)
    if rows < 3 or budget < 0.25 * rows * rows * _FEWEST_WORDS:
        return table.shape[ROWS], 0
    rows = min(rows, int(np.sqrt(budget / _FEWEST_WORDS)))
    return table.shape[ROWS] - rows, min(words, max(1, int(budget / rows**2) // _FEWEST_WORDS) * _FEWEST_WORDS)


@step
def count_floors(
    holdings: Holdings, table: BitTable, floors: Floors, prefix: Words, first: int, cost: Ids, enough: int
) -> int:
    """Count on the words of `prefix`, but no further than `enough`. Returns the steps taken."""
    rows, words, least, steps = table.shape[ROWS] - first, table.shape[WORDS], floors.least, 0
    bits, cost = table.bits[first * words :], cost[first:]
    for y in range(rows):
        for z in range(y, rows):
            least[y, z] = 0 if (cost[y] <= 2 if y == z else cost[y] + cost[z] == 2) else _NEVER
    word = 0
    while word < len(prefix):
        span = floors.span[: min(len(prefix) - word, max(word, _FEWEST_WORDS), _SPAN_WORDS)]
        ends = table.ends[word:]
        for y in range(rows):
            intersect(prefix[word:], bits[y * words + word :], span)
            for z in range(y, rows):
                if least[y, z] < enough:
                    # Without a carry, someone whose bits straddle two spans may go uncounted. It is still a floor.
                    found = people_in_both(span, bits[z * words + word :], ends, holdings.rotating, np.uint64(0))[0]
                    least[y, z] += found
                    steps += 2 + len(span) // 16
        word += len(span)
    for y in range(rows):
        below = least[y, y]
        for z in range(rows - 1, y, -1):
            below = least[y, z] = min(below, least[y, z])
    return steps


@step
def first_open(floors: Floors, first: int, known: Ids, at: int, end: int, best: int) -> int:
    """The first place in an asker's rows, from `at`, where an instance may have a crowd below `best`; else the last."""
    if known[at] >= first:
        while at + 1 < end and floor_of(floors, first, known[np.uint64(at)], known[np.uint64(at + 1)]) >= best:
            at += 1
    return at


@step
def floor_of(floors: Floors, first: int, y: int, z: int) -> int:
    return signed(floors.least[np.uint64(y - first), np.uint64(z - first)])
