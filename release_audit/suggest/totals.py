"""The most detailed counts and flows that membership inference would let through."""

from collections.abc import Iterator
from math import log2, sqrt
from typing import Any

import numpy as np
from scipy.special import ndtr

from release_audit.aggregates.membership.audit import most_active
from release_audit.aggregates.presence import Presence, at_places, in_flows
from release_audit.errors import InputError
from release_audit.policy import Gate
from release_audit.precision import start_of_bucket
from release_audit.protections.generalise import assign_places
from release_audit.suggest.rehearsal import Rehearsal

_PRECISIONS = ("year", "month", "week", "day", "6h", "hour", "15m")
_RESOLUTIONS = range(2, 11)
_CROWDS = (1, 2, 5, 10, 20, 50, 100)  # min_count, in multiples of the policy's
_MARGIN = 0.005  # of AUC, for the interval that the gate adds


def suggest_totals(rehearsal: Rehearsal) -> None:
    for done, name in enumerate(("counts", "flows")):
        rehearsal.progress("trying counts and flows", done / 2)
        ranked = sorted(_screen(rehearsal, name), key=lambda each: each[0], reverse=True)
        # If the best two fail, the estimates are too hopeful, and the third try is much coarser.
        rehearsal.offer(name, [form for _, form in ranked[:2] + ranked[len(ranked) // 2 :]])


def _screen(rehearsal: Rehearsal, name: str) -> Iterator[tuple[tuple[bool, float], dict[str, Any]]]:
    """The merit of each form that is likely to pass. A large extract is screened on a sample, with counts scaled up."""
    policy, sample = rehearsal.work.whole_policy, rehearsal.yardstick.visits
    scale, gate = len(rehearsal.validated.ids) / sample["person"].n_unique(), policy.gate
    # Of two precisions that make the same buckets, the finer says more.
    precisions = {start_of_bucket(sample["datetime"], each).n_unique(): each for each in _PRECISIONS}.values()
    for resolution in [policy.release.h3_resolution] if rehearsal.work.locations else _RESOLUTIONS:
        placed, places = assign_places(sample, resolution, rehearsal.work.locations)
        for finer, precision in enumerate(precisions):
            try:
                presence = Presence((in_flows if name == "flows" else at_places)(placed, places, precision))
            except InputError:  # Nobody leaves their cell.
                break
            people = presence.people * scale
            if not (shown := _shown(people, gate)):
                if not finer:
                    return  # Finer places and times would show still less.
                break
            safe = (
                least for least in shown if _estimated_auc(presence, people, least) <= gate.max_membership_auc - _MARGIN
            )
            if least := next(safe, None):
                where, when = len(np.unique(presence.place[people >= least])), len(presence.behind.times)
                form = {"form": name, "h3_resolution": resolution, "time_precision": precision, "min_count": least}
                yield (shown[least] >= 0.5, shown[least] * log2(1 + where) * log2(2 + when)), form


def _shown(people: Any, gate: Gate) -> dict[int, float]:
    """The share of visits that each useful min_count shows."""
    shares = {
        least: people[people >= least].sum() / people.sum() for least in (gate.crowd * times for times in _CROWDS)
    }
    return {least: share for least, share in shares.items() if share >= max(gate.min_kept_share, 1e-9)}


def _estimated_auc(presence: Presence, people: Any, least: int) -> float:
    """A count near n tells about 1/n of a member, in Fisher information, if it is shown or might have been."""
    told = ndtr((people - least) / np.sqrt(people) + 0.7) / np.maximum(people - 1, 0.1)
    active = most_active(presence, people >= least)
    return float(np.mean([ndtr(sqrt(told[presence.cells_of(person)].sum() / 2)) for person in active]))
