"""The least-shared k items of each profile: the search behind seven of the eight attackers.

Items are ordered rarest first, and an instance belongs to its rarest item, its *root*. Only
those who hold the root can be in its crowd, so `subset_kernel` works on them alone.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from release_audit.engine.arrays import counts, gather, group, invert, offsets, ranges
from release_audit.engine.bit_table import Holdings
from release_audit.engine.compiled import Ids, Keys, Mask
from release_audit.engine.profiles import Profiles
from release_audit.engine.shards import Runner
from release_audit.engine.subset_kernel import Questions, narrow


class Fits(NamedTuple):
    """A known item i is matched by any held item from low[i] to high[i] - 1.

    Both ascend, i lies in its own range, and no profile holds two items of one range.
    """

    low: Ids
    high: Ids

    @classmethod
    def exact(cls, item_count: int) -> "Fits":
        every = np.arange(item_count + 1, dtype=np.uint32)
        return cls(every[:-1], every[1:])


def smallest_set_crowds(
    profiles: Profiles, k: int, asked: Mask, runner: Runner, fits: Fits | None = None, cost: Ids | None = None
) -> Ids:
    """Each `asked` profile's smallest crowd over all choices of k of its items, which must be distinct.

    The crowds of other profiles are upper bounds. An item uses up `cost` of the k, by default 1.
    One that costs c must come before c - 1 others of its profile, in order of rarity and then of number.
    """
    fits = fits or Fits.exact(profiles.item_count)
    held_before = offsets(counts(profiles.item, profiles.item_count))
    holders = held_before[fits.high] - held_before[fits.low]
    crowds: Ids = np.minimum.reduceat(gather(holders, profiles.item), profiles.start[:-1])
    unsettled = np.flatnonzero(asked & (crowds > 1))
    if not len(unsettled):
        return crowds

    cost = np.ones(profiles.item_count, np.uint32) if cost is None else cost
    rarest_first = np.argsort(holders, kind="stable").astype(np.uint32)
    with ThreadPoolExecutor(1) as beside:
        holdings = beside.submit(_holdings, profiles, fits)
        askers = profiles.take(unsettled)
        askers = askers.with_items(gather(invert(rarest_first), askers.item, askers.item), askers.item_count).sorted()
        twin = askers.first_twins(np.ones(len(askers), np.bool_))
        is_first = twin == np.arange(len(twin))
        questions = _questions(askers.take(np.flatnonzero(is_first)), k, rarest_first, cost)

    roots = rarest_first[questions.known[questions.root_entry[questions.root_start[:-1]]]]
    costs = holders[roots] + np.diff(questions.root_start) * np.int64(len(askers.item) // len(askers))
    found = runner.run(_Search(holdings.result(), questions, costs), crowds[unsettled[is_first]], len(profiles.item))
    crowds[unsettled] = found[offsets(is_first)[twin]]
    return crowds


def _holdings(profiles: Profiles, fits: Fits) -> Holdings:
    held = profiles.take(profiles.busiest_first())
    holder_start, holder = held.holders()
    return Holdings(held.people < len(held), held.start, held.item, held.person, holder_start, holder, *fits)


def _questions(askers: Profiles, k: int, rarest_first: Ids, cost: Ids) -> Questions:
    """The askers' items are numbered by rarity, and ascend."""
    longest = int(askers.sizes.max())
    k = min(k, longest)
    # An instance takes k items if it can, so the last k - 1 of a profile are never its root.
    entries = ranges(askers.start[:-1], np.maximum(askers.sizes.astype(np.int64) - k, 0) + 1)
    root_start, root_entry = group(gather(askers.item, entries), entries, askers.item_count)
    return Questions(
        k=k,
        longest=longest,
        start=askers.start,
        known=askers.item,
        asker=askers.profile_of_items(),
        item=rarest_first,
        cost=cost[rarest_first],
        root_start=root_start[np.append(root_start[1:] > root_start[:-1], True)],
        root_entry=root_entry,
    )


def smallest_multiset_crowds(profiles: Profiles, k: int, asked: Mask, runner: Runner) -> Ids:
    """As `smallest_set_crowds`, where items repeat and a match needs each at least as often as known."""
    crowds = profiles.solved.get((k, runner.enough))
    if crowds is None:
        crowds = _search_multisets(profiles, k, asked, runner)
        if asked.all():
            profiles.solved[k, runner.enough] = crowds
    return crowds.copy()


def _search_multisets(profiles: Profiles, k: int, asked: Mask, runner: Runner) -> Ids:
    distinct, count = profiles.tally
    most = min(k, int(count.max()))
    if most == 1:
        return smallest_set_crowds(distinct, k, asked, runner)
    # "At least j times" becomes an item of its own that costs j. An item's levels are numbered
    # from the highest down, so even on a tie in rarity a level comes before those that it implies.
    count = np.minimum(count, most)
    levels = np.zeros(distinct.item_count, np.uint32)
    np.maximum.at(levels, distinct.item, count.view(np.uint32))  # NumPy is slow on numba's own copy of the type.
    end = offsets(levels)[1:]
    cost = np.repeat(end, levels) - np.arange(end[-1], dtype=np.uint32)
    item = ranges(gather(end, distinct.item) - count, count)
    expanded = replace(distinct, start=offsets(count)[distinct.start], item=item, item_count=len(cost))
    return smallest_set_crowds(expanded, k, asked, runner, cost=cost)


@dataclass(frozen=True)
class _Search:
    holdings: Holdings
    questions: Questions
    root_costs: Keys

    def narrow(self, first: int, last: int, crowds: Ids, meter: Keys) -> None:
        narrow(self.holdings, self.questions, first, last, crowds, meter)
