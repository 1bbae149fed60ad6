"""The only source of privacy noise: OpenDP's exact integer samplers, within one release's budget."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from math import sqrt
from typing import Any

import numpy as np
from opendp import domains, measurements, measures, metrics, mod

from release_audit.aggregates.private.accounting import SLACK, Cost, gaussian_noise, rho_for
from release_audit.core.errors import GateError
from release_audit.engine.compiled import Floats, Keys
from release_audit.engine.threads import core_count
from release_audit.settings import exactly

mod.enable_features("contrib")

_INTEGERS = domains.vector_domain(domains.atom_domain(T="i64"))
_BATCH = 5_000


class Curator:
    """Answers queries with noise, each for a share of the budget, and refuses once the shares pass the whole.

    `bound` is the most that one person can add to a query: in the L2 norm for `gaussian`, else in the L1 norm.
    """

    def __init__(self, epsilon: float, delta: float) -> None:
        self.epsilon, self.delta, self.rho = epsilon, delta, 0.0
        self._left = {"epsilon": Fraction(1), "rho": Fraction(1)}
        self._gaussian_share = Fraction()

    def reserve_rho(self, share: float) -> None:
        """Turn a share of epsilon, and all of delta, into the zCDP budget that `gaussian` spends."""
        if self.rho:
            raise GateError("The mechanism spends delta twice, which is a fault in release-audit.")
        self._spend("epsilon", share)
        self.rho, self._gaussian_share = rho_for(share * self.epsilon, self.delta), exactly(share)

    def check_within(self, charged: Cost) -> None:
        """The ledger tells epsilon from rho, so a mechanism must share out its budget as its settings say."""
        pure = (1 - self._left["epsilon"] - self._gaussian_share) * exactly(self.epsilon)
        if float(pure) > charged.epsilon or self.rho > charged.rho:
            raise GateError("The mechanism spent more than it is charged for, which is a fault in release-audit.")

    def sigma(self, bound: float, share: float) -> float:
        return bound / sqrt(2 * share * self.rho) * SLACK

    def gaussian(self, exact: Keys, bound: float, share: float) -> Floats:
        noise = gaussian_noise(self.sigma(bound, share))
        self._spend("rho", share, within=noise.map(float(bound)) <= share * self.rho)
        return self.draw(noise, exact)

    def laplace(self, exact: Keys, bound: int, share: float) -> Floats:
        scale = bound / (share * self.epsilon) * SLACK
        noise = measurements.make_laplace(_INTEGERS, metrics.l1_distance(T="i64"), scale)
        self._spend("epsilon", share, within=noise.map(bound) <= share * self.epsilon)
        return self.draw(noise, exact)

    def choose(self, scores: Keys, bound: int, share: float) -> Keys:
        """A high-scoring column in each row. `bound` limits the sum, over rows, of a row's largest change."""
        scale = 2 * bound / (share * self.epsilon) * SLACK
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
