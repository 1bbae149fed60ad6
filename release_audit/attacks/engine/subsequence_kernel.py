"""The compiled part of `subsequences`.

Patterns grow depth first from their first item, the *root*, as in PrefixSpan (Pei et al. 2001).
A pattern carries its *matches*: for each profile that has it, the earliest record where it ends.
Only patterns that an *asker* has are grown: a profile whose smallest crowd is still open.
"""

from typing import NamedTuple

import numpy as np

from release_audit.attacks.engine.compiled import Ids, Keys, kernel, prefetch, signed, step
from release_audit.attacks.engine.shards import ALLOWED, SPENT

# A record holds its item; the last record before it with that item, plus 1; its profile; and
# where, in `latest`, the distinct items that come after it end.
ITEM, PREVIOUS, PROFILE, AHEAD = range(4)
# A match holds its record, its profile, and the part of `latest` that can extend it.
_RECORD, _PROFILE, _FROM, _TO = range(4)
_LOOKAHEAD = 12
_FIRST_SAMPLE = 64


class Sequences(NamedTuple):
    """Profiles, busiest first."""

    rotating: bool  # whether any person has several profiles
    start: Ids
    person: Ids
    records: Ids
    latest_start: Ids  # each profile's distinct items, the one that occurs latest first
    latest: Ids
    roots: Ids  # the items, rarest first
    root_start: Ids  # for each item, its first record in each profile
    root_match: Ids


class _Tallies(NamedTuple):
    """For each item, about the current pattern followed by it."""

    matches: Ids
    crowd: Ids
    last_person: Ids
    needed: Ids  # the largest open crowd of any asker who has it
    cursor: Keys  # where its next match goes
    begin: Keys  # where its first match goes
    touched: Ids  # the items with any match
    retry: Ids  # whether a sample of its matches was too small


@kernel
def link(start: Ids, item: Ids, item_count: int) -> tuple[Ids, Ids, Ids]:
    """The `records`, `latest_start` and `latest` of `Sequences`."""
    records = np.empty((len(item), 4), np.uint32)
    latest_start, latest = np.zeros(len(start), np.uint32), np.empty(len(item) + 1, np.uint32)
    seen = np.zeros(item_count, np.uint32)
    size = 0
    for p in range(len(start) - 1):
        for i in range(start[p], start[p + 1]):
            records[i, ITEM], records[i, PREVIOUS], records[i, PROFILE] = item[i], seen[item[i]], p
            seen[item[i]] = i + 1
        for i in range(signed(start[p + 1]) - 1, signed(start[p]) - 1, -1):
            records[i, AHEAD], latest[size] = size, item[i]
            size += seen[item[i]] != 0
            seen[item[i]] = 0
        latest_start[p + 1] = size
    return records, latest_start, latest[:size]


def narrow(sequences: Sequences, k: int, first: int, last: int, crowds: Ids, meter: Keys) -> None:
    """Lower `crowds` to the smallest that the patterns of up to k items with the given roots reach."""
    items = len(sequences.roots)
    matches, crowd, last_person, needed, touched, retry = np.zeros((6, items + 1), np.uint32)
    cursor, begin = np.zeros((2, items), np.int64)
    tallies = _Tallies(matches, crowd, last_person, needed, cursor, begin, touched, retry)
    stack = np.empty((len(sequences.person) + (k - 2) * len(sequences.latest), 4), np.uint32)
    todo = np.empty((k * items + 1, 5), np.int64)
    _narrow(sequences, tallies, stack, todo, sequences.roots[first:last], k, crowds, meter)


@kernel
def _narrow(
    sequences: Sequences, tallies: _Tallies, stack: Ids, todo: Keys, roots: Ids, k: int, crowds: Ids, meter: Keys
) -> None:
    for root in roots:
        firsts = sequences.root_match[sequences.root_start[root] : sequences.root_start[root + 1]]
        for i, record in enumerate(firsts):
            p = sequences.records[record, PROFILE]
            stack[i, _RECORD], stack[i, _PROFILE] = record, p
            stack[i, _FROM], stack[i, _TO] = sequences.latest_start[p], sequences.records[record, AHEAD]
        _walk(sequences, tallies, stack, todo, _push(todo, 0, k - 1, 0, len(firsts), 0, -1), crowds, meter)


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
    retries = 0
    while waiting and meter[SPENT] <= meter[ALLOWED]:
        waiting -= 1
        left, begin, top, reach, sampled = todo[waiting]
        if reach and not retries:
            continue
        here, askers = stack[begin:top], 0
        for i in range(len(here)):
            askers += crowds[here[i, _PROFILE]] > 1
        few = 8 * askers < len(here)
        open_items = _mark_needs(sequences, tallies, here, crowds) if sampled >= 0 or (few and left == 1) else -1
        count, open_items = _count(sequences, tallies, here, open_items, meter)
        touched = tallies.touched[:count]
        if sampled >= 0:
            tallies.retry[sampled] = open_items > 0
            retries += open_items > 0
        elif open_items and _lower(sequences, tallies, here, crowds, left, meter):
            if reach:
                for item in touched:
                    tallies.cursor[item] *= tallies.retry[item]
            # Where askers are few, the busiest matches alone mostly show that their crowds are no smaller.
            reach, retries = reach or (_FIRST_SAMPLE if few and left == 2 else len(here)), 0
            if reach < len(here):
                waiting = _push(todo, waiting, left, begin, top, 4 * reach, -1)
            for item in touched:
                if tallies.cursor[item]:
                    tallies.cursor[item] = tallies.begin[item] = top
                    top += tallies.matches[item]
            meter[SPENT] += _extend(sequences, tallies, here, reach, crowds, stack)
            for item in touched:
                begin, end = tallies.begin[item], tallies.cursor[item]
                tallies.retry[item] = 0
                if end:
                    some = end - begin < tallies.matches[item]
                    waiting = _push(todo, waiting, left - 1, begin, end, 0, signed(item) if some else -1)
        for item in touched:
            tallies.matches[item] = tallies.crowd[item] = tallies.last_person[item] = 0
            tallies.needed[item] = tallies.cursor[item] = 0


