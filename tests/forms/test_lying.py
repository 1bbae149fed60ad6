"""The gate takes nothing that a form says of itself on trust."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pytest

from release_audit.aggregates.density.baselines import laplace
from release_audit.aggregates.private.bands import ROW, Error, Estimate
from release_audit.aggregates.private.curator import Curator
from release_audit.core.errors import GateError
from release_audit.forms import FORMS
from release_audit.forms.counts import Counts
from release_audit.forms.density import Density
from release_audit.forms.trajectories import Trajectories
from release_audit.forms.values import Shows
from release_audit.policy import loading
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, DENSITY, RISKY, visits


@pytest.fixture
def audit(scene, monkeypatch):
    def audit(form, table=RISKY, policy="[release]\nform = 'trial'"):
        monkeypatch.setitem(sys.modules, "release_audit.forms.trial", SimpleNamespace(FORM=form))
        monkeypatch.setattr(loading, "FORMS", (*FORMS, "trial"))
        scene.home.initialise()
        return scene.policy(policy).extract(table).audit()

    return audit


def altering(kind, change):
    class Altered(kind):
        def build(self, placed, history, runner):
            built = super().build(placed, history, runner)
            return replace(built, table=change(built.table, placed))

    return Altered()


def claiming(*shown):
    form = Trajectories()
    form.shows = shown
    return form


def test_one_that_no_attacker_applies_to(audit):
    assert audit(claiming(), CROWDED).reasons == ["No attacker applies to this form, so its risk is unmeasured."]


def test_one_that_claims_noise_and_publishes_visits(audit, scene):
    assert "the gate ran no mechanism" in audit(claiming(Shows.NOISY_COUNTS)).reasons[0]
    assert scene.published == []


@pytest.mark.parametrize(
    ("kind", "change", "fault"),
    [
        (Counts, lambda _, placed: placed.at_places.table(placed.at_places.people), "1 figures that its min_count"),
        (Counts, lambda table, _: table.with_columns(who=pl.lit("u0")), "other columns"),
        (Trajectories, lambda table, _: table.with_columns(note=pl.int_range(pl.len())), "other columns"),
        (Trajectories, lambda table, _: table.with_columns(uid=pl.format("u{}", pl.col("uid").rle_id())), "own ids"),
        (Trajectories, lambda table, _: table.with_columns(pl.col("lat") + pl.int_range(pl.len()) / 1e6), "finer"),
    ],
)
def test_one_whose_table_is_not_what_it_says(audit, scene, kind, change, fault):
    with pytest.raises(GateError, match=fault):
        audit(altering(kind, change), visits((900, "AB"), (1, "E")))
    assert scene.published == []


def test_one_whose_times_are_finer_than_its_policy_says(audit):
    seconds = pl.duration(seconds=pl.col("uid").rle_id())
    verdict = audit(altering(Trajectories, lambda table, _: table.with_columns(pl.col("datetime") + seconds)), CROWDED)
    assert verdict.attackers["location_time_risk"].smallest_crowd == 1


def as_estimate(people, noise=1.0):
    return Estimate(people, {ROW: Error(people, noise)}, [ROW])


def telling_bands(visits, domain, curator):
    return as_estimate(laplace(visits, domain, curator).figures, noise=domain.exact(visits))


def no_noise(visits, domain, curator):
    return as_estimate(domain.exact(visits))


def its_own_budget(visits, domain, curator):
    return laplace(visits, domain, Curator(100, 0))


def too_low_a_bound(visits, domain, curator):
    return as_estimate(curator.laplace(domain.exact(visits), 1, 1.0).clip(0))


@pytest.mark.parametrize("measure", [laplace, no_noise, its_own_budget, too_low_a_bound, telling_bands])
def test_the_gate_charges_runs_and_checks_the_very_mechanism(audit, scene, measure):
    class Own(Density):
        def mechanism(self, policy, locations):
            return replace(super().mechanism(policy, locations), measure=measure)

    verdict = audit(Own(), policy=DENSITY.replace('"density"', '"trial"'))
    assert verdict.passed == bool(scene.published) == (measure is laplace)
    assert [charge.epsilon for charge in Ledger(scene.home).charges().values()] == [0.3]
