"""The holders of one root as a table of bits: a row for each item of interest, a bit for each holder.

A crowd is the number of people left in the AND of some rows. The table is filled only as far as
it is read, since most counts stop early.
"""

from typing import NamedTuple

import numpy as np

from release_audit.engine.compiled import AHEAD, Ids, Keys, Words, popcount, prefetch, step

_TABLE_WORDS = 1 << 22
_ONE = np.uint64(1)
HOLDERS, WORDS, FILLED, ROWS = range(4)


class Holdings(NamedTuple):
    """Who holds what. Profiles come busiest first."""

    rotating: bool  # whether any person has several profiles
    start: Ids
    item: Ids
    person: Ids
    holder_start: Ids  # the profiles that hold each item
    holder: Ids
    low: Ids  # a known item is matched by the held items from low to high - 1
    high: Ids


class BitTable(NamedTuple):
    shape: Keys  # indexed by HOLDERS, WORDS, FILLED and ROWS
    bits: Words
    ends: Words  # the bit of each person's last profile
    holders: Ids
    per_person: Ids
    rows: Keys  # (item, row) pairs in ascending order
    enter: Ids  # a held item fits the entries of `rows` from enter to leave - 1
    leave: Ids
    toggles: Words


def new_table(holdings: Holdings, most_rows: int, fewest_rows: int) -> BitTable:
    items, profiles = len(holdings.low), len(holdings.person)
    words = profiles // 64 + 1
    return BitTable(
        shape=np.zeros(4, np.int64),
        bits=np.empty(max(min(_TABLE_WORDS, most_rows * words), fewest_rows * words), np.uint64),
        ends=np.empty(words, np.uint64),
        holders=np.empty(profiles, np.uint32),
        per_person=np.zeros(2 * profiles * holdings.rotating, np.uint32),
        rows=np.empty(most_rows, np.int64),
        enter=np.zeros(items, np.uint32),
        leave=np.zeros(items, np.uint32),
        toggles=np.zeros(most_rows + 1, np.uint64),
    )


@step
def seat_holders(holdings: Holdings, table: BitTable, root: int) -> None:
    """Give each holder of the root a bit, with one person's profiles side by side."""
    holders = holdings.holder[holdings.holder_start[holdings.low[root]] : holdings.holder_start[holdings.high[root]]]
    table.shape[HOLDERS], table.shape[WORDS] = len(holders), (len(holders) + 63) // 64
    if not holdings.rotating:
        for seat in range(len(holders)):
            table.holders[seat] = holders[seat]
        return
    waiting, next_seat = table.per_person[: len(holdings.person)], table.per_person[len(holdings.person) :]
    for word in range(table.shape[WORDS]):
        table.ends[word] = 0
    for profile in holders:
        waiting[holdings.person[profile]] += 1
    seated = 0
    for profile in holders:
        person = holdings.person[profile]
        if waiting[person]:
            next_seat[person] = seated
            seated += waiting[person]
            waiting[person] = 0
            table.ends[(seated - 1) >> 6] |= _ONE << np.uint64((seated - 1) & 63)
        table.holders[next_seat[person]] = profile
        next_seat[person] += 1


@step
def label_rows(holdings: Holdings, table: BitTable, on: int) -> None:
    """Note which rows each held item fits or, with `on` = 0, wipe those notes."""
    rows = table.rows[: table.shape[ROWS]]
    for i in range(len(rows)):
        low, high = holdings.low[rows[i] >> 32], holdings.high[rows[i] >> 32]
        entering = table.enter[max(low, holdings.high[rows[i - 1] >> 32]) if i else low : high]
        leaving = table.leave[low : min(high, holdings.low[rows[i + 1] >> 32]) if i + 1 < len(rows) else high]
        for j in range(len(entering)):
            entering[j] = on * i
        for j in range(len(leaving)):
            leaving[j] = on * (i + 1)
    table.shape[FILLED] = 0


@step
def fill(holdings: Holdings, table: BitTable, upto: int) -> int:
    """Fill the table up to a word, and return the steps taken.

    A held item toggles its holder's bit on at the first row that it fits, and off after the last.
    """
    words, rows, toggles, steps = table.shape[WORDS], table.rows[: table.shape[ROWS]], table.toggles, 0
    holders = table.holders[: table.shape[HOLDERS]]
    for word in range(table.shape[FILLED], upto):
        bit = _ONE
        for seat in range(64 * word, min(64 * word + 64, len(holders))):
            prefetch(holdings.start, holders[min(seat + 2 * AHEAD, len(holders) - 1)])
            profile, later = holders[seat], holdings.start[holders[min(seat + AHEAD, len(holders) - 1)]]
            prefetch(holdings.item, later)
            prefetch(holdings.item, later + 16)
            held = holdings.item[holdings.start[profile] : holdings.start[profile + 1]]
            for item in held:
                toggles[table.enter[item]] ^= bit
                toggles[table.leave[item]] ^= bit
            bit <<= _ONE
            steps += len(held)
        running = np.uint64(0)
        for i in range(len(rows)):
            running ^= toggles[i]
            toggles[i] = 0
            table.bits[(rows[i] & 0xFFFFFFFF) * words + word] = running
        toggles[len(rows)] = 0
        table.shape[FILLED] = word + 1
        steps += len(rows)
    return steps


@step
def people_in_both(left: Words, right: Words, ends: Words, rotating: bool, carry: np.uint64) -> tuple[int, np.uint64]:
    """Count the people in `left` AND `right`.

    Someone whose bits run on past the end is not counted yet: `carry` says whether one of them was set.
    """
    people = 0
    if not rotating:
        for word in range(len(left)):
            people += popcount(left[word] & right[word])
        return people, carry
    for word in range(len(left)):
        # Adding ones to all but a person's last bit carries into that bit if any of them is set.
        both, inner = left[word] & right[word], ~ends[word]
        partial = (both & inner) + inner
        total = partial + carry
        carry = np.uint64((partial < inner) | (total < partial))
        people += popcount((total | both) & ends[word])
    return people, carry


@step
def intersect(left: Words, right: Words, out: Words) -> None:
    for word in range(len(out)):
        out[word] = left[word] & right[word]
