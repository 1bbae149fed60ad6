"""What private releases cost, alone and together. OpenDP converts between the two currencies, epsilon and rho."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import exp, inf, log, sqrt
from typing import Any, NamedTuple

from release_audit.settings import exactly

SLACK = 1 + 1e-9  # OpenDP rounds a cost up, so a scale that is just right would seem to overspend.

_MOST_RHO = 50  # Beyond this, OpenDP's conversion may overflow.


class Cost(NamedTuple):
    """A mechanism is some steps that are `epsilon`-DP together, and others that are `rho`-zCDP together."""

    epsilon: float
    rho: float


def cost_of(epsilon: float, delta: float, gaussian_share: float) -> Cost:
    """Of a release that turns this share of its epsilon, and all of its delta, into rho."""
    rho = rho_for(gaussian_share * epsilon, delta) if gaussian_share else 0.0
    return Cost(float(exactly(epsilon) * (1 - exactly(gaussian_share))), rho)


def total_epsilon(costs: Sequence[Cost], delta: float, copies: int = 1) -> Fraction | float:
    """Of some releases together, with so many `copies` of the last.

    Rho adds up. Epsilon either adds up too, or counts as a rho of half its square (Bun and Steinke, 2016).
    """
    times = [1] * (len(costs) - 1) + [copies]
    pure, squares, rho = Fraction(), 0.0, 0.0
    for cost, n in zip(costs, times, strict=False):
        pure, squares, rho = pure + n * exactly(cost.epsilon), squares + n * cost.epsilon**2, rho + n * cost.rho
    apart = epsilon_for(rho, delta)
    return min(inf if apart == inf else pure + Fraction(apart), epsilon_for(rho + squares / 2, delta))


@cache
def epsilon_for(rho: float, delta: float) -> float:
    if not rho or not delta:
        return inf if rho else 0.0
    if rho > _MOST_RHO:
        return rho + 2 * sqrt(rho * log(1 / delta))
    from opendp import combinators

    return float(combinators.make_zCDP_to_approxDP(gaussian_noise(1 / sqrt(2 * rho))).map(1.0).epsilon(delta))


@cache
def rho_for(epsilon: float, delta: float) -> float:
    """The largest zCDP budget that OpenDP converts to no more than (epsilon, delta), to six digits."""
    from scipy.optimize import brentq

    allowed: list[float] = []

    def excess(log_rho: float) -> float:
        if (cost := epsilon_for(rho := min(exp(log_rho), _MOST_RHO), delta)) <= epsilon:
            allowed.append(rho)
        return cost - epsilon

    # The root may lie on either side of the limit, so the answer is the most that OpenDP itself has passed.
    if excess(log(_MOST_RHO)) > 0:
        brentq(excess, -log(2 * (100 / epsilon + 1) ** 2), log(_MOST_RHO), xtol=2e-7)
    return max(allowed)


def gaussian_noise(sigma: float) -> Any:
    """OpenDP's exact sampler for vectors of integers."""
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    return measurements.make_gaussian(integers, metrics.l2_distance(T="f64"), sigma)
