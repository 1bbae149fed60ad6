"""Lists every instance with its crowd, for `force_instances=True`."""

from itertools import chain, combinations
from math import comb

import numpy as np
import polars as pl

from release_audit.attacks.engine.arrays import offsets, ranges
from release_audit.attacks.engine.compiled import Mask
from release_audit.attacks.engine.profiles import Profiles
from release_audit.attacks.engine.shards import Runner
from release_audit.attacks.knowledge import Knowledge
from release_audit.errors import InputError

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

    # Each instance joins the data as one more profile of its own person. That changes no crowd,
    # and the search then gives this profile's one instance its crowd.
    firsts = np.flatnonzero(elements["instance_elem"].to_numpy() == 1)
    lengths = np.diff(firsts, append=len(elements))
    person = np.concatenate([facts.person, facts.person[elements["profile"].to_numpy()[firsts]]])
    item = np.concatenate([facts.item, elements["item"].to_numpy()])
    order = np.argsort(person, kind="stable")
    joined = Profiles(offsets(np.concatenate([facts.sizes, lengths])), item, person, facts.item_count).take(order)
    is_instance = order >= len(facts)
    crowds = knowledge.search(joined, int(lengths.max()), is_instance, runner)[is_instance]
    return elements.with_columns(crowd=np.repeat(crowds, lengths))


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
