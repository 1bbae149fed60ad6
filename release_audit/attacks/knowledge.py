"""What each attacker can know about a person, as items for the engine to search."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from release_audit.attacks.tolerance import fits_within
from release_audit.engine.arrays import gather, offsets, pair
from release_audit.engine.codes import rank
from release_audit.engine.compiled import Ids, Mask
from release_audit.engine.profiles import Profiles
from release_audit.engine.runs import smallest_run_crowds
from release_audit.engine.shards import Runner
from release_audit.engine.subsequences import smallest_subsequence_crowds
from release_audit.engine.subsets import Fits, smallest_multiset_crowds, smallest_set_crowds
from release_audit.engine.visits import Visits

Search = Callable[[Profiles, int, Mask, Runner], Ids]


@dataclass(frozen=True)
class Knowledge:
    """The facts that an attacker may learn about each profile, and the search that matches them.

    `place` and `detail` say what each item stands for: a place, and perhaps a named time or value.
    """

    facts: Profiles
    search: Search
    place: Ids
    detail: tuple[str, NDArray[Any]] | None = None
    fits: Fits | None = None  # under a tolerance
    ordered: bool = False
    consecutive: bool = False
    weaker_than_times: bool = False  # whoever shares k visits, place and time, also fits k of these facts

    def smallest_crowds(self, k: int, runner: Runner, asked: Mask | None = None) -> Ids:
        """The smallest crowd that k facts narrow each profile to; exact for those `asked`, by default all."""
        k = min(k, int(self.facts.sizes.max()))
        return self.search(self.facts, k, np.ones(len(self.facts), np.bool_) if asked is None else asked, runner)


def _every_place(visits: Visits) -> Ids:
    return np.arange(visits.places.item_count, dtype=np.uint32)


def location(visits: Visits) -> Knowledge:
    return Knowledge(visits.places, smallest_multiset_crowds, _every_place(visits), weaker_than_times=True)


def unique_location(visits: Visits) -> Knowledge:
    return Knowledge(visits.places.tally[0], smallest_set_crowds, _every_place(visits), weaker_than_times=True)


def location_sequence(visits: Visits, consecutive: bool) -> Knowledge:
    search = smallest_run_crowds if consecutive else smallest_subsequence_crowds
    known = Knowledge(visits.places, search, _every_place(visits), ordered=True, consecutive=consecutive)
    return replace(known, weaker_than_times=not consecutive)


def location_time(visits: Visits) -> Knowledge:
    item, keys, _ = rank(visits.time, visits.places.item)
    facts = visits.places.with_items(item, len(keys))
    return Knowledge(facts, smallest_multiset_crowds, keys.astype(np.uint32), ("datetime", visits.times[keys >> 32]))


def location_frequency(visits: Visits, tolerance: float) -> Knowledge:
    return _valued(visits, "frequency", np.ones(len(visits.places), np.uint32), tolerance)


def location_probability(visits: Visits, tolerance: float) -> Knowledge:
    return _valued(visits, "probability", visits.places.sizes, tolerance)


def location_proportion(visits: Visits, tolerance: float) -> Knowledge:
    places, count = visits.places.tally
    return _valued(visits, "proportion", np.maximum.reduceat(count, places.start[:-1]), tolerance)


def _valued(visits: Visits, name: str, divisor: Ids, tolerance: float) -> Knowledge:
    """Places with their visit counts, over a divisor for each profile."""
    places, count = visits.places.tally
    ratio, ratios, _ = rank(count, places.spread(divisor))
    # Division rounds correctly, so equal fractions give equal floats. Unequal ones give unequal
    # floats for any divisor below 2**26, which is more visits than one person may have.
    values, first, value = np.unique((ratios >> 32) / ratios.astype(np.uint32), return_index=True, return_inverse=True)
    item, keys, _ = rank(places.item, gather(value.astype(np.uint32), ratio))
    fits = fits_within(tolerance, keys, ratios[first]) if tolerance else None
    known = values[keys.astype(np.uint32)]
    return Knowledge(
        places.with_items(item, len(keys)),
        partial(smallest_set_crowds, fits=fits),
        (keys >> 32).astype(np.uint32),
        (name, known.astype(np.int64) if name == "frequency" else known),
        fits,
    )


def home_work(visits: Visits) -> Knowledge:
    return Knowledge(top_two(visits.places), smallest_set_crowds, _every_place(visits))


def top_two(profiles: Profiles) -> Profiles:
    """Each profile's most visited place, and then its second; equal counts go to the lower place."""
    places, count = profiles.tally
    keys = pair(count, ~places.item)
    home = np.maximum.reduceat(keys, places.start[:-1])
    keys[keys == np.repeat(home, places.sizes)] = 0
    top = np.column_stack([home, np.maximum.reduceat(keys, places.start[:-1])]).ravel()
    return replace(places, start=offsets(np.minimum(places.sizes, 2)), item=~top[top > 0].astype(np.uint32))
