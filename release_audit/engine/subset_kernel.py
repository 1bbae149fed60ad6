"""The compiled part of `subsets`: a depth-first walk over the prefixes that askers share.

An *asker* is a profile whose smallest crowd is still open. At each depth it waits in the bucket
of the next item that it could add to the prefix, and moves on when that bucket is done. Askers
with the same prefix share its bits and its counts. A count stops as soon as it reaches the
asker's smallest crowd so far, and resumes if a later asker needs more.

A worked example, with k = 3. Five people hold the root R, and get a bit each, the lowest first.
One asker knows R, A, B and C, which become rows 0 to 3 of the bit table:

    row 0, R  11111      prefix at depth 0: R      11111
    row 1, A  01111      prefix at depth 1: R & A  01111
    row 2, B  10011      R & A & B  00011, a crowd of 2
    row 3, C  10101      R & A & C  00101, a crowd of 2; later, R & B & C  10001

Three more things are packed into single numbers:

- `waiting`. If the buckets of rows 1 and 3 have askers, the word is w = 1010. Then ~w & (w - 1) =
  0001 has a bit for each row below the lowest, so its popcount, 1, is the next row, and
  w & (w - 1) = 1000 is what still waits.
- `counted`. Each new prefix gets the next `visit` number, in the high 32 bits, and the low ones
  count people. Two people under the seventh prefix are 7 << 32 | 2. So `counted[row] < visit` means
  "left over from an earlier prefix", and nothing needs clearing, while `counted[row] < visit + best`
  means "left over, or too few so far" in one test. A row that costs too much gets 2**32 - 1 people.
- `progress`. A count that stopped after 32 words, within a person who has a bit set, is
  2 * 32 + 1: it resumes at word 65 >> 1, with the carry 65 & 1.
"""

from typing import NamedTuple

import numpy as np

from release_audit.engine.bit_table import (
    FILLED,
    HOLDERS,
    ROWS,
    WORDS,
    BitTable,
    Holdings,
    fill,
    intersect,
    label_rows,
    new_table,
    people_in_both,
    seat_holders,
)
from release_audit.engine.compiled import AHEAD, Ids, Keys, Words, inline, kernel, popcount, prefetch, signed, step
from release_audit.engine.floors import Floors, count_floors, first_open, floor_of, new_floors, worth_counting
from release_audit.engine.shards import ALLOWED, SPENT

_MOST_ROWS = 1 << 16
_FIRST_WORDS, _SPAN_WORDS = 32, 512
_LOW_HALF = 0xFFFFFFFF
_ONE = np.uint64(1)
_MOST_WAITING = 1 << 25


class Questions(NamedTuple):
    """What the askers know. Items are numbered by rarity here, the rarest first."""

    k: int
    longest: int
    start: Ids
    known: Ids
    asker: Ids  # of each entry of `known`
    item: Ids  # each rarity's item in `Holdings`
    cost: Ids
    root_start: Ids  # the entries of `known` at which each root stands
    root_entry: Ids


class Walk(NamedTuple):
    """One shard's working memory. A *row* is an item's place in the bit table; the root has row 0."""

    meter: Keys
    row_of: Ids  # by rarity
    rarity: Keys  # by row
    cost: Ids
    askers: Ids  # those of this root
    best: Ids  # their smallest crowds so far
    known: Ids  # their rows, one asker after another
    buckets: Ids  # by depth: each asker that waits, with where it stands in `known`, and where its rows end
    bucket_start: Ids  # by row. There is room for every asker that has the row
    bucket_size: Ids  # by depth and row
    waiting: Words  # by depth: a bit for each bucket that is not empty
    path: Keys  # by depth: the row added to the prefix
    budget: Keys  # by depth: how much of k is left before that
    prefix: Words  # by depth: the AND of the path's rows
    ready: Keys  # by depth: how many words of that are computed
    counted: Keys  # by row: (visit number, people counted so far) for the prefix with that row
    progress: Keys  # by row: twice the words counted, plus the carry
    span: Words
    floors: Floors


