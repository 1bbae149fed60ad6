"""Removes visits until everyone hides in a crowd that the gate accepts.

Adding a profile never shrinks anybody's crowd. So profiles that pass among themselves pass in
any company, and both methods here keep them whole: neither keeps less than dropping people does.
"""

from collections.abc import Callable
from dataclasses import replace
from math import ceil

import numpy as np

from release_audit.attacks import knowledge
from release_audit.attacks.engine.arrays import gather, pair, ranges
from release_audit.attacks.engine.compiled import Ids, Mask
from release_audit.attacks.engine.shards import Runner
from release_audit.attacks.models import MODELS
from release_audit.attacks.visits import Visits
from release_audit.policy import Gate, Policy, exactly
from release_audit.protections.generalise import Generalised
from release_audit.protections.grouping import group_identical

_PATIENT_ABOVE = 200  # failing profiles


def protect(generalised: Generalised, policy: Policy, runner: Runner) -> tuple[Generalised, dict[str, int]]:
    """The candidate under a policy, and its size beside that before suppression."""
    counts = {"generalised_rows": len(generalised), "generalised_people": len(generalised.people), "suppressed_rows": 0}
    if policy.release.suppress:
        kept = suppress(generalised.visits, policy.gate, runner)
        counts["suppressed_rows"] = len(kept) - int(np.count_nonzero(kept))
        # With nothing left, the verdict blocks by these counts, and the attackers show the form as it was.
        generalised = generalised.keep(kept) if kept.any() else generalised
    sizes = {"rows": len(generalised), "people": len(generalised.people), "pseudonyms": len(generalised.visits.places)}
    return generalised, sizes | counts


def suppress(visits: Visits, gate: Gate, runner: Runner) -> Mask:
    """Which of some distinct visits to keep. It may be none."""
    crowd = gate.crowd
    while True:
        kept = _for_crowd(visits, gate, crowd, runner)
        if gate.max_mean_risk is None or not kept.any():
            return kept
        # The mean surely holds once nobody's risk is above it, and often holds with smaller crowds.
        surely = ceil(1 / exactly(gate.max_mean_risk))
        if crowd >= surely:
            return kept
        left = visits.keep(kept)[0]
        excess = max(np.mean(1 / model.person_crowds(left, gate, runner)) for model in MODELS) / gate.max_mean_risk
        if excess < 1 - 1e-9:  # so that rounding never makes the gate disagree
            return kept
        crowd = min(surely, max(crowd + 1, ceil(crowd * excess**1.25)))


def drop_failing(visits: Visits, gate: Gate, crowd: int, runner: Runner) -> Mask:
    """The visits of the profiles that pass among themselves."""
    sizes = visits.places.sizes
    return _until_all_pass(visits, gate, crowd, runner, lambda kept, crowds: kept & np.repeat(crowds >= crowd, sizes))


def _for_crowd(visits: Visits, gate: Gate, crowd: int, runner: Runner) -> Mask:
    """The better of two methods: grouping suits a strong attacker, trimming a weak one or a crowded form."""
    grouped = drop_failing(visits, gate, crowd, runner)
    items = knowledge.location_time(visits).facts
    rest = np.flatnonzero(~grouped[items.start[:-1]])
    if not len(rest):
        return grouped
    grouped[ranges(items.start[rest], items.sizes[rest])] = group_identical(items.take(rest), crowd)
    to_beat = np.count_nonzero(grouped)

    def trim(kept: Mask, crowds: Ids) -> Mask:
        failing = crowds < crowd
        if np.count_nonzero(failing) > _PATIENT_ABOVE:
            # Trimming the worst cases first often makes company for the others.
            failing &= crowds <= np.median(crowds[failing])
        kept = _without_rarest(visits, items.item, kept, failing)
        return kept if np.count_nonzero(kept) > to_beat else np.zeros_like(kept)

    trimmed = _until_all_pass(visits, gate, crowd, runner, trim)
    return trimmed if trimmed.any() else grouped


def _until_all_pass(
    visits: Visits, gate: Gate, crowd: int, runner: Runner, remove: Callable[[Mask, Ids], Mask]
) -> Mask:
    """Removal shrinks other people's crowds, so repeat it to a fixed point."""
    kept = np.ones(len(visits.time), np.bool_)
    while kept.any():
        left, profiles = visits.keep(kept)
        crowds = np.full(len(visits.places), crowd, np.uint32)
        crowds[profiles] = _crowds(left, gate, replace(runner, enough=crowd))
        if crowds.min() >= crowd:
            break
        kept = remove(kept, crowds)
    return kept


def _crowds(visits: Visits, gate: Gate, runner: Runner) -> Ids:
    """Each profile's smallest crowd against any attacker."""
    crowds = np.full(len(visits.places), visits.places.people, np.uint32)
    # The later models are the quicker ones, and whoever they single out needs no other search.
    for model in reversed(MODELS):
        for known, k in model.searches(visits, gate):
            if not known.weaker_than_times:
                crowds = np.minimum(crowds, known.smallest_crowds(k, runner, asked=crowds > 1))
    return crowds


def _without_rarest(visits: Visits, item: Ids, kept: Mask, failing: Mask) -> Mask:
    """Take from each failing profile its rarest visit, or the rarest eighth of a long one."""
    places = visits.places
    holders = np.bincount(item[kept], minlength=int(item.max()) + 1).astype(np.uint32)
    popularity = np.bincount(places.item[kept], minlength=places.item_count).astype(np.uint32)
    rows = np.flatnonzero(kept & np.repeat(failing, places.sizes))
    profile = places.profile_of_items()[rows]
    rarest_first = np.argsort(pair(gather(holders, item[rows]), gather(popularity, places.item[rows])), kind="stable")
    by_profile = np.sort(pair(profile[rarest_first], np.arange(len(rows)))).astype(np.uint32)
    _, first, sizes = np.unique(profile, return_index=True, return_counts=True)
    kept = kept.copy()
    kept[rows[rarest_first[by_profile[ranges(first, np.maximum(sizes // 8, 1))]]]] = False
    return kept
