"""Profiles as linked records, for the search of sequences with gaps."""

from typing import NamedTuple

import numpy as np

from release_audit.engine.compiled import Ids, kernel, signed, step

# A record holds its item; the last record before it with that item, plus 1; its profile; and
# where, in `latest`, the distinct items that come after it end.
ITEM, PREVIOUS, PROFILE, FOLLOWING = range(4)
# A match holds its record, its profile, and the part of `latest` that can extend it.
RECORD, OWNER, FROM, TO = range(4)


class Sequences(NamedTuple):
    """Profiles, busiest first."""

    rotating: bool  # whether any person has several profiles
    start: Ids
    person: Ids
    records: Ids
    latest_start: Ids  # each profile's distinct items, the one that occurs latest first
    latest: Ids
    latest_record: Ids
    roots: Ids  # the items, rarest first
    root_start: Ids  # for each item, its first record in each profile
    root_match: Ids
    # A profile with more records than `long` is not scanned, but searched in these: each item's records, if any is so.
    long: int
    item_start: Ids
    item_record: Ids


@kernel
def link(start: Ids, item: Ids, item_count: int) -> tuple[Ids, Ids, Ids, Ids]:
    """The `records`, `latest_start`, `latest` and `latest_record` of `Sequences`."""
    records = np.empty((len(item), 4), np.uint32)
    latest_start, latest = np.zeros(len(start), np.uint32), np.empty(len(item) + 1, np.uint32)
    latest_record, seen = np.empty(len(item) + 1, np.uint32), np.zeros(item_count, np.uint32)
    size = 0
    for p in range(len(start) - 1):
        for i in range(start[p], start[p + 1]):
            records[i, ITEM], records[i, PREVIOUS], records[i, PROFILE] = item[i], seen[item[i]], p
            seen[item[i]] = i + 1
        for i in range(signed(start[p + 1]) - 1, signed(start[p]) - 1, -1):
            records[i, FOLLOWING], latest[size], latest_record[size] = size, item[i], i
            size += seen[item[i]] != 0
            seen[item[i]] = 0
        latest_start[p + 1] = size
    return records, latest_start, latest[:size], latest_record[:size]


@step
def write_match(stack: Ids, at: np.uint64, record: np.uint64, profile: int, first: int, last: int) -> None:
    stack[at, RECORD], stack[at, OWNER], stack[at, FROM], stack[at, TO] = record, profile, first, last
