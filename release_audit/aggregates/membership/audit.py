"""Runs every membership attack that applies, on random people and on the most exposed."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.membership import likelihood
from release_audit.aggregates.membership.classifier import SUBSET, Classifier, Period
from release_audit.aggregates.membership.exposure import Exposure, Series, counted_in, most_exposed
from release_audit.aggregates.membership.game import Claims, play
from release_audit.aggregates.membership.groups import Groups
from release_audit.aggregates.membership.scoring import Success, summarise
from release_audit.aggregates.presence import Presence
from release_audit.core.errors import InputError
from release_audit.engine.compiled import Floats, Keys

RANDOM, EXPOSED = "random", "most active"  # Their activity sways the published rows most, however little it is.
LIKELIHOOD_RATIO = "likelihood ratio"
TRIALS = 320  # groups, each tried without and with the target

_FIRST_TARGETS, _MOST_TARGETS = 12, 192  # for classifiers
_RATIO_TARGETS, _MOST_RATIO_TARGETS = 500, 8_000
_BATCH = 12


class Membership(BaseModel):
    attacks: list[Success]
    game: list[Claims]

    @property
    def strongest(self) -> Success:
        return max(self.attacks, key=lambda success: success.auc_high)


class Audit:
    """Attacks on groups of `group_size`, or by default on groups as large as the release itself.

    For smaller groups the attacker knows half the people, and the released groups come from the
    others. At the real size both come from everyone, which can only help the attacker.
    """

    def __init__(
        self,
        presence: Presence,
        defence: Defence,
        past: Sequence[Presence] = (),
        group_size: int | None = None,
        seed: int = 0,
        exposure: Exposure | None = None,
    ) -> None:
        """`exposure` is by default that of the release together with its `past`, under the same defence."""
        self._presence, self._past, self._seed, self._rng = presence, past, seed, np.random.default_rng(seed)
        self._person = presence.behind.people.to_numpy()
        self._people = max(int(each.behind.people.to_numpy().max()) for each in (presence, *past)) + 1
        self._exposure, self._whole = exposure, group_size is None
        count, self._known = len(self._person), np.ones(self._people, np.bool_)
        others, rate = self._known, 1.0
        if group_size is not None:
            if not 1 <= group_size <= count // 2:
                raise InputError(f"group_size must be from 1 to half the people, {count // 2:,}, or None for all.")
            self._known = self._rng.random(self._people) < 0.5
            others, rate = ~self._known, 2 * group_size / count
        self._released = Groups(others, rate, TRIALS, defence, self._rng)
        self._random = self._rng.permutation(count)

    @cached_property
    def exposure(self) -> Exposure:
        if self._exposure:
            return self._exposure
        now, *past = (counted_in(each, self._released.defence) for each in (self._presence, *self._past))
        return Series(past, self._people, None).exposure(now)

    @cached_property
    def _exposed(self) -> Keys:
        if self._whole:
            return self._rng.permutation(most_exposed(self.exposure.leverage.estimate[self._person]))
        # Each smaller group has cells of its own. One of n people tells about 1/n, where it is shown.
        presence, expected = self._presence, self._presence.people * self._released.rate / 2
        told = (expected >= self._released.defence.min_count - 1) / presence.people
        return self._rng.permutation(most_exposed(np.bincount(presence.person, told[presence.cell])[self._person]))

    def targets(self, kind: str) -> Keys:
        return self._random if kind == RANDOM else self._exposed

    def run(self, limit: float | None = None, progress: Callable[[float], Any] = lambda _share: None) -> Membership:
        """Given a `limit` on the AUC, more targets are attacked wherever that could settle which side it lies on."""
        attacks = [self.exposure.success(EXPOSED)] if self._whole else []
        plans = [(way, kind) for way in (self.by_ratio, self.by_subset, self.by_past) for kind in (RANDOM, EXPOSED)]
        for done, (way, kind) in enumerate(plans):
            progress(done / len(plans))
            attacks += way(kind, None if limit is None or any(each.auc_low > limit for each in attacks) else limit)
        some = {kind: self.targets(kind)[:_MOST_RATIO_TARGETS] for kind in (RANDOM, EXPOSED)}
        return Membership(attacks=attacks, game=play(self._presence, self._released.defence, some, self._rng))

    def by_ratio(self, kind: str, limit: float | None = None, first: int = _RATIO_TARGETS) -> list[Success]:
        def attack(targets: Keys) -> Iterator[dict[tuple[str, str], Floats]]:
            for scores in likelihood.attack(self._presence, self._released, self._background, targets):
                yield {(LIKELIHOOD_RATIO, SUBSET): scores}

        return _until_settled(attack, self.targets(kind), kind, limit, first, _MOST_RATIO_TARGETS)

    def by_subset(self, kind: str, limit: float | None = None, first: int = _FIRST_TARGETS) -> list[Success]:
        return _until_settled(
            _in_batches(self._classifier.by_subset), self._person[self.targets(kind)], kind, limit, first
        )

    def by_past(self, kind: str, limit: float | None = None, first: int = _FIRST_TARGETS) -> list[Success]:
        """Nothing, if no target is in an earlier period."""
        seen = np.zeros(self._people, np.bool_)
        for period in self._past:
            seen[period.behind.people.to_numpy()] = True
        people = self._person[self.targets(kind)]
        return _until_settled(_in_batches(self._classifier.by_past), people[seen[people]], kind, limit, first)

    @cached_property
    def _background(self) -> likelihood.Background:
        return likelihood.Background(self._presence, self._known, self._released.rate)

    @cached_property
    def _classifier(self) -> Classifier:
        released = self._released
        now, *past = (Period.of(each, self._presence, released, self._people) for each in (self._presence, *self._past))
        training = Groups(self._known, released.rate, TRIALS // 2, released.defence, self._rng)
        return Classifier(now, past, training, released, self._seed)


Attack = Callable[[Keys], Iterator[dict[tuple[str, str], Floats]]]


def _in_batches(attack: Attack) -> Attack:
    return lambda people: (found for at in range(0, len(people), _BATCH) for found in attack(people[at : at + _BATCH]))


def _until_settled(
    attack: Attack, targets: Keys, kind: str, limit: float | None, first: int, most: int = _MOST_TARGETS
) -> list[Success]:
    scores: list[dict[tuple[str, str], Floats]] = []
    found: list[Success] = []
    while len(scores) < min(len(targets), most):
        scores += attack(targets[len(scores) : min(most, 4 * len(scores) or first)])
        found = [
            summarise([each[name, prior] for each in scores], len(targets), attack=name, prior=prior, targets=kind)
            for name, prior in scores[0]
        ]
        if (
            limit is None
            or any(each.auc_low > limit for each in found)
            or all(each.auc_high <= limit for each in found)
        ):
            break
    return found
