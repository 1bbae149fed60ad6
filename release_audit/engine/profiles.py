"""Profiles: the lists of items that an attacker can tell apart, and the people behind them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from release_audit.engine.arrays import gather, offsets, pair, ranges, scatter_hash
from release_audit.engine.compiled import Ids, Keys, Mask, kernel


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
        item = gather(self.item, ranges(self.start[chosen], sizes))
        return Profiles(offsets(sizes), item, offsets(person[1:] != person[:-1]), self.item_count)

    def sorted(self) -> "Profiles":
        """The same profiles, each with its items in ascending order."""
        keys = pair(self.profile_of_items(), self.item)
        keys.sort()
        return replace(self, item=keys.astype(np.uint32))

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

    def first_twins(self, among: Mask) -> Ids:
        """For each profile `among`, the first such profile with the same list; for any other, itself."""
        return _first_twins(self.start, self.item, among)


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
        twin[p] = p
        if not among[p]:
            continue
        digest, length = np.uint64(0), start[p + 1] - start[p]
        for i in range(start[p], start[p + 1]):
            digest = scatter_hash(digest + np.uint64(item[i] + 1))
        digests[p], at = digest, digest & mask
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
