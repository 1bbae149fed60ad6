"""The compiled part of `subsequences`.

Patterns grow depth first from their first item, the *root*, as in PrefixSpan (Pei et al. 2001).
A pattern carries its *matches*: for each profile that has it, the earliest record where it ends.
Only patterns that an *asker* has are grown: a profile whose smallest crowd is still open.
"""

from typing import NamedTuple

import numpy as np

from release_audit.engine.compiled import AHEAD, Ids, Keys, inline, kernel, prefetch, signed, step
from release_audit.engine.last_pairs import Pairs, finish_by_pairs, new_pairs, pairs_pay
from release_audit.engine.sequences import (
    FOLLOWING,
    FROM,
    ITEM,
    OWNER,
    PREVIOUS,
    PROFILE,
    RECORD,
    TO,
    Sequences,
    write_match,
)
from release_audit.engine.shards import ALLOWED, SPENT

_FIRST_SAMPLE = 32
_SCAN = np.uint64(48)
_LOOK_UP = 16  # steps of a scan that cost as much as finding one record


class _Tallies(NamedTuple):
    """For each item, about the current pattern followed by it."""

    matches: Ids
    crowd: Ids
    last_person: Ids
    needed: Ids  # how many more people any asker needs it to have
    cursor: Keys  # where its next match goes
    begin: Keys  # where its first match goes
    touched: Ids  # the items with any match
    grow: Ids  # the items to extend the pattern by: first all that askers need, then those that a sample left open
    size: Ids  # the `matches` of those
    asked: Ids  # the items that askers have next, where some match is long
    some: Ids  # those of them that one match has
    pairs: Pairs


def narrow(sequences: Sequences, k: int, first: int, last: int, crowds: Ids, meter: Keys) -> None:
    """Lower `crowds` to the smallest that the patterns of up to k items with the given roots reach."""
    items = len(sequences.roots)
    matches, crowd, last_person, needed, touched, grow, size, asked, some = np.zeros((9, items + 1), np.uint32)
    cursor, begin = np.zeros((2, items), np.int64)
    tallies = _Tallies(
        matches, crowd, last_person, needed, cursor, begin, touched, grow, size, asked, some, new_pairs(items)
    )
    stack = np.empty((2 + len(sequences.person) + (k - 2) * len(sequences.latest), 4), np.uint32)
    todo = np.empty((k * items + 1, 5), np.int64)
    _narrow(sequences, tallies, stack, todo, sequences.roots[first:last], k, crowds, meter)


@kernel
def _narrow(
    sequences: Sequences, tallies: _Tallies, stack: Ids, todo: Keys, roots: Ids, k: int, crowds: Ids, meter: Keys
) -> None:
    for root in roots:
        firsts = sequences.root_match[sequences.root_start[root] : sequences.root_start[root + 1]]
        for i, record in enumerate(firsts, 1):
            p = sequences.records[record, PROFILE]
            ahead = sequences.records[record, FOLLOWING]
            write_match(stack, np.uint64(i), np.uint64(record), p, sequences.latest_start[p], ahead)
        _walk(sequences, tallies, stack, todo, _push(todo, 0, k - 1, 1, 1 + len(firsts), 0, -1), crowds, meter)


@step
def _push(todo: Keys, waiting: int, left: int, begin: int, end: int, reach: int, sampled: int) -> int:
    """Queue a pattern: how many items it may grow by, and where its matches lie in the stack.

    `sampled` is its last item if those are only some of its matches, else -1. `reach` is 0, or
    how many of them to sample for a second try at the longer patterns that a sample left open.
    """
    todo[waiting, 0], todo[waiting, 1], todo[waiting, 2] = left, begin, end
    todo[waiting, 3], todo[waiting, 4] = reach, sampled
    return waiting + 1


