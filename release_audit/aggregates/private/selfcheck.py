"""Attacks a mechanism's own measurements, on made-up people, to catch a fault in its bounds or its noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import exp, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from release_audit.aggregates.membership.scoring import FPR, placements, roc_curve
from release_audit.aggregates.private.accounting import rho_for
from release_audit.aggregates.private.bands import Estimate
from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.private.mechanisms import Mechanism
from release_audit.engine.compiled import Floats, Keys

TRIALS = 100_000
TOLERANCE = 0.006

_NOISE_DRAWS = 20_000  # real ones for each measurement, on which the trials are modelled


@dataclass(frozen=True)
class SelfCheck:
    auc: float  # of the best attack on a planted person
    expected_auc: float  # what the mechanism's budget, as it shares it out, allows that attack
    ceiling: float  # what any mechanism with this epsilon allows
    largest_contribution: float  # as a share of its bound
    roc: list[float]
    reads_only_answers: bool = True  # whether its result follows from the curator's noisy answers alone

    @property
    def limit(self) -> float:
        return min(self.expected_auc, self.ceiling) + TOLERANCE

    @property
    def passed(self) -> bool:
        return self.auc <= self.limit and self.largest_contribution <= 1 and self.reads_only_answers


class _Step(NamedTuple):
    kind: str
    exact: Keys
    bound: float
    share: float
    answer: Any
    noise: Floats


class _Observer(Curator):
    """Notes each measurement. Given `earlier` ones, it repeats their answers, so that every choice falls alike."""

    def __init__(self, epsilon: float, delta: float, earlier: list[_Step]) -> None:
        super().__init__(epsilon, delta)
        self.steps: list[_Step] = []
        self._earlier, self._noise = earlier, np.zeros(0)

    def gaussian(self, exact: Keys, bound: float, share: float) -> Any:
        return self._note("gaussian", super().gaussian, exact, bound, share)

    def laplace(self, exact: Keys, bound: int, share: float) -> Any:
        return self._note("laplace", super().laplace, exact, bound, share)

    def choose(self, scores: Keys, bound: int, share: float) -> Any:
        return self._note("choose", super().choose, scores, bound, share)

    def draw(self, noise: Any, exact: Keys) -> Floats:
        self._noise = super().draw(noise, np.zeros(_NOISE_DRAWS, np.int64))
        return super().draw(noise, exact)

    def _note(self, kind: str, measure: Callable[..., Any], exact: Keys, bound: float, share: float) -> Any:
        answer = self._earlier[len(self.steps)].answer if self._earlier else measure(exact, bound, share)
        self.steps.append(_Step(kind, exact, bound, share, answer, self._noise))
        return answer.copy()


def check(mechanism: Mechanism[Any, Any], epsilon: float, delta: float) -> SelfCheck:
    """Run a mechanism without and with each planted person. The attacker knows everyone else, and sees every answer."""
    public, crowd, planted = mechanism.neighbours(sigma=1 / sqrt(2 * rho_for(epsilon, max(delta, 1e-30))))
    without, found = _Observer(epsilon, delta, []), []
    first = mechanism.measure(crowd, public, without)
    for data in planted:
        including = _Observer(epsilon, delta, without.steps)
        same = _alike(first, mechanism.measure(data, public, including))
        found.append(replace(_attack(without, including), reads_only_answers=same))
    return max(found, key=lambda each: (not each.passed, max(each.largest_contribution, 1), each.auc))


def _alike(one: Estimate, other: Estimate) -> bool:
    sides = ([each.figures, *(part for error in each.errors.values() for part in error)] for each in (one, other))
    return all(np.shape(a) == np.shape(b) and np.allclose(a, b, 1e-9, 1e-9) for a, b in zip(*sides, strict=True))


def _attack(without: _Observer, including: _Observer) -> SelfCheck:
    epsilon, delta = without.epsilon, without.delta
    rng, scores, information, largest = np.random.default_rng(0), np.zeros((2, TRIALS)), 0.0, 0.0
    for step, other in zip(without.steps, including.steps, strict=True):
        change, cost = (other.exact - step.exact).astype(float), step.share * epsilon
        length = float(np.linalg.norm(change))
        if step.kind == "gaussian":
            size = length
            information += 2 * step.share * without.rho
            # Only the noise along the person's own direction bears on the test.
            seen = rng.choice(step.noise - step.noise.mean(), TRIALS) + np.array([[0], [length]])
            scores += seen * length / (step.noise.var() + 1e-9)
        elif step.kind == "laplace":
            size = abs(change).sum()
            information += (cost * length / max(step.bound, size)) ** 2
            # Discrete Laplace noise, as wide as what was drawn, is a difference of two geometric draws.
            width = abs(step.noise).mean() + 1e-9
            for shift in change[change != 0]:
                draws = rng.geometric(1 - (sqrt(1 + width**2) - 1) / width, (2, TRIALS))
                seen = draws[0] - draws[1] + np.array([[0], [shift]])
                scores += (abs(seen) - abs(seen - shift)) * cost / step.bound
        else:
            size = abs(change).max(1).sum()
        largest = max(largest, size / step.bound)
    above, level = placements(scores[1], scores[0])
    return SelfCheck(
        auc=1 - float((above + level).mean()) / 2,
        expected_auc=float(ndtr(sqrt(information / 2))),
        ceiling=1 / (1 + exp(-epsilon)) + delta,
        largest_contribution=float(largest),
        roc=roc_curve(above, level, FPR).mean(1).tolist(),
    )
