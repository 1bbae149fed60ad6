"""The least-shared run of k consecutive items in each profile."""

import numpy as np

from release_audit.engine.codes import number
from release_audit.engine.compiled import Ids, Keys, Mask, kernel
from release_audit.engine.profiles import Profiles
from release_audit.engine.shards import Runner


def smallest_run_crowds(profiles: Profiles, k: int, _asked: Mask, _runner: Runner) -> Ids:
    """Each profile's smallest crowd over its runs of k items.

    Runs grow an item at a time. A shorter run lies within a full one and has no smaller crowd,
    so the least over all lengths is the answer, for profiles with fewer than k items too.
    """
    crowds = np.full(len(profiles), profiles.people, np.uint32)
    profile, last = profiles.profile_of_items(), np.arange(len(profiles.item), dtype=np.uint32)
    run, run_count = profiles.item, profiles.item_count
    for length in range(1, k + 1):
        crowd = _count_people(run, run_count, profile, profiles.person, crowds)
        if length == k:
            break
        keys = _extend(run, crowd, profile, last, profiles.start, profiles.item)
        if not len(keys):
            break
        run, distinct, _ = number(keys)
        run_count = len(distinct)
    return crowds


@kernel
def _count_people(run: Ids, run_count: int, profile: Ids, person: Ids, crowds: Ids) -> Ids:
    """Count the people on each run, and lower the profiles' `crowds` to match."""
    crowd, counted = np.zeros(run_count, np.uint32), np.zeros(run_count, np.uint32)
    for i in range(len(run)):
        crowd[run[i]] += counted[run[i]] != person[profile[i]] + 1
        counted[run[i]] = person[profile[i]] + 1
    for i in range(len(run)):
        crowds[profile[i]] = min(crowds[profile[i]], crowd[run[i]])
    return crowd


@kernel
def _extend(run: Ids, crowd: Ids, profile: Ids, last: Ids, start: Ids, item: Ids) -> Keys:
    """Keys for the shared runs with one more item; `profile` and `last` are updated in step."""
    keys, kept = np.empty(len(run), np.int64), 0
    for i in range(len(run)):
        if crowd[run[i]] > 1 and last[i] + 1 < start[profile[i] + 1]:
            keys[kept] = (np.int64(run[i]) << 32) | item[last[i] + 1]
            profile[kept], last[kept] = profile[i], last[i] + 1
            kept += 1
    return keys[:kept]
