"""A private form only hands over a mechanism. The gate charges the budget, runs it, and keeps what it drew."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any, cast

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
    from release_audit.aggregates.private.mechanisms import Mechanism

BANDS = "bands"  # the one table beside the candidate that is published
ABOUT_BANDS = (
    "Error bands. Take a `figure` of the table, or a total of its rows, and the last line whose `from` it reaches. "
    "`margin` is 1.645 standard deviations of the noise, with an allowance for chance. That would hold the true figure "
    "9 times in 10, and holds it less often where data is sparse, or where very active people add more than the limit "
    "on what one person counts for."
)

_UNCHARGED = "uncharged"
_LESS_NOISE = "Use larger places or longer time buckets, pool the dates with typical, or raise epsilon."


def check(case: Case, catalogue: Locations | None) -> None:
    from release_audit.aggregates.private.domain import most_people

    mechanism, release = mechanism_of(case, catalogue), cast(Private, case.policy.release)
    name = release.form.replace("_", " ").capitalize()
    if case.policy.gate.max_noise_share < 1 and (fewest := mechanism.fewest_people(release)) > most_people(release):
        raise PolicyError(
            f"{name} would be mostly noise with fewer than {fewest:,.0f} people, and its domain cannot hold so many. "
            f"{_LESS_NOISE}"
        )
    if case.policy.budget.epsilon is None:
        raise PolicyError(f"{name} needs [budget] epsilon: the most that all releases together may spend on a person.")
    if not case.home.initialised:
        raise HomeError(
            f"{name} needs a home made by `release-audit init`. {case.home.root} was made by a run, and a new "
            "home knows of no budget spent. If it is the right one, run `release-audit init` on it."
        )


def mechanism_of(case: Case, catalogue: Locations | None) -> "Mechanism[Any, Any]":
    return case.once("mechanism", None, lambda: cast(PrivateForm[Private], case.form).mechanism(case.policy, catalogue))  # type: ignore[arg-type]


def place(case: Case, extract: Extract) -> Placed:
    domain, geography = (
        mechanism_of(case, extract.locations).domain,
        case.form.geography(case.policy, extract.locations),
    )
    return Placed(extract, case.policy, geography, domain.locate(extract.visits), domain.places)


def build(case: Case, placed: Placed, trial: bool = False) -> tuple[Built, Record]:
    """The table, and the facts that only the gate may set. A `trial` is neither charged nor stored, nor publishable."""
    from release_audit.aggregates.private.domain import public_period
    from release_audit.aggregates.private.mechanisms import Drawn, draw

    check(case, placed.extract.locations)
    policy, ledger = cast(Policy[Private], case.policy), case.ledger
    mechanism = mechanism_of(case, placed.extract.locations)
    release, spans, data = policy.release, [public_period(policy)], mechanism.data(placed.extract.travel, placed.place)
    assert release.start
    # The key names the data and all that shapes the measurement, so no other change of policy draws again.
    key = f"{case.extract} {policy.with_release(chosen_from_data=False).digest('input', 'release')}"
    name = f"{release.form.replace('_', '-')}-{release.start}-to-{release.after(1) - timedelta(1)}"
    counts = {"people": mechanism.people(data)}
    facts: Record = {"spans": spans, "too_little": False, "folder": _UNCHARGED, "charge": None, "trial": trial}

    def measure() -> bytes:
        return draw(mechanism, data, policy).stored()

    with ledger.lock:
        # Nothing is spent on a release that is sure to be blocked.
        if key not in ledger.charges() and (refusal := overspending(ledger, policy)):
            return Built(pl.DataFrame(), counts, refusal=refusal), facts
        if not trial:
            folder, noisy = measure_once(ledger, key, name, policy, measure)
            facts |= {"folder": folder, "charge": key}
    table, bands, noise_share = Drawn.read(measure() if trial else noisy)
    private = {"compared": mechanism.beside_truth(data, table)} | ({} if bands is None else {BANDS: bands})
    refusal = too_noisy(noise_share, policy)
    return Built(table, counts, private, refusal), facts | {"too_little": bool(refusal)}


def too_noisy(noise_share: float, policy: Policy) -> str | None:
    """It reads only the measurement, and so costs no privacy."""
    if noise_share <= policy.gate.max_noise_share:
        return None
    return (
        f"The table is mostly noise: by its own figures, noise alone could account for {noise_share:.0%} of its total, "
        f"and max_noise_share is {policy.gate.max_noise_share:g}. {_LESS_NOISE} A new draw is charged anew."
    )
