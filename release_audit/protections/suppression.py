"""Removes visits until everyone hides in a crowd that the gate accepts.

Adding a profile never shrinks anybody's crowd. So profiles that pass among themselves pass in
any company. One method keeps those whole, so the best keeps no less than dropping people does.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from math import ceil, inf
from threading import Event

import numpy as np
import polars as pl

from release_audit.attacks import knowledge
from release_audit.attacks.combined import enough_twins, narrow_by_mixes
from release_audit.attacks.models import MODELS
from release_audit.core.errors import WorkLimitError
from release_audit.engine.arrays import gather, pair, ranges
from release_audit.engine.compiled import Ids, Mask
from release_audit.engine.profiles import Profiles
from release_audit.engine.shards import Runner
from release_audit.engine.subsets import smallest_set_crowds
from release_audit.engine.visits import Visits
from release_audit.ingest.attributes import UNKNOWN
from release_audit.protections.grouping import group_identical
from release_audit.protections.withholding import withhold
from release_audit.settings import Gate, Policy, Pseudonymous, exactly
from release_audit.traces.generalise import Generalised

_SAMPLE = 50_000  # profiles
_PATIENT_ABOVE = 200  # failing profiles
# Of all visits: what grouping takes from those who pass as they are. Leaving them out of it wins back a tenth or so.
_WORTH_SPARING = 0.1
_NEARLY_ALL = 0.98  # of all visits
_STRONGEST = ("location_probability_risk", "location_time_risk")  # Whoever they single out needs no other search.
_COUNTED_TO = 64  # times the crowd that the mean risk stands for; larger ones barely move the mean


def protect(
    generalised: Generalised, sensitive: Mask, policy: Policy[Pseudonymous], runner: Runner
) -> tuple[Generalised, dict[str, int]]:
    """The candidate under a policy, and its size beside that before suppression. `sensitive` is by place."""
    counts = {"generalised_rows": len(generalised), "generalised_people": len(generalised.people), "suppressed_rows": 0}
    if policy.release.suppress:
        tries = list(_protections(generalised, sensitive, policy, runner))
        # With nothing left, the verdict blocks by these counts, and the attackers show the form as it was.
        best, values = max(tries, key=lambda each: len(each[0]) * _values(each[0]), default=(generalised, 0))
        counts["suppressed_rows"] = len(generalised) - len(best) * bool(tries)
        if values:
            counts |= {"sensitive_values": values, "withheld_values": values - _values(best)}
        generalised = best
    sizes = {"rows": len(generalised), "people": len(generalised.people), "pseudonyms": len(generalised.visits.places)}
    return generalised, sizes | counts


def _protections(
    generalised: Generalised, sensitive: Mask, policy: Policy, runner: Runner
) -> Iterator[tuple[Generalised, int]]:
    """Candidates that keep some visits, each with how many of its rows had a sensitive value to show."""
    elsewhere, gate = ~sensitive[generalised.visits.places.item], policy.gate
    if not elsewhere.any():
        return
    for limit in _linkage_limits(generalised, gate):
        kept, stricter = elsewhere.copy(), gate.model_copy(update={"max_linkage_rate": limit})
        kept[elsewhere] = suppress(generalised.visits.keep(elsewhere)[0], stricter, runner)
        if not kept.any():
            return
        left = generalised.keep(kept)
        values = _values(left)
        if left.sensitive is not None:
            left = withhold(left, policy, _most_classes(gate, len(left.visits.places)))
        yield left, values
        if 2 * _values(left) >= values:
            return


def _linkage_limits(generalised: Generalised, gate: Gate) -> Iterator[float]:
    """The gate's own, and then one that leaves room for every class to show each common value."""
    yield gate.linkage_limit
    holders = pl.DataFrame({"person": generalised.visits.places.person, "value": generalised.sensitive}).unique()
    if (common := int((holders["value"].unique_counts() >= gate.crowd).sum())) > 1:
        yield min(gate.linkage_limit, gate.relinking_limit) / common


