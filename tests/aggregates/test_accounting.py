import pytest
from opendp import combinators

from release_audit.aggregates.private.accounting import gaussian_noise, rho_for


@pytest.mark.parametrize(("epsilon", "delta"), [(0.0005, 1e-30), (0.3, 1e-7), (30, 1e-3), (1_000, 1e-7)])
def test_rho_is_all_that_opendp_allows_and_no_more(epsilon, delta):
    def cost(rho):
        return combinators.make_zCDP_to_approxDP(gaussian_noise((2 * rho) ** -0.5)).map(1.0).epsilon(delta)

    rho = rho_for(epsilon, delta)
    assert cost(rho) <= epsilon
    assert rho == pytest.approx(50) or cost(rho * (1 + 1e-6)) > epsilon
