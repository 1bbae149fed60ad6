"""Visits, indexed once for all the attackers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from release_audit.core.errors import InputError
from release_audit.engine.arrays import group, offsets
from release_audit.engine.codes import Numbered, number
from release_audit.engine.compiled import Ids, Keys, Mask, kernel, signed
from release_audit.engine.profiles import Profiles
from release_audit.engine.threads import in_groups

MOST_VISITS = 50_000_000


@dataclass(frozen=True)
class Visits:
    """Each pseudonym's visits, in order of time and then of place.

    Places and times are numbered in ascending order. Visits indexed without times have an empty
    `time`, and are in any order.
    """

    places: Profiles
    time: Ids
    times: Keys

    @cached_property
    def classes(self) -> Ids:
        """A number for each profile, which those with the very same visits share."""
        everyone = np.ones(len(self.places), np.bool_)
        times = self.places.with_items(self.time, len(self.times))
        return number(self.places.first_twins(everyone), times.first_twins(everyone)).codes

    def keep(self, kept: Mask) -> tuple["Visits", Keys]:
        """Only some of the visits, at least one, and the profiles that remain."""
        place, time = np.empty((2, np.count_nonzero(kept) + 1), np.uint32)
        remaining = np.flatnonzero(sizes := _keep(self.places.start, kept, self.places.item, self.time, place, time))
        person, start = self.places.person[remaining], offsets(sizes[remaining])
        places = Profiles(start, place[:-1], offsets(person[1:] != person[:-1]), self.places.item_count)
        return Visits(places, time[:-1], self.times), remaining

    def distinct(self) -> "Visits":
        """Without repeats of a place and time under one pseudonym."""
        place, new = self.places.item, np.ones(len(self.time), np.bool_)
        new[1:] = (place[1:] != place[:-1]) | (self.time[1:] != self.time[:-1])
        new[self.places.start[:-1]] = True
        return self if new.all() else self.keep(new)[0]


def index_visits(profile: Ids, person: Ids, place: Ids, place_count: int, time: Numbered | None) -> Visits:
    """Index rows in any order. `person` has an entry for each profile and ascends, and `time` is ranked."""
    moment = np.empty(0, np.uint32) if time is None else time.codes
    if (profile[1:] >= profile[:-1]).all():
        start = np.concatenate([[0], np.flatnonzero(profile[1:] != profile[:-1]) + 1, [len(profile)]]).astype(np.uint32)
    else:
        start, place = group(profile, place, len(person))
        moment = moment if time is None else group(profile, moment, len(person))[1]
    places = Profiles(start, place, person, place_count)
    if places.sizes.max() > MOST_VISITS:
        raise InputError(f"One person has more than the limit of {MOST_VISITS:,} visits. Check the person column.")
    if time is None:
        return Visits(places, moment, np.empty(0, np.int64))
    times, ordered = np.empty_like(moment), np.empty_like(place)
    in_groups(start, lambda some: _sort_each(start[some.start : some.stop + 1], moment, place, times, ordered))
    return Visits(places.with_items(ordered, place_count), times, time.distinct)


@kernel
def _keep(start: Ids, kept: Mask, place: Ids, time: Ids, places: Ids, times: Ids) -> Ids:
    """Returns how many each profile keeps. Every visit is written, and the next writes over one that is not kept."""
    sizes, size = np.empty(len(start) - 1, np.uint32), np.uint64(0)
    for p in range(len(sizes)):
        before = size
        for i in range(start[p], start[p + 1]):
            places[size], times[size] = place[i], time[i]
            size += np.uint64(kept[i])
        sizes[p] = size - before
    return sizes


@kernel
def _sort_each(start: Ids, time: Ids, place: Ids, times: Ids, places: Ids) -> None:
    """Put each profile in order of time and place. Most are nearly so, and then insertion is quickest."""
    keys = np.empty(np.diff(start).max(), np.int64)
    for p in range(len(start) - 1):
        first, size = signed(start[p]), signed(start[p + 1] - start[p])
        patience = 24 * size
        for i in range(size):
            key, at = signed(time[first + i]) << 32 | signed(place[first + i]), i
            while at and patience > 0 and keys[at - 1] > key:
                keys[at], at, patience = keys[at - 1], at - 1, patience - 1
            keys[at] = key
        if patience <= 0:
            keys[:size].sort()
        for i in range(size):
            times[first + i], places[first + i] = keys[i] >> 32, keys[i] & 0xFFFFFFFF
