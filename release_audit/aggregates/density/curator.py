"""The only source of privacy noise: OpenDP's exact integer samplers, within one release's budget."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache
from math import exp, log, sqrt
from typing import Any

import numpy as np
from opendp import combinators, domains, measurements, measures, metrics, mod

from release_audit.core.errors import GateError
from release_audit.engine.compiled import Floats, Keys
from release_audit.engine.shards import core_count
from release_audit.settings import exactly

mod.enable_features("contrib")

_INTEGERS = domains.vector_domain(domains.atom_domain(T="i64"))
_SLACK = 1 + 1e-9  # OpenDP rounds a cost up, so a scale that is just right would seem to overspend.
_BATCH = 5_000
_LEAST_SIGMA = 0.1


class Curator:
    """Answers queries with noise, each for a share of the budget, and refuses once the shares pass the whole.

    `bound` is the most that one person can add to a query: in the L2 norm for `gaussian`, else in the L1 norm.
    """

    def __init__(self, epsilon: float, delta: float) -> None:
        self.epsilon, self.delta, self.rho = epsilon, delta, 0.0
        self._left = {"epsilon": Fraction(1), "rho": Fraction(1)}

    def reserve_rho(self, share: float) -> None:
        """Turn a share of epsilon, and all of delta, into the zCDP budget that `gaussian` spends."""
        if self.rho:
            raise GateError("The mechanism spends delta twice, which is a fault in release-audit.")
        self._spend("epsilon", share)
        self.rho = rho_for(share * self.epsilon, self.delta)

    def sigma(self, bound: float, share: float) -> float:
        return bound / sqrt(2 * share * self.rho) * _SLACK

    def gaussian(self, exact: Keys, bound: float, share: float) -> Floats:
        noise = _gaussian(self.sigma(bound, share))
        self._spend("rho", share, within=noise.map(float(bound)) <= share * self.rho)
        return self.draw(noise, exact)

    def laplace(self, exact: Keys, bound: int, share: float) -> Floats:
        scale = bound / (share * self.epsilon) * _SLACK
        noise = measurements.make_laplace(_INTEGERS, metrics.l1_distance(T="i64"), scale)
        self._spend("epsilon", share, within=noise.map(bound) <= share * self.epsilon)
        return self.draw(noise, exact)

    def choose(self, scores: Keys, bound: int, share: float) -> Keys:
        """A high-scoring column in each row. `bound` limits the sum, over rows, of a row's largest change."""
        scale = 2 * bound / (share * self.epsilon) * _SLACK
        best = measurements.make_noisy_max(_INTEGERS, metrics.linf_distance(T="i64"), measures.max_divergence(), scale)
        self._spend("epsilon", share, within=best.map(bound) <= share * self.epsilon)
        return np.array([best(row.tolist()) for row in scores])

    def draw(self, noise: Any, exact: Keys) -> Floats:
        """OpenDP takes its entropy from the operating system, and has no seed."""
        batches = np.array_split(np.ascontiguousarray(exact, np.int64).ravel(), exact.size // _BATCH + 1)
        with ThreadPoolExecutor(core_count()) as pool:
            return np.concatenate(list(pool.map(noise, batches)), dtype=float).reshape(exact.shape)

    def _spend(self, budget: str, share: float, within: bool = True) -> None:
        self._left[budget] -= exactly(share)
        if self._left[budget] < 0 or not within:
            raise GateError("The mechanism would spend more than it was given, which is a fault in release-audit.")


def _gaussian(sigma: float) -> Any:
    return measurements.make_gaussian(_INTEGERS, metrics.l2_distance(T="f64"), sigma)


@cache
def rho_for(epsilon: float, delta: float) -> float:
    """The largest zCDP budget that OpenDP converts to no more than (epsilon, delta), to six digits."""
    from scipy.optimize import brentq

    allowed: list[float] = []

    def excess(log_sigma: float) -> float:
        cost: float = combinators.make_zCDP_to_approxDP(_gaussian(sigma := exp(log_sigma))).map(1.0).epsilon(delta)
        if cost <= epsilon:
            allowed.append(sigma)
        return cost - epsilon

    # The root may lie on either side of the limit, so the answer is the least scale that OpenDP itself has passed.
    if excess(log(_LEAST_SIGMA)) > 0:
        brentq(excess, log(_LEAST_SIGMA), log(100 / epsilon + 1), xtol=1e-7)
    return 1 / (2 * min(allowed) ** 2) / _SLACK
