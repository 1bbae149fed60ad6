"""The privacy budget. Releases may share people, so what they spend adds up, whatever their periods."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import count
from typing import Any, NamedTuple

from release_audit.aggregates.settings import Private
from release_audit.core.errors import GateError
from release_audit.settings import Budget, Policy, exactly
from release_audit.store.ledger import Charge, Ledger


class Account(NamedTuple):
    spent_epsilon: Fraction
    spent_delta: Fraction
    epsilon: float
    delta: float
    reason: str | None  # for a rise that the next charge would record

    @property
    def summary(self) -> str:
        return (
            f"epsilon {float(self.spent_epsilon):g} of {self.epsilon:g} and "
            f"delta {float(self.spent_delta):g} of {self.delta:g}"
        )


def account(charges: Iterable[Charge], budget: Budget | None = None) -> Account:
    """What is spent, and the budget: the policy's, but above that of the last charge only with a new reason."""
    earlier = list(charges)
    pinned = [(charge.budget_epsilon, charge.budget_delta) for charge in earlier[-1:]]
    wanted, reason = (budget.epsilon or 0, budget.delta) if budget else pinned[0], None
    epsilon, delta = (min(limits) for limits in zip(wanted, *pinned, strict=True))
    if budget and (epsilon, delta) != wanted and budget.reason not in (None, *(charge.reason for charge in earlier)):
        (epsilon, delta), reason = wanted, budget.reason
    spent = (sum((exactly(getattr(charge, name)) for charge in earlier), Fraction()) for name in ("epsilon", "delta"))
    return Account(next(spent), next(spent), epsilon, delta, reason)


def overspending(ledger: Ledger, policy: Policy[Private]) -> str | None:
    """Why a release cannot be paid for, if it cannot."""
    budget, (epsilon, delta), charges = policy.budget, policy.release.cost, ledger.charges().values()
    if other := next((charge.unit for charge in charges if charge.unit != policy.input.unit), None):
        return (
            f"This home's budget is for each {other}, and this release's epsilon is for each {policy.input.unit}. The "
            "two do not add up. Keep to one [input] unit."
        )
    now = account(charges, budget)
    if now.spent_epsilon + exactly(epsilon) <= exactly(now.epsilon) and now.spent_delta + exactly(delta) <= exactly(
        now.delta
    ):
        return None
    pinned = " The ledger holds the budget there." if (now.epsilon, now.delta) != (budget.epsilon, budget.delta) else ""
    return (
        f"This release needs epsilon {epsilon:g} and delta {delta:g}, which would overspend the privacy budget: "
        f"{now.summary} are spent.{pinned} To raise a budget once it is in use, give a new [budget] reason."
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
            now, taken = account(charges.values(), policy.budget), {charge.folder for charge in charges.values()}
            folder = next(free for number in count(1) if (free := name + f"-{number}" * (number > 1)) not in taken)
            pinned: dict[str, Any] = {
                "budget_epsilon": now.epsilon,
                "budget_delta": now.delta,
                "unit": policy.input.unit,
            }
            epsilon, delta = policy.release.cost
            ledger.record(
                "charge", key, Charge(key=key, folder=folder, epsilon=epsilon, delta=delta, reason=now.reason, **pinned)
            )
        if (measurement := ledger.measurement(key)) is None:
            ledger.record("measurement", key, content=(measurement := draw()))
        return ledger.charges()[key].folder, measurement
