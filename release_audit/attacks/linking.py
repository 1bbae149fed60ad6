"""Links pseudonyms to known profiles, in several ways, and measures the strongest.

Pseudonyms with identical visits and attributes get the same best guess, so a *class* of them yields at most
one right answer. Success is counted by class, and where classes are sampled it never exceeds that bound.

The scores are those of `score_multi`: habits are columns of the type "num", and visits of the type "profile",
whose items are numbered already.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import fsum, log, sqrt
from typing import Any

import numpy as np
import polars as pl

from release_audit.attacks.habits import Traces
from release_audit.engine.arrays import counts, pair
from release_audit.engine.codes import number
from release_audit.engine.compiled import Floats, Ids, Keys, Mask
from release_audit.linkage.columns import SINGLE, Column
from release_audit.linkage.components import Component, Parts, shares
from release_audit.linkage.scoring import normalised
from release_audit.linkage.standing import hit_any

MOST_PAIRS = 100_000_000  # for each configuration; beyond that, classes are sampled
FEWEST_SAMPLED = 200
ERROR_RATE = 0.05
BOUND = "upper bound"

_STRANGERS, _BYSTANDERS = 3, 300
_APART = 1e3  # outweighs any difference in habits
_SEED = 0
_PRECISION = 1e-9


@dataclass(frozen=True)
class Linked:
    pseudonyms: int
    classes: int
    sampled: int  # how many of the classes were attacked
    configuration: str
    right: float  # pseudonyms linked to the right person, with ties broken at random
    at_least: float  # the bounds on that; equal to it unless classes were sampled
    at_most: float
    by_chance: float
    control_found: bool  # whether the same attack found planted, distinctive people
    unseen: int = 0  # classes whose success cannot be seen, and which count as right in all but `at_least`

    @property
    def beats_chance(self) -> bool:
        return self.at_least > self.by_chance + 3 * sqrt(self.by_chance + 1)


def _numbers(raw: Floats | Keys, released: Floats | Keys) -> Component:
    return SINGLE["num"](Column(pl.Series(raw), pl.Series(released)), "")


def _by_habits(targets: Traces, known: Traces, rows: Keys) -> Parts:
    """Each is scaled by its range over all the targets, so that the attack does not depend on which are sampled."""
    parts = []
    for raw, released in zip(known.habits, targets.habits, strict=True):
        ((weight, _),) = normalised([(1.0, _numbers(raw, np.unique(released)))], "range").parts
        parts += [(weight, _numbers(raw, released[rows]))] if np.ptp(raw) else []
    return parts


def _by_ranked_habits(targets: Traces, known: Traces, rows: Keys) -> Parts:
    """Ranks undo outliers and shifts. As shares of each table, they need no normalising, whatever its size."""
    columns = zip(known.ranked_habits, targets.ranked_habits, strict=True)
    return [(1.0, _numbers(raw, released[rows])) for raw, released in columns if np.ptp(raw)]


def _by_places(targets: Traces, known: Traces, rows: Keys) -> Parts:
    return [(1.0, shares(known.places, targets.places.take(rows)))]


def _by_visits(targets: Traces, known: Traces, rows: Keys) -> Parts:
    return [(1.0, shares(known.visits, targets.visits.take(rows)))]


_SCORERS: dict[str, Callable[[Traces, Traces, Keys], Parts]] = {
    "places and times": _by_visits,
    "habits": _by_habits,
    "ranked habits": _by_ranked_habits,
    "places": _by_places,
}
CONFIGURATIONS = tuple(_SCORERS)
ACROSS_TIME = CONFIGURATIONS[1:]


def worst_case(targets: Traces) -> Linked:
    """The most that any attack could achieve, whatever it knows."""
    return upper_bound(len(targets.person), int(np.count_nonzero(counts(_twins(targets)))))


def upper_bound(pseudonyms: int, classes: int) -> Linked:
    return Linked(pseudonyms, classes, 0, BOUND, classes, classes, classes, 0, True)


def _twins(targets: Traces) -> Ids:
    """The first profile of each one's class."""
    codes, _, rows = number(targets.value, targets.visits.first_twins(np.ones(len(targets.person), np.bool_)))
    return rows[codes]