def _values(generalised: Generalised) -> int:
    """How many rows show a sensitive value."""
    if generalised.sensitive is None:
        return 0
    return int(generalised.visits.places.sizes[(generalised.sensitive != UNKNOWN).to_numpy()].sum())


def suppress(visits: Visits, gate: Gate, runner: Runner) -> Mask:
    """Which of some distinct visits to keep. It may be none."""
    items, crowd, surely = knowledge.location_time(visits).facts, gate.crowd, _surely(gate)
    with ThreadPoolExecutor(1) as beside, ExitStack() as leaving:
        leaving.callback((stop := Event()).set)  # Ctrl-C need not wait for the other thread to finish.
        grouping, best = beside.submit(group_identical, items, surely, stop=stop), np.zeros(len(items.item), np.bool_)

        def best_so_far() -> Mask:
            return max(best, grouping.result(), key=np.count_nonzero)

        while True:
            excess = inf
            for kept in _options(visits, items, gate, crowd, runner, best_so_far):
                excess = min(excess, over := _excess(visits, kept, gate, runner))
                if over > 1:
                    break
                best = max(kept, best, key=np.count_nonzero)
            if excess <= 1 or crowd >= surely:
                return best_so_far()
            crowd = min(surely, max(crowd + 1, ceil(crowd * min(excess, 2))))


def _surely(gate: Gate) -> int:
    """Groups of this size meet every limit, whatever else holds; smaller crowds often do."""
    return ceil(1 / exactly(min(gate.max_risk, gate.max_mean_risk or 1, gate.linkage_limit, gate.relinking_limit)))


def _most_classes(gate: Gate, pseudonyms: int) -> Fraction:
    """Identical pseudonyms yield one right link between them at most, so this many kinds bound every linking attack."""
    return exactly(min(gate.linkage_limit, gate.relinking_limit)) * pseudonyms


def _excess(visits: Visits, kept: Mask, gate: Gate, runner: Runner) -> float:
    """By what factor some visits are over the limits on averages: the mean risk, and linkage."""
    if not kept.any():
        return 0
    left = visits.keep(kept)[0]
    excess = float(_class_count(left) / _most_classes(gate, len(left.places)))
    if excess <= 1 and gate.max_mean_risk is not None:
        (crowds,) = deque(_crowds(left, gate, replace(runner, enough=ceil(_COUNTED_TO / gate.max_mean_risk))), 1)
        mean = float(np.mean(1 / left.places.least_by_person(crowds)))
        return max(excess, mean / gate.max_mean_risk + 1e-9)  # so that rounding never makes the gate disagree
    return excess


def _class_count(visits: Visits) -> int:
    return int(visits.classes.max()) + 1


def _options(
    visits: Visits, items: Profiles, gate: Gate, crowd: int, runner: Runner, best: Callable[[], Mask]
) -> Iterator[Mask]:
    """Two more ways to a crowd, which suit a weak attacker or a crowded form. Each stops once it cannot pay.

    Trimming leaves more distinct pseudonyms, so it is not worth trying if keeping those who pass leaves too many.
    """

    def passing(kept: Mask, crowds: Ids) -> Mask:
        return kept & np.repeat(crowds >= crowd, items.sizes)

    def cannot_pay(kept: Mask, crowds: Ids) -> bool:
        return _is_no_better(passing(kept, crowds), best())

    grouped = np.zeros(len(items.item), np.bool_)
    if not _is_far_worse(items, gate, replace(runner, enough=crowd), best):
        grouped = _until_all_pass(visits, gate, crowd, runner, passing, cannot_pay)
    rest = np.flatnonzero(~grouped[items.start[:-1]])
    if len(rest) and (len(rest) < len(items) or crowd < _surely(gate)):
        grouped[ranges(items.start[rest], items.sizes[rest])] = group_identical(items.take(rest), crowd)
    yield grouped
    to_beat = max(np.count_nonzero(best()), np.count_nonzero(grouped))

    def trim(kept: Mask, crowds: Ids) -> Mask:
        failing = crowds < crowd
        if np.count_nonzero(kept) - np.count_nonzero(failing) <= to_beat:  # Each has yet to lose a visit.
            return np.zeros_like(kept)
        # Those who pass already will mostly stay as they are. If they are too varied, the result could be linked.
        staying = passing(kept, crowds)
        if staying.any() and _class_count(visits.keep(staying)[0]) > _most_classes(gate, len(items)):
            return np.zeros_like(kept)
        if np.count_nonzero(failing) > _PATIENT_ABOVE:
            # Trimming the worst cases first often makes company for the others.
            failing &= crowds <= np.median(crowds[failing])
        kept = _without_rarest(visits, items.item, kept, failing)
        return kept if np.count_nonzero(kept) > to_beat else np.zeros_like(kept)

    # Where only twins pass, and the limit on linkage asks for twins too, trimming is a slow way to group.
    only_twins = len(rest) == len(items) and _class_count(visits) > _most_classes(gate, len(items))
    if not only_twins and to_beat < _NEARLY_ALL * len(grouped):
        yield _until_all_pass(visits, gate, crowd, runner, trim)


