"""The privacy budget. Releases may share people, so what they spend adds up, whatever their periods."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple, get_args

from release_audit.aggregates.private.accounting import Cost, total_epsilon
from release_audit.aggregates.settings import DensitySettings, Private
from release_audit.core.errors import GateError
from release_audit.settings import Budget, Policy, exactly
from release_audit.store.ledger import Charge, Ledger, Releases

_MOST_COUNTED = 1_000_000  # releases that still fit


class Account(NamedTuple):
    costs: list[Cost]  # of each charge
    epsilon: float
    delta: float
    reason: str | None  # for a rise that the next charge would record

    def room_for(self, cost: Cost) -> int:
        """How many more releases of this cost the budget pays for."""
        return bisect_left(range(1, _MOST_COUNTED + 1), True, key=lambda copies: not self.pays_for(cost, copies))

    def pays_for(self, cost: Cost, copies: int = 1) -> bool:
        return total_epsilon([*self.costs, cost], self.delta, copies) <= exactly(self.epsilon)

    @property
    def summary(self) -> str:
        spent = float(total_epsilon(self.costs, self.delta))
        return f"epsilon {spent:.3g} of {self.epsilon:g} is spent, at delta {self.delta:g}"

    @property
    def outlook(self) -> str:
        more = self.room_for(self.costs[-1])
        return f"Privacy budget: {self.summary}. Room for {more:,} more release{'s' * (more != 1)} like the last."


def account(ledger: Ledger, budget: Budget | None = None) -> Account:
    """What is spent, and the budget: the policy's, but above that of the last charge only with a new reason."""
    earlier, releases = list(ledger.charges().values()), ledger.releases()
    pinned = [(charge.budget_epsilon, charge.budget_delta) for charge in earlier[-1:]]
    wanted, reason = (budget.epsilon or 0, budget.delta) if budget else pinned[0], None
    epsilon, delta = (min(limits) for limits in zip(wanted, *pinned, strict=True))
    if budget and (epsilon, delta) != wanted and budget.reason not in (None, *(charge.reason for charge in earlier)):
        (epsilon, delta), reason = wanted, budget.reason
    return Account([charge.cost or _unrecorded_cost(charge, releases) for charge in earlier], epsilon, delta, reason)


def _unrecorded_cost(charge: Charge, releases: Releases) -> Cost:
    """That of its release's mechanism or, if it was never published, the most that any could have spent."""
    every = get_args(DensitySettings.model_fields["mechanism"].annotation)
    if charge.folder in releases:
        every = (releases[charge.folder].settings["mechanism"],)
    possible = [name for name in every if (name == "laplace") == (not charge.delta)]
    costs = [DensitySettings(epsilon=charge.epsilon, delta=charge.delta, mechanism=name).cost for name in possible]
    return Cost(*map(max, zip(*costs, strict=True)))


def overspending(ledger: Ledger, policy: Policy[Private]) -> str | None:
    """Why a release cannot be paid for, if it cannot."""
    budget, (epsilon, delta), charges = policy.budget, policy.release.guarantee, ledger.charges().values()
    if other := next((charge.unit for charge in charges if charge.unit != policy.input.unit), None):
        return (
            f"This home's budget is for each {other}, and this release's epsilon is for each {policy.input.unit}. The "
            "two do not add up. Keep to one [input] unit."
        )
    if (now := account(ledger, budget)).pays_for(policy.release.cost):
        return None
    pinned = " The ledger holds the budget there." if (now.epsilon, now.delta) != (budget.epsilon, budget.delta) else ""
    return (
        f"This release needs epsilon {epsilon:g} and delta {delta:g}, which would overspend the privacy budget: "
        f"{now.summary}.{pinned} To raise a budget once it is in use, give a new [budget] reason."
    )


def measure_once(
    ledger: Ledger, key: str, name: str, policy: Policy[Private], draw: Callable[[], bytes]
) -> tuple[str, bytes]:
    """The folder and the noisy measurement under a key: charged first, then drawn, then stored before anyone sees it.

    A run that dies before the last step has shown its noise to nobody, so the next may draw under the same charge.
    """
    with ledger.lock:
        if key not in (charges := ledger.charges()):
            if refusal := overspending(ledger, policy):
                raise GateError(refusal)
            now, taken = account(ledger, policy.budget), {charge.folder for charge in charges.values()}
            folder = next(free for number in count(1) if (free := name + f"-{number}" * (number > 1)) not in taken)
            pinned: dict[str, Any] = {
                "budget_epsilon": now.epsilon,
                "budget_delta": now.delta,
                "unit": policy.input.unit,
                "cost": policy.release.cost,
            }
            epsilon, delta = policy.release.guarantee
            ledger.record(
                "charge", key, Charge(key=key, folder=folder, epsilon=epsilon, delta=delta, reason=now.reason, **pinned)
            )
        if (measurement := ledger.measurement(key)) is None:
            ledger.record("measurement", key, content=(measurement := draw()))
        return ledger.charges()[key].folder, measurement
