"""The covariance attack: it knows that the same people recur, and weighs the counts so that everyone else cancels.

With Σ the covariance of the others' counts and x the target's cells, the best weights are Σ⁻¹x.
They give an AUC of Φ(√(h / 2(1 - h))), where h is the target's leverage. So the attack is worked
out for every person, not tried on a sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.membership.counted import Counted
from release_audit.aggregates.membership.leverage import Leverage, leverage
from release_audit.aggregates.membership.scoring import FPR, Success
from release_audit.aggregates.presence import InCells
from release_audit.engine.arrays import counts, gather, offsets
from release_audit.engine.compiled import Floats, Ids, Keys, Mask
from release_audit.engine.threads import in_slices

COVARIANCE = "covariance"
SERIES = 4  # releases of one kind that are attacked together

_RECOGNISED = 0.1  # of an earlier table's visits
# A hidden count is known to be low. Just below the threshold, that says nearly as much as the count itself.
_NEARLY_SHOWN = 2


def telling(people: Keys | Ids, defence: Defence) -> Mask:
    """Which cells, with so many people each, the attacker is taken to see."""
    return people >= max(defence.min_count - _NEARLY_SHOWN, 1)


def counted_in(presence: InCells, defence: Defence, kept: Mask | None = None) -> Counted:
    """Who is in the telling cells, by their numbers in the extract; if given, by the `kept` visits alone."""
    cell, person = presence.cell, presence.person
    seen = telling(counts(cell if kept is None else cell[kept], int(cell.max(initial=0)) + 1), defence)
    inside = seen[cell] if kept is None else seen[cell] & kept
    if not inside.all():
        cell, person = cell[inside], person[inside]
    return Counted.of(person, gather(offsets(seen), cell), int(seen.sum()), defence.sure_variance, defence.gain)


def auc_of(leverages: Any) -> Floats:
    return np.asarray(ndtr(_separation(leverages) / np.sqrt(2)))


def leverage_at(auc: float) -> float:
    return 1 - 1 / (1 + 2 * float(ndtri(auc)) ** 2)


def _separation(leverages: Any) -> Floats:
    """How far the target moves the attack's score, in its standard deviations."""
    return np.asarray(np.sqrt(leverages / np.maximum(1 - leverages, 1e-12)))


def most_exposed(leverages: Floats) -> Keys:
    """The top 0.1% of people, from 10 to 100."""
    count = min(len(leverages), int(np.clip(len(leverages) // 1_000, 10, 100)))

    def top(some: Floats) -> Keys:
        return np.argpartition(-some, min(count, len(some)) - 1)[:count].copy()

    best = np.concatenate(in_slices(len(leverages), lambda rows: top(leverages[rows]) + rows.start))
    return best if len(best) == count else best[top(leverages[best])]


@dataclass(frozen=True)
class Limits:
    """The highest AUC: on average over the most exposed, and for any one person."""

    group: float
    person: float

    def accept(self, leverages: Floats) -> bool:
        aucs = auc_of(leverages[most_exposed(leverages)])
        return bool(aucs.mean() <= self.group and aucs.max() <= self.person)


@dataclass(frozen=True)
class Exposure:
    """What a table gives away, together with some `earlier` ones.

    Those may be `beyond_repair`: over the limits on their own, having passed a laxer gate. No table
    could pass beside them, so it is judged by itself, and as if a whole series added what it adds.
    """

    leverage: Leverage
    earlier: int
    beyond_repair: bool = False

    def success(self, targets: str) -> Success:
        some = most_exposed(self.leverage.estimate)
        auc, low, high = (float(auc_of(each[most_exposed(each)]).mean().round(12)) for each in self.leverage)
        roc, roc_low, roc_high = (
            ndtr(ndtri(np.array(FPR))[:, None] + _separation(each[some])).mean(1) for each in self.leverage
        )
        return Success(
            attack=COVARIANCE,
            prior="who recurs where" + f", in {self.earlier + 1} releases" * bool(self.earlier),
            targets=targets,
            sampled=len(some),
            auc=auc,
            auc_low=low,
            auc_high=high,
            highest_auc=self.worst_auc,
            privacy_loss=2 * auc - 1,
            tpr=roc[FPR.index(0.01)],
            tpr_low=roc_low[FPR.index(0.01)],
            tpr_high=roc_high[FPR.index(0.01)],
            roc=roc.tolist(),
        )

    @property
    def worst_auc(self) -> float:
        """The upper bound for any one person."""
        return float(auc_of(self.leverage.high.max()))


class Series:
    """Some earlier tables, and the limits that a new one, of so many `people`, must meet together with them.

    Ids may change between extracts. So a table that has hardly any of the new one's is taken to
    expose each of them as much as it does its own most exposed.
    """

    def __init__(self, earlier: Sequence[Counted], people: int, limits: Limits | None) -> None:
        self.hurried = False  # whether to take a quick upper bound for the leverage itself
        self.limits, self._accepts = limits, limits.accept if limits else None
        self.people, self.releases = max([people, *(table.people for table in earlier)]), len(earlier)
        self.earlier, self._unknown = list[Counted](), 0.0
        for table in earlier:
            if table.matrix[:people].nnz >= _RECOGNISED * table.matrix.nnz:
                self.earlier.append(table)
            else:
                own = self.leverage(table).estimate
                self._unknown += own[most_exposed(own)].mean()

    @cached_property
    def before(self) -> Leverage:
        """Everyone's leverage on the earlier tables alone."""
        return self._with_earlier(Counted.of(np.zeros(0, np.int64), np.zeros(0, np.int64), 0))

    def leverage(self, table: Counted, seed: int = 0) -> Leverage:
        return leverage(Counted.together([table], self.people), self._accepts, seed, self.hurried)

    def _with_earlier(self, table: Counted, seed: int = 0) -> Leverage:
        def more(leverages: Floats) -> Floats:
            return (leverages + self._unknown).clip(0, 1) if self._unknown else leverages

        accepts, joined = self._accepts, Counted.together([table, *self.earlier], self.people)
        return leverage(joined, accepts and (lambda found: accepts(more(found))), seed, self.hurried).changed(more)

    def exposure(self, table: Counted, seed: int = 0) -> Exposure:
        joint = self._with_earlier(table, seed)
        if not (self.releases and self._accepts) or self._accepts(joint.high) or self._accepts(self.before.estimate):
            return Exposure(joint, self.releases)
        alone = self.leverage(table, seed)
        if joint.exact and self.before.exact:  # The difference of two estimates would be mostly chance.
            added = joint.estimate - self.before.estimate
            alone = Leverage(*(np.maximum(each, added) for each in alone))
        return Exposure(Leverage(*((SERIES * each).clip(0, 1) for each in alone)), self.releases, True)