@step
def _mark_needs(sequences: Sequences, tallies: _Tallies, here: Ids, crowds: Ids) -> int:
    """Note how far each item's crowd must be counted, and return how many items need a count."""
    items = 0
    for i in range(len(here)):
        best = crowds[here[i, _PROFILE]]
        if best > 1:
            for item in sequences.latest[here[i, _FROM] : here[i, _TO]]:
                items += tallies.needed[item] == 0
                tallies.needed[item] = max(tallies.needed[item], best)
    return items


@step
def _count(sequences: Sequences, tallies: _Tallies, here: Ids, open_items: int, meter: Keys) -> tuple[int, int]:
    """Count each next item's matches and people. Returns how many items have any, and how many stay open.

    Stops early once `open_items`, if not -1, have the crowds that they need.
    """
    matches, crowd, touched, latest = tallies.matches, tallies.crowd, tallies.touched, sequences.latest
    count = steps = 0
    for i in range(len(here)):
        if not open_items:
            break
        prefetch(latest, here[min(i + _LOOKAHEAD, len(here) - 1), _FROM])
        nexts = latest[here[i, _FROM] : here[i, _TO]]
        steps += 8 + len(nexts)
        if open_items < 0 and not sequences.rotating:
            for item in nexts:
                if not matches[item]:
                    touched[count] = item
                    count += 1
                matches[item] += 1
            continue
        who = sequences.person[here[i, _PROFILE]] + 1
        for item in nexts:
            touched[count] = item
            count += matches[item] == 0
            matches[item] += 1
            if tallies.last_person[item] != who:
                tallies.last_person[item] = who
                crowd[item] += 1
                open_items -= crowd[item] == tallies.needed[item]
    if open_items < 0 and not sequences.rotating:
        for item in touched[:count]:
            crowd[item] = matches[item]
    meter[SPENT] += steps + len(here)
    return count, open_items


@step
def _lower(sequences: Sequences, tallies: _Tallies, here: Ids, crowds: Ids, left: int, meter: Keys) -> bool:
    """Lower the askers' crowds, mark the next items that they still need, and say if there are any."""
    grow, steps = False, 0
    for i in range(len(here)):
        best = crowds[here[i, _PROFILE]]
        if best > 1:
            nexts = sequences.latest[here[i, _FROM] : here[i, _TO]]
            for item in nexts:
                best = min(best, tallies.crowd[item])
            crowds[here[i, _PROFILE]] = best
            steps += 8 + len(nexts)
            if best > 1 and left > 1 and not _covered(sequences, here, i, left, best):
                grow = True
                for item in nexts:
                    tallies.cursor[item] = -1
    meter[SPENT] += steps
    return grow


@step
def _covered(sequences: Sequences, here: Ids, asker: int, left: int, best: int) -> bool:
    """Whether `best` people have all the rest of an asker's sequence, and so every pattern in it."""
    records = sequences.records
    rest = records[here[asker, _RECORD] + 1 : sequences.start[here[asker, _PROFILE] + 1]]
    if best > len(here) or float(here[asker, _TO] - here[asker, _FROM]) ** left <= 16.0 * len(here) * len(rest):
        return False
    people, last_person = 0, -1
    for i in range(len(here)):
        p, found = here[i, _PROFILE], 0
        for record in range(here[i, _RECORD] + 1, sequences.start[p + 1]):
            found += found < len(rest) and records[record, ITEM] == rest[found, ITEM]
        if found == len(rest) and sequences.person[p] != last_person:
            people, last_person = people + 1, signed(sequences.person[p])
    return people >= best


@step
def _extend(sequences: Sequences, tallies: _Tallies, here: Ids, reach: int, crowds: Ids, stack: Ids) -> int:
    """Extend the first `reach` matches, and all the askers', by each marked item. Returns the steps taken."""
    records, cursor, steps = sequences.records, tallies.cursor, 0
    for i in range(len(here)):
        if i >= reach and crowds[here[i, _PROFILE]] <= 1:
            continue
        prefetch(records, 4 * here[min(i + _LOOKAHEAD, len(here) - 1), _RECORD] + 4)
        wanted = 0
        for item in sequences.latest[here[i, _FROM] : here[i, _TO]]:
            wanted += cursor[item] != 0
        record = after = np.uint64(here[i, _RECORD] + 1)
        while wanted:
            at = cursor[records[record, ITEM]]
            if (records[record, PREVIOUS] <= after) & (at != 0):
                stack[at, _RECORD], stack[at, _PROFILE] = record, here[i, _PROFILE]
                stack[at, _FROM], stack[at, _TO] = here[i, _FROM], records[record, AHEAD]
                cursor[records[record, ITEM]] = at + 1
                wanted -= 1
            record += np.uint64(1)
        steps += 8 + signed(record - after)
    return steps