@step
def _walk(
    sequences: Sequences, tallies: _Tallies, stack: Ids, todo: Keys, waiting: int, crowds: Ids, meter: Keys
) -> None:
    growing = 0
    while waiting and meter[SPENT] <= meter[ALLOWED]:
        waiting -= 1
        left, begin, top, reach, sampled = todo[waiting]
        here = stack[begin:top]
        if not reach:
            askers = 0
            for i in range(len(here)):
                askers += crowds[here[i, OWNER]] > 1
            few = 8 * askers < len(here)
            if left == 2 and not few and pairs_pay(sequences, tallies.pairs, len(here)):
                meter[SPENT] += finish_by_pairs(sequences, tallies.pairs, here, stack[top:], crowds)
                continue
            asked = (
                _list_asked(sequences, tallies, here, crowds) if len(sequences.item_record) else len(sequences.roots)
            )
            if sampled >= 0 or (few and left == 1):
                touched, short = _count_needed(sequences, tallies, here, crowds, asked, meter)
            else:
                touched = short = _count_all(sequences, tallies, here, asked, meter)
            if sampled >= 0:
                tallies.grow[growing] = sampled
                growing += short > 0
            elif short:
                _lower(sequences, tallies, here, crowds, left, meter)
            for item in tallies.touched[:touched]:
                if tallies.cursor[item]:
                    tallies.grow[growing], tallies.size[item] = item, tallies.matches[item]
                    growing += 1
                tallies.matches[item] = tallies.crowd[item] = tallies.last_person[item] = tallies.needed[item] = 0
            # Where askers are few, the busiest matches alone mostly show that their crowds are no smaller.
            reach = _FIRST_SAMPLE if few and left == 2 else len(here)
        if left == 1 or not growing:
            continue
        if reach < len(here):
            waiting = _push(todo, waiting, left, begin, top, 4 * reach, -1)
        for item in tallies.grow[:growing]:
            tallies.cursor[item] = tallies.begin[item] = top
            top += tallies.size[item]
        meter[SPENT] += _extend(sequences, tallies, here, reach, growing, crowds, stack)
        for item in tallies.grow[:growing]:
            begin, end, tallies.cursor[item] = tallies.begin[item], tallies.cursor[item], 0
            some = end - begin < tallies.size[item]
            waiting = _push(todo, waiting, left - 1, begin, end, 0, signed(item) if some else -1)
        growing = 0


@step
def _list_asked(sequences: Sequences, tallies: _Tallies, here: Ids, crowds: Ids) -> int:
    count = 0
    for i in range(len(here)):
        if crowds[here[i, OWNER]] > 1:
            for item in sequences.latest[here[i, FROM] : here[i, TO]]:
                tallies.asked[count] = item
                count += tallies.needed[item] == 0
                tallies.needed[item] = 1
    for item in tallies.asked[:count]:
        tallies.needed[item] = 0
    return count


@step
def _next_record(sequences: Sequences, item: int, record: int, profile: int) -> int:
    """A profile's first record with an item after another record, or 0."""
    low, end = signed(sequences.item_start[item]), signed(sequences.item_start[item + 1])
    high = end
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sequences.item_record[middle] <= record else (low, middle)
    found = signed(sequences.item_record[low]) if low < end else 0
    return found if found < sequences.start[profile + 1] else 0


@inline
def _nexts(sequences: Sequences, tallies: _Tallies, here: Ids, i: int, asked: int) -> Ids:
    """The items that can extend a match. If it has far more than the askers do, only theirs."""
    nexts: Ids = sequences.latest[here[i, FROM] : here[i, TO]]
    if len(nexts) > _LOOK_UP * asked:
        count = 0
        for item in tallies.asked[:asked]:
            tallies.some[count] = item
            count += _next_record(sequences, item, here[i, RECORD], here[i, OWNER]) > 0
        nexts = tallies.some[:count]
    return nexts


@step
def _count_all(sequences: Sequences, tallies: _Tallies, here: Ids, asked: int, meter: Keys) -> int:
    """Count each next item's matches and people, and return how many items have any."""
    matches, crowd, touched, latest = tallies.matches, tallies.crowd, tallies.touched, sequences.latest
    count = steps = 0
    for i in range(len(here)):
        prefetch(latest, here[min(i + AHEAD, len(here) - 1), FROM])
        nexts = _nexts(sequences, tallies, here, i, asked)
        steps += 8 + len(nexts)
        for item in nexts:
            if not matches[item]:
                touched[count] = item
                count += 1
            matches[item] += 1
        if sequences.rotating:
            who = sequences.person[here[i, OWNER]] + 1
            for item in nexts:
                crowd[item] += tallies.last_person[item] != who
                tallies.last_person[item] = who
    if not sequences.rotating:
        for item in touched[:count]:
            crowd[item] = matches[item]
    meter[SPENT] += steps
    return count


@step
def _count_needed(
    sequences: Sequences, tallies: _Tallies, here: Ids, crowds: Ids, asked: int, meter: Keys
) -> tuple[int, int]:
    """Count people on the askers' next items only, and no further than the askers' crowds.

    Returns how many items those are, and how many of them fall short.
    """
    needed, count, steps = tallies.needed, 0, len(here)
    for i in range(len(here)):
        best = crowds[here[i, OWNER]]
        if best > 1:
            for item in sequences.latest[here[i, FROM] : here[i, TO]]:
                tallies.touched[count] = item
                count += needed[item] == 0
                needed[item] = max(needed[item], best)
    short = count
    for i in range(len(here)):
        if not short:
            break
        who, nexts = sequences.person[here[i, OWNER]] + 1, _nexts(sequences, tallies, here, i, asked)
        steps += 8 + len(nexts)
        for item in nexts:
            if needed[item] and tallies.last_person[item] != who:
                tallies.last_person[item] = who
                tallies.crowd[item] += 1
                needed[item] -= 1
                short -= needed[item] == 0
    meter[SPENT] += steps
    return count, short


