"""Visits, indexed once for all the attackers."""

from dataclasses import dataclass

import numpy as np

from release_audit.attacks.engine.arrays import group, pair, rank
from release_audit.attacks.engine.compiled import Ids, Keys
from release_audit.attacks.engine.profiles import Profiles
from release_audit.errors import InputError

MOST_VISITS = 50_000_000


@dataclass(frozen=True)
class Visits:
    """Each pseudonym's visits, in order of time and then of place.

    Places and times are numbered in ascending order. Without times, the visits are in any order.
    """

    places: Profiles
    time: Ids | None
    times: Keys | None


def index_visits(profile: Ids, person: Ids, place: Ids, place_count: int, time: Keys | None = None) -> Visits:
    """Index rows in any order. `person` has one entry for each profile, and ascends."""
    start, order = group(profile, np.arange(len(profile), dtype=np.uint32), len(person))
    places = Profiles(start, place.take(order), person, place_count)
    if places.sizes.max() > MOST_VISITS:
        raise InputError(f"One person has more than the limit of {MOST_VISITS:,} visits. Check the person column.")
    if time is None:
        return Visits(places, None, None)
    moment, times = rank(time)
    moment = moment.take(order)
    keys = pair(moment, places.item)
    falls = keys[1:] < keys[:-1]
    falls[start[1:-1] - 1] = False
    if falls.any():
        codes, distinct = rank(keys)
        keys = distinct.take(places.with_items(codes, len(distinct)).sorted().item)
        places, moment = places.with_items(keys.astype(np.uint32), place_count), (keys >> 32).astype(np.uint32)
    return Visits(places, moment, times)
