"""A private form only hands over a mechanism. The gate charges the budget, runs it, and keeps what it drew."""

import io
from datetime import timedelta
from typing import TYPE_CHECKING, cast

import polars as pl

from release_audit.aggregates.settings import Private
from release_audit.core.errors import HomeError, PolicyError
from release_audit.forms.form import PrivateForm
from release_audit.forms.values import Built, Extract, Placed
from release_audit.gate.budget import measure_once, overspending
from release_audit.gate.case import Case
from release_audit.places import Locations
from release_audit.settings import Policy
from release_audit.store.dossier import Record

if TYPE_CHECKING:
    from release_audit.aggregates.density.mechanisms import Mechanism

_UNCHARGED = "uncharged"


def check(case: Case, catalogue: Locations | None) -> None:
    mechanism_of(case, catalogue)
    name = case.policy.release.form.capitalize()
    if case.policy.budget.epsilon is None:
        raise PolicyError(f"{name} needs [budget] epsilon: the most that all releases together may spend on a person.")
    if not case.home.initialised:
        raise HomeError(
            f"{name} needs a home made by `release-audit init`. {case.home.root} was made by a run, and a new "
            "home knows of no budget spent. If it is the right one, run `release-audit init` on it."
        )


def mechanism_of(case: Case, catalogue: Locations | None) -> "Mechanism":
    return case.once("mechanism", None, lambda: cast(PrivateForm[Private], case.form).mechanism(case.policy, catalogue))  # type: ignore[arg-type]


def place(case: Case, extract: Extract) -> Placed:
    domain, geography = (
        mechanism_of(case, extract.locations).domain,
        case.form.geography(case.policy, extract.locations),
    )
    return Placed(extract, case.policy, geography, domain.locate(extract.visits), domain.places)


def build(case: Case, placed: Placed, trial: bool = False) -> tuple[Built, Record]:
    """The table, and the facts that only the gate may set. A `trial` is neither charged nor stored, nor publishable."""
    from release_audit.aggregates.density.domain import public_period
    from release_audit.aggregates.density.mechanisms import beside_truth, draw

    check(case, placed.extract.locations)
    policy, ledger = cast(Policy[Private], case.policy), case.ledger
    mechanism = mechanism_of(case, placed.extract.locations)
    release, spans, visits = policy.release, [public_period(policy)], mechanism.domain.visits(placed.visits)
    assert release.start
    # The key names the data and all that shapes the measurement, so no other change of policy draws again.
    key = f"{case.extract} {policy.with_release(chosen_from_data=False).digest('input', 'release')}"
    name = f"{release.form}-{release.start}-to-{release.after(1) - timedelta(1)}"
    counts = {"people": len(visits.places)}
    facts: Record = {"spans": spans, "too_little": False, "folder": _UNCHARGED, "charge": None, "trial": trial}

    def measure() -> bytes:
        draw(mechanism, visits, policy).write_parquet(stored := io.BytesIO())
        return stored.getvalue()

    with ledger.lock:
        # Nothing is spent on a release that is sure to be blocked.
        if key not in ledger.charges() and (refusal := overspending(ledger, policy)):
            return Built(pl.DataFrame(), counts, refusal=refusal), facts
        if not trial:
            folder, noisy = measure_once(ledger, key, name, policy, measure)
            facts |= {"folder": folder, "charge": key}
    table = pl.read_parquet(measure() if trial else noisy)
    return Built(table, counts, {"compared": beside_truth(mechanism.domain, visits, table)}), facts
