"""The most detailed counts and flows that membership inference would let through, release after release."""

from collections.abc import Callable, Iterator
from math import log2
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from release_audit.aggregates.membership.exposure import Limits
from release_audit.aggregates.presence import Presence
from release_audit.aggregates.trimming import aim
from release_audit.core.errors import InputError
from release_audit.core.precision import start_of_bucket
from release_audit.engine.compiled import Floats
from release_audit.forms.study import Proposal, Study
from release_audit.settings import Celled, Gate, Policy, Release
from release_audit.traces.generalise import Generalised, assign_places

_PRECISIONS = ("year", "month", "week", "day", "6h", "hour", "15m")
_RESOLUTIONS = range(2, 11)
_CROWDS = (1, 2, 5, 10, 20, 50, 100)  # min_count, in multiples of the policy's
_FEW_CELLS = 100  # With fewer, flows may be too small because hardly anyone leaves so large a cell.
_MOST_TRIMMED = 0.03  # of the visits in rows that are shown. Hidden rows mislead nobody, but low figures do.


class _Screened(NamedTuple):
    merit: tuple[bool, float]
    form: dict[str, Any]


Counter = Callable[[pl.DataFrame, pl.DataFrame, Release], Generalised]


def propose_totals(study: Study, policy: Policy[Celled], counter: Counter) -> Iterator[Proposal]:
    screened = sorted(_screen(study, policy, counter), key=lambda each: each.merit, reverse=True)
    regularly, once = (f"{policy.release.form}, {how}" for how in ("release after release", "once"))
    for in_series, purpose in ((True, regularly), (False, once)):
        ranked = [each.form for each in screened if each.form["series"] == in_series]
        # If the best two fail, the estimates are too hopeful, and the third try is much coarser.
        yield Proposal(purpose, ranked[:2] + ranked[len(ranked) // 2 :], unless=regularly)


def _screen(study: Study, policy: Policy[Celled], counter: Counter) -> Iterator[_Screened]:
    """Each form that is likely to pass. A large extract is screened on a sample, with counts scaled up."""
    sample, locations = study.yardstick.visits, study.extract.locations
    scale, gate = len(study.extract.ids) / sample["person"].n_unique(), policy.gate
    limits = Limits(gate.max_membership_auc, gate.person_auc_limit)
    # Of two precisions that make the same buckets, the finer says more.
    precisions = {start_of_bucket(sample["datetime"], each).n_unique(): each for each in _PRECISIONS}.values()
    for resolution in [policy.release.h3_resolution] if locations else _RESOLUTIONS:
        placed, places = assign_places(sample, resolution, locations)
        for finer, precision in enumerate(precisions):
            try:
                release = Release(time_precision=precision)
                presence = Presence(counter(placed, places, release))
            except InputError:  # Nobody leaves their cell.
                break
            people: Floats = presence.people.astype(float) * scale
            if not (shown := _shown(people, gate)):
                if not finer and len(presence.people) > _FEW_CELLS:
                    return  # Finer places and times would show still less.
                break
            for in_series in (True, False):
                most = aim(limits, in_series)
                if least := next(
                    (each for each in shown if _trimmed(presence, people, each, most) <= _MOST_TRIMMED), 0
                ):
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


def _trimmed(presence: Presence, people: Floats, least: int, most: float) -> float:
    """About what share of the shown visits must go, if one in a count of n adds 1/n to a leverage of at `most`."""
    shown, first = people >= least, presence.behind.visits.places.start[:-1]
    visits, exposure = (np.add.reduceat(each[presence.cell], first, dtype=float) for each in (shown, shown / people))
    return float(visits @ (1 - most / exposure.clip(most)) / visits.sum())
