"""The attacker whose k facts may be of any mix of the eight attackers' kinds.

Each fact becomes an item with a cost, and the search for sets does the rest. A visit's place and
time, a place's count, share or proportion, and a place among the top two cost 1. A sequence of n
places, consecutive or not, costs n. Two kinds need no items: a place's count says that it was
visited, and "at least n times" is a sequence. Visits must be distinct.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from release_audit.attacks import knowledge
from release_audit.core.errors import WorkLimitError
from release_audit.engine.arrays import gather, group, offsets, ranges
from release_audit.engine.codes import number
from release_audit.engine.compiled import Ids, Mask
from release_audit.engine.profiles import Profiles
from release_audit.engine.shards import Runner
from release_audit.engine.subsets import Fits, smallest_set_crowds
from release_audit.engine.visits import Visits
from release_audit.settings import Gate

MOST_SEQUENCES = 100_000_000


class _Kind(NamedTuple):
    """Facts of one kind and cost: `profile[i]` holds `item[i]`."""

    profile: Ids
    item: Ids
    fits: Fits
    cost: int = 1


def twin_crowds(visits: Visits) -> Ids:
    """For each profile, the people who have an identical one. No facts narrow it to fewer."""
    return enough_twins(visits, 0)[0]


def narrow_by_mixes(visits: Visits, gate: Gate, runner: Runner, crowds: Ids) -> Iterator[Ids]:
    """Lower each profile's crowd from that against the eight attackers, by ever costlier searches.

    The last result is exact from the gate's crowd up to `runner.enough`. A crowd below that range
    may be smaller still, and one above it larger.
    """
    twins, needed = enough_twins(visits, runner.enough)
    crowds, k = np.maximum(crowds.clip(max=runner.enough), twins), gate.knowledge_length
    yield crowds
    singles: list[_Kind] = []
    for length, with_sequences in dict.fromkeys([(min(k, 2), False), (k, False), (k, k > 2)]):
        asked = (crowds > twins) & (crowds >= gate.crowd)
        if not asked.any():
            return
        if not singles:
            few = visits.keep(np.repeat(needed, visits.places.sizes))[0]
            singles = list(_single_facts(few, gate.tolerance))
        # A sequence of k leaves no room for another fact, so its own attacker has tried it.
        kinds = [*singles, *_sequences(few.places, asked[needed], k - 1 if with_sequences else 0)]
        crowds = crowds.copy()
        crowds[asked] = np.minimum(crowds[asked], _search(few.places, kinds, length, asked[needed], runner))
        yield crowds


def enough_twins(visits: Visits, enough: int) -> tuple[Ids, Mask]:
    """`twin_crowds`, and the profiles that it takes to count any crowd up to `enough`."""
    classes, person = visits.classes, visits.places.person
    start, members = group(classes, np.arange(len(classes), dtype=np.uint32), int(classes.max()) + 1)
    # One person's profiles stand together, and so they do in each class.
    first = np.diff(gather(person, members), prepend=np.uint32(0)) > 0
    first[start[:-1]] = True
    start, members = offsets(first)[start], members[first]
    people = np.diff(start)
    twins = gather(people, classes)
    needed = twins < enough
    needed[members[ranges(start[:-1], people.clip(max=enough))]] = True
    return twins, needed


def _single_facts(visits: Visits, tolerance: float) -> Iterator[_Kind]:
    valued = (knowledge.location_frequency, knowledge.location_probability, knowledge.location_proportion)
    exact = [knowledge.location_time(visits), knowledge.home_work(visits)]
    for known in exact + [of(visits, tolerance) for of in valued]:
        facts = known.facts
        yield _Kind(facts.profile_of_items(), facts.item, known.fits or Fits.exact(facts.item_count))


def _sequences(places: Profiles, asked: Mask, longest: int) -> Iterator[_Kind]:
    """The sequences of two or more places that the `asked` profiles have, and everyone who has them."""
    for consecutive in (True, False) * (longest > 1):
        profile, last = places.profile_of_items(), np.arange(len(places.item), dtype=np.uint32)
        sequence = places.item
        for length in range(1, longest + 1):
            if length > 1:
                later = gather(places.start[1:], profile) - last - 1
                later = later.clip(max=1) if consecutive else later
                if later.sum(dtype=np.int64) > MOST_SEQUENCES:
                    raise WorkLimitError(
                        f"Mixed facts need more than their limit of {MOST_SEQUENCES:,} sequences. "
                        "Use a lower knowledge_length, or suppress = true."
                    )
                profile, last = ranges(profile, later, stride=0), ranges(last + 1, later)
                if not asked[profile].any():
                    break
                sequence = number(ranges(sequence, later, stride=0), gather(places.item, last)).codes
            wanted = np.bincount(sequence[asked[profile]], minlength=int(sequence.max()) + 1).astype(np.bool_)
            rows = np.flatnonzero(wanted[sequence])
            item, distinct, _ = number(sequence[rows])
            earliest = number(profile[rows], item).rows
            if length > 1:
                yield _Kind(profile[rows[earliest]], item[earliest], Fits.exact(len(distinct)), length)
            # With gaps, whatever follows a later match follows the earliest too.
            rows = rows if consecutive else rows[earliest]
            profile, last, sequence = profile[rows], last[rows], sequence[rows]


def _search(profiles: Profiles, kinds: list[_Kind], k: int, asked: Mask, runner: Runner) -> Ids:
    """The crowds of the `asked` profiles."""
    if any(kind.cost > 1 for kind in kinds):
        # The search tries only instances that spend all of k. Facts that fit everyone make up any shortfall.
        everyone = np.arange(len(profiles), dtype=np.uint32)
        kinds = kinds + [_Kind(everyone, np.zeros_like(everyone), Fits.exact(1))] * (k - 1)
    sizes = [len(kind.fits.low) for kind in kinds]
    shifted = [
        (kind.item + first, kind.fits.low + first, kind.fits.high + first)
        for kind, first in zip(kinds, np.cumsum([0, *sizes], dtype=np.uint32), strict=False)
    ]
    item, low, high = map(np.concatenate, zip(*shifted, strict=True))
    start, item = group(np.concatenate([kind.profile for kind in kinds]), item, len(profiles))
    facts = replace(profiles, start=start, item=item, item_count=sum(sizes))
    cost = np.repeat(np.array([kind.cost for kind in kinds], np.uint32), sizes)
    return smallest_set_crowds(facts, k, asked, runner, Fits(low, high), cost)[asked]