def _is_no_better(passing: Mask, best: Mask, margin: float = 1) -> bool:
    """Whether the visits of those who pass as they are can add little to the best so far."""
    fewer, spared = margin * np.count_nonzero(passing) <= np.count_nonzero(best), np.count_nonzero(passing & ~best)
    return bool(fewer and spared <= _WORTH_SPARING * len(best))


def _is_far_worse(items: Profiles, gate: Gate, runner: Runner, best: Callable[[], Mask]) -> bool:
    """The same for many profiles, by a wide margin, on a sample of them attacked by place and time among everyone."""
    if len(items) < 4 * _SAMPLE:
        return False
    asked = np.random.default_rng(0).random(len(items)) < _SAMPLE / len(items)
    passes = smallest_set_crowds(items, gate.knowledge_length, asked, runner)[asked] >= runner.enough
    return _is_no_better(np.repeat(passes, items.sizes[asked]), best()[np.repeat(asked, items.sizes)], margin=1.1)


def _until_all_pass(
    visits: Visits,
    gate: Gate,
    crowd: int,
    runner: Runner,
    remove: Callable[[Mask, Ids], Mask],
    hopeless: Callable[[Mask, Ids], bool] = lambda _kept, _crowds: False,
) -> Mask:
    """Removal shrinks other people's crowds, so repeat it to a fixed point. Nothing is kept once it is `hopeless`."""
    kept = np.ones(len(visits.time), np.bool_)
    while kept.any():
        left, profiles = (visits, np.arange(len(visits.places))) if kept.all() else visits.keep(kept)
        crowds = np.full(len(visits.places), crowd, np.uint32)
        for found in _crowds(left, gate, replace(runner, enough=crowd)):
            crowds[profiles] = found
            if hopeless(kept, crowds):
                return np.zeros_like(kept)
        if crowds.min() >= crowd:
            break
        kept = remove(kept, crowds)
    return kept


def _crowds(visits: Visits, gate: Gate, runner: Runner) -> Iterator[Ids]:
    """Each profile's smallest crowd, up to `runner.enough`, after each attacker. Mixes wait until all else passes."""
    twins, needed = enough_twins(visits, runner.enough)
    few = visits if needed.all() else visits.keep(np.repeat(needed, visits.places.sizes))[0]
    crowds, undecided = np.full(len(few.places), few.places.people, np.uint32), twins[needed] < runner.enough

    def of_everyone(crowds: Ids) -> Ids:
        found = twins.copy()
        found[twins < runner.enough] = crowds[undecided]
        return found

    for model in sorted(MODELS, key=lambda model: model.name not in _STRONGEST):
        for known, k in model.searches(few, gate):
            if not known.weaker_than_times:
                crowds = np.minimum(crowds, known.smallest_crowds(k, runner, asked=undecided & (crowds > 1)))
                yield of_everyone(crowds)
    if crowds.min() >= gate.crowd:
        try:
            yield of_everyone(deque(narrow_by_mixes(few, gate, runner, crowds), 1)[0])
        except WorkLimitError:
            yield twins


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