def link(
    targets: Traces,
    known: Traces,
    configurations: Sequence[str],
    progress: Callable[[float], Any],
    unseen: Mask | None = None,
) -> Linked:
    """A class with a target that is `unseen` is not attacked, but counted as a right link."""
    twin = _twins(targets)
    hidden = np.unique(twin[:0] if unseen is None else twin[unseen])
    classes = np.setdiff1d(np.flatnonzero(counts(twin)), hidden, assume_unique=True)
    if not len(classes):
        return worst_case(targets)
    size = max(FEWEST_SAMPLED, MOST_PAIRS // len(known.person))
    rows = classes
    if len(classes) > size:
        rows = np.sort(np.random.default_rng(_SEED).choice(classes, size, replace=False))
    truth = _true_pairs(targets, known, twin, rows)
    totals = {}
    for done, name in enumerate(configurations):
        progress(done / len(configurations))
        # A value may have changed or been withheld, and then misleads. So each class gets the better of two tries.
        tries = [known, replace(known, value=0 * known.value)] if np.ptp(known.value) else [known]
        totals[name] = fsum(np.max([_hits(targets, each, name, rows, truth) for each in tries], axis=0))
        if totals[name] == len(rows):  # No configuration can do better.
            break
    strongest = max(totals, key=totals.__getitem__)
    mean = totals[strongest] / len(rows)
    bounds = [totals[strongest]] * 2
    if len(rows) < len(classes):
        bounds = [len(classes) * _bound(mean, len(rows), ERROR_RATE / 2 / len(configurations), edge) for edge in (0, 1)]
    right = totals[strongest] * (len(classes) / len(rows))
    return Linked(
        pseudonyms=len(twin),
        classes=len(classes) + len(hidden),
        sampled=len(rows),
        configuration=strongest,
        right=right + len(hidden),
        at_least=bounds[0],
        at_most=bounds[1] + len(hidden),
        by_chance=_chance(targets, known),
        control_found=_control(known, configurations),
        unseen=len(hidden),
    )


def _true_pairs(targets: Traces, known: Traces, twin: Ids, rows: Keys) -> Keys:
    """Each of the rows, by its position among them, with every known profile of anyone in its class."""
    members = pl.DataFrame({"row": twin.astype(np.int64), "person": targets.person})
    members = pl.DataFrame({"row": rows}).with_row_index("released").join(members, "row").unique()
    pairs = members.join(pl.DataFrame({"person": known.person}).with_row_index("raw"), "person").sort("released")
    return np.array([pairs["released"], pairs["raw"]], np.int64)


def _hits(targets: Traces, known: Traces, configuration: str, rows: Keys, truth: Keys) -> Floats:
    """For each row's class, the chance that the best guess names one of its people."""
    scope = [(known.period, targets.period), (known.kind, targets.kind)]
    scope += [(known.value, targets.value)] if np.ptp(known.value) else []
    apart = [(_APART, _numbers(raw, released[rows])) for raw, released in scope]
    parts = _SCORERS[configuration](targets, known, rows) + [part for part in apart if part[1].spread.high] or apart
    return hit_any(normalised(parts, "none"), *truth)


def _control(known: Traces, configurations: Sequence[str]) -> bool:
    """Planted people get a run of their own: among the real ones they would stretch the scales."""
    planted = known.take(np.arange(min(len(known.person), _BYSTANDERS))).with_strangers(_STRANGERS)
    rows = np.arange(len(planted.person))[-_STRANGERS:]
    truth = np.array([np.arange(_STRANGERS), rows])
    return all(_hits(planted, planted, name, rows, truth).min() == 1 for name in configurations)


def _chance(targets: Traces, known: Traces) -> float:
    """How many pseudonyms a random guess, among the profiles of the right period and kind, links rightly."""
    scope = number(np.concatenate([pair(side.period, side.kind) for side in (known, targets)])).codes
    owned = number(scope, np.concatenate([known.person, targets.person])).codes
    cut = len(known.person)
    right, possible = (
        np.bincount(codes[:cut], minlength=int(codes.max()) + 1)[codes[cut:]] for codes in (owned, scope)
    )
    return float((right / possible.clip(1)).sum())


def _bound(mean: float, draws: int, error_rate: float, edge: int) -> float:
    """Hoeffding's (1963) relative-entropy bound, towards 0 or 1, on the mean of values between them."""
    from scipy.optimize import bisect
    from scipy.special import rel_entr

    def excess(other: float) -> float:
        return float(draws * rel_entr([mean, 1 - mean], [other, 1 - other]).sum() + log(error_rate))

    if mean == edge:
        return edge
    # The root is known to within `_PRECISION`, and the bound must lie beyond it.
    return float(np.clip(bisect(excess, mean, edge, xtol=_PRECISION) + (2 * edge - 1) * _PRECISION, 0, 1))