@step
def _lower(sequences: Sequences, tallies: _Tallies, here: Ids, crowds: Ids, left: int, meter: Keys) -> None:
    """Lower the askers' crowds, and mark the next items that they still need."""
    steps = 0
    for i in range(len(here)):
        best = crowds[here[i, OWNER]]
        if best > 1:
            nexts = sequences.latest[here[i, FROM] : here[i, TO]]
            # Eight at a time, repeating the last, spares most profiles an unpredictable loop.
            for first in range(0, len(nexts), 8):
                for j in range(8):
                    best = min(best, tallies.crowd[nexts[np.uint64(min(first + j, len(nexts) - 1))]])
            crowds[here[i, OWNER]] = best
            steps += 8 + len(nexts)
            if best > 1 and left > 1 and not _covered(sequences, here, i, left, best):
                for item in nexts:
                    tallies.cursor[item] = -1
    meter[SPENT] += steps


@step
def _covered(sequences: Sequences, here: Ids, asker: int, left: int, best: int) -> bool:
    """Whether `best` people have all the rest of an asker's sequence, and so every pattern in it."""
    records = sequences.records
    rest = records[here[asker, RECORD] + 1 : sequences.start[here[asker, OWNER] + 1]]
    if best > len(here) or float(here[asker, TO] - here[asker, FROM]) ** left <= 16.0 * len(here) * len(rest):
        return False
    people, last_person = 0, -1
    for i in range(len(here)):
        p, found = here[i, OWNER], 0
        if sequences.start[p + 1] - sequences.start[p] > sequences.long:
            at = signed(here[i, RECORD])
            for item in rest[:, ITEM]:
                at = _next_record(sequences, item, at, p)
                if not at:
                    break
                found += 1
        else:
            for record in range(here[i, RECORD] + 1, sequences.start[p + 1]):
                found += found < len(rest) and records[record, ITEM] == rest[found, ITEM]
        if found == len(rest) and sequences.person[p] != last_person:
            people, last_person = people + 1, signed(sequences.person[p])
    return people >= best


@step
def _extend(
    sequences: Sequences, tallies: _Tallies, here: Ids, reach: int, growing: int, crowds: Ids, stack: Ids
) -> int:
    """Extend the first `reach` matches, and all the askers', by each marked item. Returns the steps taken."""
    records, cursor, steps = sequences.records, tallies.cursor, 0
    for i in range(len(here)):
        if i >= reach and crowds[here[i, OWNER]] <= 1:
            continue
        prefetch(records, 4 * here[min(i + AHEAD, len(here) - 1), RECORD] + 4)
        wanted, profile, first, last = 0, here[i, OWNER], here[i, FROM], here[i, TO]
        if sequences.start[profile + 1] - sequences.start[profile] > sequences.long:
            for item in tallies.grow[:growing]:
                found = np.uint64(_next_record(sequences, item, here[i, RECORD], profile))
                if found:
                    write_match(stack, np.uint64(cursor[item]), found, profile, first, records[found, FOLLOWING])
                    cursor[item] += 1
            steps += _LOOK_UP * growing
            continue
        for item in sequences.latest[first:last]:
            wanted += cursor[item] != 0
        record = after = np.uint64(here[i, RECORD] + 1)
        while wanted and record - after < _SCAN:
            # An unwanted record is written too, to the spare row 0: that is quicker than a branch.
            at = cursor[records[record, ITEM]]
            match = (records[record, PREVIOUS] <= after) & (at != 0)
            write_match(stack, np.uint64(at * match), record, profile, first, records[record, FOLLOWING])
            cursor[records[record, ITEM]] = at + match
            wanted -= match
            record += np.uint64(1)
        steps += 8 + signed(record - after) + last - first
        # What a short scan missed is rare in this profile, and is found sooner from its last record back.
        for j in range(first, last if wanted else first):
            item = sequences.latest[j]
            at = cursor[item]
            if at and (at == tallies.begin[item] or stack[at - 1, OWNER] != profile):
                record = np.uint64(sequences.latest_record[j])
                while records[record, PREVIOUS] > after:
                    record = np.uint64(records[record, PREVIOUS] - 1)
                    steps += 2
                write_match(stack, np.uint64(at), record, profile, first, records[record, FOLLOWING])
                cursor[item] = at + 1
    return steps
