"""The most detailed counts and flows that membership inference would let through, release after release."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from math import log2
from typing import Any, NamedTuple

import numpy as np

from release_audit.aggregates.membership.exposure import Limits
from release_audit.aggregates.presence import Presence
from release_audit.aggregates.settings import Counting
from release_audit.aggregates.trimming import aim
from release_audit.core.errors import InputError
from release_audit.core.precision import start_of_bucket
from release_audit.engine.compiled import Floats
from release_audit.forms.study import Proposal, Study
from release_audit.forms.values import Extract, Placed
from release_audit.settings import Gate, Policy

_PRECISIONS = ("year", "month", "week", "day", "6h", "hour", "15m")
_COARSEST, _FINEST = 2, 10
_CROWDS = (1, 2, 5, 10, 20, 50, 100)  # min_count, in multiples of the policy's
_FEW_CELLS = 100  # With fewer, flows may be too small because hardly anyone leaves so large a cell.
_MOST_TRIMMED = 0.03  # of the visits in rows that are shown. Hidden rows mislead nobody, but low figures do.


class _Screened(NamedTuple):
    merit: tuple[bool, float]
    form: dict[str, Any]


Placer = Callable[[Extract, Policy[Any], None], Placed]
Counter = Callable[[Placed], Presence]


def propose_totals(study: Study, policy: Policy[Counting], place: Placer, counter: Counter) -> Iterator[Proposal]:
    screened = sorted(_screen(study, policy, place, counter), key=lambda each: each.merit, reverse=True)
    regularly, once = (f"{policy.release.form}, {how}" for how in ("release after release", "once"))
    of_trips = policy.input.unit == "trip"  # No trip recurs in a later release.
    for in_series, purpose in [(False, policy.release.form)] if of_trips else [(True, regularly), (False, once)]:
        ranked = [each.form for each in screened if each.form["series"] == in_series]
        # If the best two fail, the estimates are too hopeful, and the third try is much coarser.
        yield Proposal(purpose, ranked[:2] + ranked[len(ranked) // 2 :], unless=regularly)


def _screen(study: Study, policy: Policy[Counting], place: Placer, counter: Counter) -> Iterator[_Screened]:
    """Each form that is likely to pass. A large extract is screened on a sample, with counts scaled up."""
    sample, own = study.sample, policy.recorded.resolution is None
    scale, gate = len(study.extract.ids) / sample.visits["person"].n_unique(), policy.gate
    limits = Limits(gate.max_membership_auc, gate.person_auc_limit)
    # Of two precisions that make the same buckets, the finer says more.
    allowed = _PRECISIONS[_PRECISIONS.index("day") if policy.release.typical else 0 :]
    precisions = {start_of_bucket(sample.visits["datetime"], each).n_unique(): each for each in allowed}.values()
    for resolution in [policy.release.h3_resolution] if own else range(max(study.coarsest, _COARSEST), _FINEST + 1):
        placed = place(sample, policy.with_release(h3_resolution=resolution), None)
        for finer, precision in enumerate(precisions):
            try:
                presence = counter(replace(placed, policy=placed.policy.with_release(time_precision=precision)))
            except InputError:  # Nobody leaves their cell.
                break
            people: Floats = presence.people.astype(float) * scale
            if not (shown := _shown(people, gate)):
                if not finer and len(presence.people) > _FEW_CELLS:
                    return  # Finer places and times would show still less.
                break
            exposed = cache(partial(_exposed, presence, people))
            for in_series in (True, False):
                most = aim(limits, in_series)
                if least := next((each for each in shown if _trimmed(*exposed(each), most) <= _MOST_TRIMMED), 0):
                    where, when = len(np.unique(presence.place[people >= least])), len(presence.behind.times)
                    form = {"h3_resolution": resolution, "time_precision": precision, "min_count": least}
                    merit = shown[least] >= 0.5, shown[least] * log2(1 + where) * log2(2 + when)
                    yield _Screened(merit, form | {"suppress": True, "series": in_series})


def _shown(people: Floats, gate: Gate) -> dict[int, float]:
    """The share of visits that each useful min_count shows."""
    shares = {
        least: people[people >= least].sum() / people.sum() for least in (gate.crowd * times for times in _CROWDS)
    }
    return {least: share for least, share in shares.items() if share >= max(gate.min_kept_share, 1e-9)}


def _exposed(presence: Presence, people: Floats, least: int) -> tuple[Floats, Floats]:
    """Each person's visits that are shown, and their leverage if one in a count of n adds 1/n to it."""
    shown, first = (people >= least).astype(float), presence.behind.visits.places.start[:-1]
    visits, exposure = (np.add.reduceat(each.take(presence.cell), first) for each in (shown, shown / people))
    return visits, exposure


def _trimmed(visits: Floats, exposure: Floats, most: float) -> float:
    """About what share of the shown visits must go, for a leverage of at `most`."""
    return float(visits @ (1 - most / exposure.clip(most)) / visits.sum())
