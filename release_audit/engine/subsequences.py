"""The least-shared k items in order, with gaps allowed, in each profile."""

from dataclasses import dataclass

import numpy as np

from release_audit.engine.arrays import gather, group
from release_audit.engine.compiled import Ids, Keys, Mask
from release_audit.engine.profiles import Profiles
from release_audit.engine.sequences import PREVIOUS, Sequences, link
from release_audit.engine.shards import Runner
from release_audit.engine.subsequence_kernel import narrow
from release_audit.engine.subsets import smallest_multiset_crowds

LONG = 8_192  # records of one profile


def smallest_subsequence_crowds(profiles: Profiles, k: int, asked: Mask, runner: Runner) -> Ids:
    """Each `asked` profile's smallest crowd over its subsequences of k items; upper bounds for others."""
    # Knowing the order can only narrow a crowd, so the unordered attack settles many profiles.
    crowds = smallest_multiset_crowds(profiles, k, asked, runner)
    unsettled = asked & (crowds > 1) & (profiles.tally[0].sizes > 1)
    if k == 1 or not unsettled.any():
        return crowds

    order = profiles.busiest_first()
    held, unsettled = profiles.take(order), unsettled[order]
    twin = held.first_twins(unsettled)
    found = np.where(unsettled & (twin == np.arange(len(twin))), crowds[order], np.uint32(0))
    records, latest_start, latest, latest_record = link(held.start, held.item, held.item_count)
    firsts = np.flatnonzero(records[:, PREVIOUS] == 0).astype(np.uint32)
    root_start, root_match = group(gather(held.item, firsts), firsts, held.item_count)
    indexed = held.item if held.sizes.max() > LONG else held.item[:0]
    item_start, item_record = group(indexed, np.arange(len(indexed), dtype=np.uint32), held.item_count)
    sequences = Sequences(
        rotating=held.people < len(held),
        start=held.start,
        person=held.person,
        records=records,
        latest_start=latest_start,
        latest=latest,
        latest_record=latest_record,
        roots=np.argsort(np.diff(root_start), kind="stable").astype(np.uint32),
        root_start=root_start,
        root_match=root_match,
        long=LONG,
        item_start=item_start,
        item_record=item_record,
    )
    # Pairs are cheap, and settle profiles that a deeper search would reach only late.
    for length in sorted({2, min(k, int(held.sizes[unsettled].max()))}):
        found = runner.run(_Search(sequences, length), found, len(held.item))
    crowds[order[unsettled]] = found[twin[unsettled]]
    return crowds


@dataclass(frozen=True)
class _Search:
    sequences: Sequences
    k: int

    @property
    def root_costs(self) -> Keys:
        matches = np.diff(self.sequences.root_start)[self.sequences.roots].astype(np.int64)
        return matches * (len(self.sequences.latest) // len(self.sequences.person))

    def narrow(self, first: int, last: int, crowds: Ids, meter: Keys) -> None:
        narrow(self.sequences, self.k, first, last, crowds, meter)