def narrow(holdings: Holdings, questions: Questions, first: int, last: int, crowds: Ids, meter: Keys) -> None:
    """Lower `crowds` to the smallest that the instances with the given roots reach."""
    k, rows = questions.k, questions.longest + min(len(questions.item), _MOST_ROWS)
    askers = int(np.diff(questions.root_start[first : last + 1]).max())
    known = min(len(questions.known), askers * questions.longest, max(_MOST_WAITING // k, questions.longest))
    table = new_table(holdings, rows, questions.longest)
    walk = Walk(
        meter=meter,
        row_of=np.zeros(len(questions.item), np.uint32),
        rarity=np.empty(rows, np.int64),
        cost=np.empty(rows, np.uint32),
        askers=np.empty(askers, np.uint32),
        best=np.empty(askers, np.uint32),
        known=np.empty(known, np.uint32),
        buckets=np.empty((k, known, 3), np.uint32),
        bucket_start=np.zeros(rows + 1, np.uint32),
        bucket_size=np.zeros((k, rows), np.uint32),
        waiting=np.zeros((k, rows // 64 + 1), np.uint64),
        path=np.empty(k, np.int64),
        budget=np.empty(k, np.int64),
        prefix=np.empty((k, len(table.ends)), np.uint64),
        ready=np.empty(k, np.int64),
        counted=np.empty(rows, np.int64),
        progress=np.empty(rows, np.int64),
        span=np.empty(_SPAN_WORDS, np.uint64),
        floors=new_floors(rows),
    )
    _narrow(holdings, questions, table, walk, first, last, crowds)


@kernel
def _narrow(
    holdings: Holdings, questions: Questions, table: BitTable, walk: Walk, first: int, last: int, crowds: Ids
) -> None:
    for root in range(first, last):
        entries = questions.root_entry[questions.root_start[root] : questions.root_start[root + 1]]
        table.shape[HOLDERS] = 0
        while len(entries) and walk.meter[SPENT] <= walk.meter[ALLOWED]:
            taken, askers, size = _admit(holdings, questions, table, walk, entries, crowds)
            entries = entries[taken:]
            if not askers:
                break
            rarities = walk.rarity[: table.shape[ROWS]]
            rarities.sort()
            for row, rarity in enumerate(rarities):
                walk.bucket_start[row + 1] = walk.bucket_start[row] + walk.row_of[rarity]
                walk.row_of[rarity], walk.cost[row], walk.counted[row] = row, questions.cost[rarity], 0
                table.rows[row] = (signed(questions.item[rarity]) << 32) | row
            table.rows[: len(rarities)].sort()
            for i in range(size):
                walk.known[i] = walk.row_of[walk.known[i]]
            label_rows(holdings, table, signed(1))
            _walk(holdings, table, walk, questions.k, signed(walk.best[:askers].max()))
            label_rows(holdings, table, signed(0))
            for rarity in rarities:
                walk.row_of[rarity] = 0
            for a in range(askers):
                crowds[walk.askers[a]] = walk.best[a]


@step
def _admit(
    holdings: Holdings, questions: Questions, table: BitTable, walk: Walk, entries: Ids, crowds: Ids
) -> tuple[int, int, int]:
    """Put the root's open askers in its bucket until the table is full.

    Returns the entries and askers taken, and the length of `known`. `row_of` counts each item's askers meanwhile.
    """
    taken = askers = rows = size = 0
    for entry in entries:
        prefetch(questions.asker, entries[min(taken + 2 * AHEAD, len(entries) - 1)])
        later = entries[min(taken + AHEAD, len(entries) - 1)]
        prefetch(questions.known, later)
        prefetch(questions.start, questions.asker[later])
        prefetch(crowds, questions.asker[later])
        asker = questions.asker[entry]
        if crowds[asker] > 1:
            known = questions.known[entry : questions.start[asker + 1]]
            if not table.shape[HOLDERS]:
                seat_holders(holdings, table, questions.item[known[0]])
            if rows + len(known) > min(len(walk.rarity), len(table.bits) // table.shape[WORDS]) or size + len(
                known
            ) > len(walk.known):
                break
            _wait(walk, 0, askers, size, size + len(known), 0)
            for rarity in known:
                walk.known[size] = rarity
                size += 1
                if not walk.row_of[rarity]:
                    walk.rarity[rows] = rarity
                    rows += 1
                walk.row_of[rarity] += 1
            walk.askers[askers], walk.best[askers] = asker, crowds[asker]
            askers += 1
        taken += 1
    table.shape[ROWS] = rows
    walk.meter[SPENT] += size + table.shape[HOLDERS] // 8
    return taken, askers, size


@step
def _wait(walk: Walk, depth: int, asker: int, at: int, end: int, row: int) -> None:
    level, seat = np.uint64(depth), walk.bucket_start[row] + walk.bucket_size[depth, row]
    walk.buckets[level, seat, 0], walk.buckets[level, seat, 1], walk.buckets[level, seat, 2] = asker, at, end
    walk.bucket_size[level, row] += 1
    walk.waiting[level, row >> 6] |= _ONE << np.uint64(row & 63)


@step
def _walk(holdings: Holdings, table: BitTable, walk: Walk, k: int, enough: int) -> None:
    known, counted, floors, words = walk.known, walk.counted, walk.floors, table.shape[WORDS]
    depth = visit = 0
    floored = table.shape[ROWS]  # the first row that has floors
    walk.path[0], walk.budget[0] = 0, k
    while depth >= 0 and walk.meter[SPENT] <= walk.meter[ALLOWED]:
        word, waiting = walk.path[depth] >> 6, walk.waiting[depth]
        while word < table.shape[ROWS] >> 6 and not waiting[word]:
            word += 1
        if not waiting[word]:
            depth -= 1
            continue
        row = 64 * word + popcount(~waiting[word] & (waiting[word] - _ONE))
        waiting[word] &= waiting[word] - _ONE
        walk.path[depth], walk.ready[depth] = row, 0
        visit = (visit + (1 << 32)) & (1 << 62) - 1
        if not visit:
            for i in range(table.shape[ROWS]):
                counted[i] = 0
            visit = 1 << 32
        budget, deeper = walk.budget[depth], False
        left, steps = budget - walk.cost[row], 8
        bucket = walk.buckets[depth, walk.bucket_start[row] :][: walk.bucket_size[depth, row]]
        walk.bucket_size[depth, row] = 0
        if left == 2:
            tries = 0
            for i in range(len(bucket)):
                tries += signed(bucket[i, 2] - bucket[i, 1]) * (walk.best[bucket[i, 0]] > 1)
            floored, upto = worth_counting(table, row, tries)
            if upto:
                prefix = _prefix(holdings, table, walk, depth, 0, upto)
                steps += count_floors(holdings, table, floors, prefix, floored, walk.cost, enough)
        for i in range(len(bucket)):
            prefetch(known, bucket[min(i + AHEAD, len(bucket) - 1), 1] + 1)
            a, at, end = bucket[i, 0], signed(bucket[i, 1] + 1), signed(bucket[i, 2])
            best, rest = signed(walk.best[a]), known[at:end]
            steps += 8
            if best == 1:
                continue
            if left == 0 or (left > 0 and not len(rest)):
                best = min(best, _count(holdings, table, walk, depth, row, visit, best))
            elif left == 1:
                has_floors = budget == 2 and row >= floored
                for other in rest:
                    if has_floors and floor_of(floors, floored, row, other) >= best:
                        break
                    if counted[other] < visit + best:
                        best = min(best, _count(holdings, table, walk, depth, signed(other), visit, best))
                    steps += 1
            elif left > 1:
                # Whoever fits all that the asker has left is in every crowd from here on.
                if _many_choices(len(rest), left, words) and _all_fit(holdings, table, walk, depth, rest, best):
                    continue
                first = first_open(floors, floored, known, at, end, best) if left == 2 else at
                if first == at or first + 1 < end:
                    _wait(walk, depth + 1, a, first, end, known[first])
                    deeper = True
            walk.best[a] = best
            # An instance that cannot use up the budget lies within one that started an item earlier.
            if depth and end - at >= budget:
                at = first_open(floors, floored, known, at, end, best) if budget == 2 else at
                if end - at >= budget:
                    _wait(walk, depth, a, at, end, known[at])
        walk.meter[SPENT] += steps
        if deeper:
            depth += 1
            walk.path[depth], walk.budget[depth] = row, left


@step
def _many_choices(items: int, choose: int, words: int) -> bool:
    """Whether trying every choice would cost more than one count over all the items."""
    choices, enough = 1.0, 2.0 * (items + 4) * (words + 4)
    for i in range(min(choose, items - choose)):
        choices *= (items - i) / (i + 1.0)
        if choices > enough:
            return True
    return False


@inline
def _prefix(holdings: Holdings, table: BitTable, walk: Walk, depth: int, first: int, last: int) -> Words:
    """Some words of the AND of the path's rows, computed when first needed."""
    if last > walk.ready[depth]:
        if last > table.shape[FILLED]:
            walk.meter[SPENT] += fill(holdings, table, last)
        for level in range(depth + 1):
            ready = walk.ready[level]
            if ready < last:
                row = table.bits[walk.path[level] * table.shape[WORDS] + ready :]
                intersect(walk.prefix[level - 1][ready:] if level else row, row, walk.prefix[level][ready:last])
                walk.ready[level] = last
    words: Words = walk.prefix[depth][first:last]
    return words


@step
def _count(holdings: Holdings, table: BitTable, walk: Walk, depth: int, row: int, visit: int, limit: int) -> int:
    """The people who fit the prefix and one more row, counted at least up to `limit`."""
    if walk.counted[row] < visit:
        too_costly = row != walk.path[depth] and walk.cost[row] > 1
        walk.counted[row], walk.progress[row] = visit + _LOW_HALF * too_costly, 0
    people, word, carry = walk.counted[row] - visit, walk.progress[row] >> 1, np.uint64(walk.progress[row] & 1)
    words = table.shape[WORDS]
    while word < words and people < limit:
        last = min(words, word + min(max(word, _FIRST_WORDS), _SPAN_WORDS))
        prefix = _prefix(holdings, table, walk, depth, word, last)
        found, carry = people_in_both(
            prefix, table.bits[row * words + word :], table.ends[word:], holdings.rotating, carry
        )
        walk.meter[SPENT] += 8 + (last - word) // 4
        people, word = people + found, last
    walk.counted[row], walk.progress[row] = visit + people, 2 * word + signed(carry)
    return signed(people)


@step
def _all_fit(holdings: Holdings, table: BitTable, walk: Walk, depth: int, rows: Ids, limit: int) -> bool:
    """Whether at least `limit` people fit the prefix and all the rows."""
    people, word, carry, words = 0, 0, np.uint64(0), table.shape[WORDS]
    while word < words and people < limit:
        last = min(words, word + min(max(word, _FIRST_WORDS), _SPAN_WORDS))
        both, span = _prefix(holdings, table, walk, depth, word, last), walk.span[: last - word]
        for row in rows:
            intersect(both, table.bits[row * words + word :], span)
            both = span
        found, carry = people_in_both(span, span, table.ends[word:], holdings.rotating, carry)
        walk.meter[SPENT] += len(rows) * (4 + (last - word) // 4)
        people, word = people + found, last
    return people >= limit
