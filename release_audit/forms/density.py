"""Density: people in every cell of a public domain, with differential privacy for each person."""

import io
from datetime import datetime, timedelta

import polars as pl

from release_audit.aggregates.density.domain import Domain, public_domain, public_period
from release_audit.aggregates.density.mechanisms import cost, measure
from release_audit.core.errors import HomeError, PolicyError
from release_audit.engine.shards import Runner
from release_audit.forms.form import Built, Form, Placement, Shows, describe_place, describe_places, describe_time
from release_audit.gate.budget import measure_once, overspending
from release_audit.gate.history import overlap_objections, overlapping
from release_audit.settings import Policy
from release_audit.store.ledger import Ledger
from release_audit.workspace import Workspace


class Density(Form):
    shows = (Shows.NOISY_COUNTS,)
    keys = ("h3_resolution", "locations", "zones", "zone_id", "epsilon", "delta", "mechanism", "chosen_from_data")
    may_overlap_itself = True  # The budget governs that.

    def check(self, work: Workspace) -> None:
        domain_of(work)
        if work.policy.budget.epsilon is None:
            raise PolicyError(
                "Density needs [budget] epsilon: the most that all releases together may spend on a person."
            )
        if not work.home.initialised:
            raise HomeError(
                f"Density needs a home made by `release-audit init`. {work.home.root} was made by a run, and a new "
                "home knows of no budget spent. If it is the right one, run `release-audit init` on it."
            )

    def place(self, work: Workspace) -> Placement:
        return Placement(domain_of(work).locate(work.validated()), domain_of(work).places)

    def build(self, work: Workspace, ledger: Ledger, runner: Runner) -> Built:
        self.check(work)
        policy, domain, key, period = work.policy, domain_of(work), _measurement_key(work), _period_utc(work.policy)
        visits = domain.visits(work.placed()[0])

        def draw() -> bytes:
            domain.table(measure(visits, domain, policy.release)).write_parquet(stored := io.BytesIO())
            return stored.getvalue()

        true, counts = domain.table(domain.exact(visits)), {"rows": 0, "people": len(visits.places)}
        with ledger.lock:
            # Nothing is spent on a release that is sure to be blocked.
            releases = ledger.releases()
            overlaps = overlapping(work, releases, "uncharged", period)
            if key not in ledger.charges() and (
                refusal := overspending(ledger, policy.budget, *cost(policy.release))
                or " ".join(overlap_objections(work, releases, "uncharged", overlaps))
            ):
                return Built(true.clear(), counts, refusal=refusal, folder="uncharged", period_utc=period)
            folder, noisy = measure_once(ledger, key, _name(policy), policy.budget, *cost(policy.release), draw)
        table = pl.read_parquet(noisy)
        private = {"compared": compared(true, table)}
        return Built(table, counts | {"rows": len(table)}, private, folder=folder, period_utc=period)

    def objections(self, work: Workspace, ledger: Ledger) -> list[str]:
        return [] if _measurement_key(work) in ledger.charges() else ["The ledger has no charge for this release."]

    def summary(self, policy: Policy) -> str:
        release = policy.release
        places = "own zones" if release.zones else describe_places(policy)
        return f"private density at epsilon {release.epsilon:g}, {places}, by {release.time_precision}"

    def columns(self, policy: Policy) -> dict[str, str]:
        place = describe_place(policy)
        if policy.release.zones:
            inside = {"lat": "The latitude of a point in the zone.", "lng": "The longitude of that point."}
            place = {"place": "One of the publisher's zones."} | inside
        return (
            {"place": place["place"], "datetime": describe_time(policy)}
            | place
            | {"people": "Distinct people, with noise."}
        )

    def methods(self, policy: Policy) -> tuple[str, str]:
        release, (epsilon, delta) = policy.release, cost(policy.release)
        holds = (
            "It has a row for every place and time bucket, whether or not anyone was there. The figures are estimates, "
            f"by the mechanism {release.mechanism!r}. In quiet places they are mostly noise, or follow the neighbours."
        )
        found = f"It is differentially private for each person, with epsilon {epsilon:g} and delta {delta:g}."
        if release.chosen_from_data:
            found += " Its settings were chosen by looking at the raw data, and that choice is outside the guarantee."
        return holds, found


def domain_of(work: Workspace) -> Domain:
    return work.remember("domain", None, lambda: public_domain(work.policy, work.locations))


def compared(true: pl.DataFrame, released: pl.DataFrame) -> pl.DataFrame:
    """Two tables of one domain, side by side."""
    series = pl.col("place").rle_id().cast(pl.Int64)
    both = true.join(
        released.select("place", "datetime", released="people"), ["place", "datetime"], "left", maintain_order="left"
    )
    return both.select(series.alias("series"), "datetime", "released", true="people")


def _measurement_key(work: Workspace) -> str:
    """It names the data and all that shapes the measurement, so no other change of policy draws again."""
    return f"{work.extract} {work.policy.with_release(chosen_from_data=False).digest('input', 'release')}"


def _period_utc(policy: Policy) -> tuple[datetime, datetime]:
    start, end = (edge.replace(tzinfo=None) for edge in public_period(policy))
    return start, end


def _name(policy: Policy) -> str:
    start, days = policy.release.start, policy.release.days
    assert start and days
    return f"density-{start}-to-{start + timedelta(days - 1)}"


FORM = Density()
