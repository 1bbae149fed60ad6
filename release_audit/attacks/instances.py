"""Lists every instance with its crowd, for `force_instances=True`."""

from itertools import chain, combinations
from math import comb

import numpy as np
import polars as pl

from release_audit.attacks.knowledge import Knowledge, Search
from release_audit.core.errors import InputError
from release_audit.engine.arrays import invert, offsets, ranges
from release_audit.engine.compiled import Ids, Keys, Mask
from release_audit.engine.profiles import Profiles
from release_audit.engine.shards import Runner

MOST_ROWS = 20_000_000


def list_instances(knowledge: Knowledge, k: int, asked: Mask, runner: Runner) -> pl.DataFrame:
    """A row for each element of each instance: `profile`, `instance`, `instance_elem`, `item` and `crowd`."""
    facts = knowledge.facts if knowledge.ordered else knowledge.facts.sorted()
    sizes, profiles = np.unique(facts.sizes[asked], return_counts=True)
    rows = sum(
        count * min(k, size) * (max(size - k, 0) + 1 if knowledge.consecutive else comb(size, min(k, size)))
        for size, count in zip(sizes.tolist(), profiles.tolist(), strict=True)
    )
    if rows > MOST_ROWS:
        raise InputError(
            f"force_instances would give more than its limit of {MOST_ROWS:,} rows. "
            "Pass fewer targets, or a lower knowledge_length."
        )
    parts = [_of_size(facts, asked, size, min(k, size), knowledge.consecutive) for size in sizes.tolist()]
    elements = pl.concat(parts).sort("profile", maintain_order=True)
    firsts = np.flatnonzero(elements["instance_elem"].to_numpy() == 1)
    lengths, profile = np.diff(firsts, append=len(elements)), elements["profile"].to_numpy()[firsts]
    crowds = crowds_of(facts, knowledge.search, profile, lengths, elements["item"].to_numpy(), runner)
    return elements.with_columns(crowd=np.repeat(crowds, lengths))


def crowds_of(facts: Profiles, search: Search, profile: Keys, lengths: Keys, item: Ids, runner: Runner) -> Ids:
    """The crowds of given instances: for each, the `profile` that it is from, its length and its items.

    Each joins the data as one more profile of its own person. That changes no crowd, and the
    search then gives this profile's one instance its crowd.
    """
    person = np.concatenate([facts.person, facts.person[profile]])
    order = np.argsort(person, kind="stable")
    start = offsets(np.concatenate([facts.sizes, lengths]))
    joined = Profiles(start, np.concatenate([facts.item, item]), person, facts.item_count).take(order)
    return search(joined, int(lengths.max()), order >= len(facts), runner)[invert(order)[len(facts) :]]


def _of_size(facts: Profiles, asked: Mask, size: int, k: int, consecutive: bool) -> pl.DataFrame:
    """The instances of all asked profiles with `size` facts."""
    if consecutive:
        picks = ranges(np.arange(size - k + 1), np.full(size - k + 1, k))
    else:
        picks = np.fromiter(chain.from_iterable(combinations(range(size), k)), np.uint32)
    profiles = np.flatnonzero(asked & (facts.sizes == size))
    instance, element = np.divmod(np.tile(np.arange(len(picks)), len(profiles)), k)
    return pl.DataFrame(
        {
            "profile": np.repeat(profiles, len(picks)),
            "instance": instance + 1,
            "instance_elem": element + 1,
            "item": facts.item[(facts.start[profiles, None] + picks).ravel()],
        }
    )
