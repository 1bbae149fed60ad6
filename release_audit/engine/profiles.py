"""Profiles: the lists of items that an attacker can tell apart, and the people behind them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from release_audit.engine.arrays import counts, offsets, pair, ranges
from release_audit.engine.codes import scatter_hash
from release_audit.engine.compiled import AHEAD, Ids, Keys, Mask, kernel, prefetch
from release_audit.engine.threads import in_groups


@dataclass(frozen=True)
class Profiles:
    """One non-empty list of items for each pseudonym.

    Profile p is `item[start[p]:start[p + 1]]` and belongs to `person[p]`. People are numbered
    from 0 without gaps, and one person's profiles stand together.
    """

    start: Ids
    item: Ids
    person: Ids
    item_count: int

    def __len__(self) -> int:
        return len(self.person)

    @cached_property
    def sizes(self) -> Ids:
        return np.diff(self.start)

    @cached_property
    def solved(self) -> dict[tuple[int, int], Ids]:
        """Everyone's unordered crowds by k and cap, once found: two attackers need them."""
        return {}

    @property
    def people(self) -> int:
        return int(self.person[-1]) + 1

    def spread(self, values: Ids) -> Ids:
        """One value for each profile, repeated for each of its items."""
        return ranges(values, self.sizes, stride=0)

    def profile_of_items(self) -> Ids:
        return self.spread(np.arange(len(self), dtype=np.uint32))

    def least_by_person(self, values: Ids) -> Ids:
        """The least of each person's profiles' values."""
        least: Ids = np.minimum.reduceat(values, np.flatnonzero(np.diff(self.person, prepend=-1)))
        return least

    def with_items(self, item: Ids, item_count: int) -> "Profiles":
        return replace(self, item=item, item_count=item_count)

    def take(self, chosen: Keys | Ids) -> "Profiles":
        """The chosen profiles, with their people numbered anew."""
        sizes, person = self.sizes[chosen], self.person[chosen]
        start, first = offsets(sizes), self.start[chosen]
        item = np.empty(start[-1], np.uint32)
        in_groups(start, lambda some: _copy(self.item, first[some], start[some.start : some.stop + 1], item))
        return Profiles(start, item, offsets(person[1:] != person[:-1]), self.item_count)

    def keep(self, kept: Mask) -> "Profiles":
        """Only some of the items, at least one, and the profiles that have any."""
        sizes = np.diff(offsets(kept)[self.start])
        person = self.person[sizes > 0]
        return Profiles(offsets(sizes[sizes > 0]), self.item[kept], offsets(person[1:] != person[:-1]), self.item_count)

    def sorted(self) -> "Profiles":
        """The same profiles, each with its items in ascending order."""
        item = np.empty_like(self.item)

        def sort(some: slice) -> None:
            rows, sizes = slice(self.start[some.start], self.start[some.stop]), self.sizes[some]
            keys = pair(ranges(np.arange(len(sizes)), sizes, stride=0), self.item[rows])
            keys.sort()
            item[rows] = keys

        in_groups(self.start, sort)
        return replace(self, item=item)

    @cached_property
    def tally(self) -> tuple["Profiles", Ids]:
        """Each profile's distinct items in order of first appearance, and how often each occurs."""
        start, item, count = _tally(self.start, self.item, self.item_count)
        return replace(self, start=start, item=item), count

    def busiest_first(self) -> Keys:
        """An order of the profiles that starts with the people who have most items.

        Such people fit most instances, so a count that may stop early stops soonest in this order.
        """
        load = np.bincount(self.person, self.sizes).clip(max=65_535).astype(np.uint16)
        return np.argsort(~load[self.person], kind="stable")

    def holders(self) -> tuple[Ids, Ids]:
        """The profiles that hold each item, in order, as `group` gives them."""
        start = offsets(counts(self.item, self.item_count))
        return start, _holders(self.start, self.item, start.copy(), np.empty_like(self.item))

    def first_twins(self, among: Mask) -> Ids:
        """For each profile `among`, the first such profile with the same list; for any other, itself."""
        return _first_twins(self.start, self.item, among)


@kernel
def _copy(item: Ids, first: Ids, start: Ids, out: Ids) -> None:
    for p in range(len(first)):
        prefetch(item, first[min(p + AHEAD, len(first) - 1)])
        for i in range(start[p + 1] - start[p]):
            out[start[p] + i] = item[first[p] + i]


@kernel
def _holders(start: Ids, item: Ids, at: Ids, holder: Ids) -> Ids:
    for p in range(len(start) - 1):
        for i in range(start[p], start[p + 1]):
            holder[at[item[i]]] = p
            at[item[i]] += 1
    return holder


@kernel
def _tally(start: Ids, item: Ids, item_count: int) -> tuple[Ids, Ids, Ids]:
    new_start = np.zeros(len(start), np.uint32)
    distinct, count = np.empty(len(item), np.uint32), np.empty(len(item), np.uint32)
    seen = np.zeros(item_count, np.uint32)
    size = 0
    for p in range(len(start) - 1):
        for i in range(start[p], start[p + 1]):
            distinct[size] = item[i]
            size += seen[item[i]] == 0
            seen[item[i]] += 1
        for i in range(new_start[p], size):
            count[i], seen[distinct[i]] = seen[distinct[i]], 0
        new_start[p + 1] = size
    return new_start, distinct[:size], count[:size]


@kernel
def _first_twins(start: Ids, item: Ids, among: Mask) -> Ids:
    size = 16
    while size < 2 * len(among):
        size *= 2
    slots, mask = np.zeros(size, np.uint32), np.uint64(size - 1)
    digests, twin = np.empty(len(among), np.uint64), np.empty(len(among), np.uint32)
    for p in range(len(among)):
        digest = np.uint64(0)
        for i in range(start[p], start[p + 1] if among[p] else start[p]):
            digest = digest * np.uint64(0x100000001B3) + np.uint64(item[i] + 1)
        digests[p] = scatter_hash(digest)
    for p in range(len(among)):
        twin[p] = p
        if not among[p]:
            continue
        prefetch(slots, digests[min(p + AHEAD, len(among) - 1)] & mask)
        digest, length, at = digests[p], start[p + 1] - start[p], digests[p] & mask
        while slots[at] and twin[p] == p:
            other = slots[at] - 1
            if digests[other] == digest and start[other + 1] - start[other] == length:
                twin[p] = other
                for i in range(length):
                    if item[start[p] + i] != item[start[other] + i]:
                        twin[p] = p
            at = (at + np.uint64(1)) & mask
        if twin[p] == p:
            slots[at] = p + 1
    return twin
