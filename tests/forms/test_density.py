"""The budget, and the rule that noise is drawn once."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from itertools import product
from math import sqrt

import numpy as np
import pytest
from scipy.special import expit, ndtr

from release_audit.aggregates.density import grid
from release_audit.aggregates.private import mechanisms
from release_audit.aggregates.private.accounting import rho_for, total_epsilon
from release_audit.aggregates.private.curator import Curator
from release_audit.core.errors import GateError, PolicyError
from release_audit.gate.budget import account, measure_once
from release_audit.gate.verify import verify_release
from release_audit.policy.loading import as_policy
from release_audit.store.ledger import Charge, Ledger
from tests.forms.test_trips import write_zones
from tests.scenes import CROWDED, DENSITY, MONDAY, PREPARE, RISKY, Scene, command, visits
from tests.trip_tables import crowds

FOLDER = "density-2026-03-02-to-2026-03-02"


@pytest.fixture
def ready(scene):
    scene.home.initialise()
    return scene.policy(DENSITY).extract(RISKY)


def spent(scene):
    return [charge.epsilon for charge in Ledger(scene.home).charges().values()]


def test_it_is_published_under_its_period_with_nothing_else_from_the_data(ready, tmp_path):
    other = Scene(tmp_path / "other").policy(DENSITY).extract(visits((7, "H")), "secret.csv")
    other.home.initialise()
    described = []
    for scene in (ready, other):
        assert (scene.run(), scene.published) == ("published", [FOLDER])
        folder = scene.home.published / FOLDER
        assert verify_release(folder, Ledger(scene.home)) == []
        manifest = json.loads((folder / "datapackage.json").read_text())
        del manifest["release_audit"]["candidate_sha256"]
        resources = [{key: each[key] for key in each.keys() - {"bytes", "hash"}} for each in manifest.pop("resources")]
        described.append(
            (manifest, resources, (folder / "METHODS.md").read_text(), scene.release.drop("people").rows())
        )
    assert described[0] == described[1]
    assert "epsilon 0.3 of 0.6" in ready.report and "Chosen from the data" not in ready.report


def test_no_retry_draws_again(ready):
    ready.materialize(*PREPARE)
    first = (ready.folder / "candidate.parquet").read_bytes()
    for path in ready.folder.glob("*.parquet"):
        path.unlink()
    ready.policy(DENSITY.replace("[gate]", "[gate]\nmax_risk = 0.1")).extract(RISKY, "renamed.csv")
    assert [ready.run(), ready.run()] == ["published"] * 2
    assert (ready.home.published / FOLDER / "data.parquet").read_bytes() == first
    assert spent(ready) == [0.3]


def test_the_charge_comes_before_the_noise_and_is_not_made_twice(ready, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(mechanisms, "draw", lambda *_: 1 / 0)
        assert ready.materialize() == "crashed"
    assert spent(ready) == [0.3]
    assert (ready.run(), spent(ready)) == ("published", [0.3])


def test_a_failed_self_check_blocks_and_draws_nothing_anew(ready, monkeypatch):
    ready.materialize(*PREPARE)
    first, draw = (ready.folder / "candidate.parquet").read_bytes(), Curator.draw
    monkeypatch.setattr(Curator, "draw", lambda self, noise, exact: (draw(self, noise, exact) + exact) / 2)
    assert (ready.run(), ready.published, spent(ready)) == ("blocked", [], [0.3])
    assert (ready.folder / "candidate.parquet").read_bytes() == first


def test_the_budget_governs_repeats_and_is_pinned(ready):
    assert [ready.run(), ready.extract(CROWDED).run()] == ["published"] * 2
    assert ready.published == [FOLDER, f"{FOLDER}-2"]
    next_week, raised = DENSITY.replace("03-02", "03-09"), DENSITY.replace("03-02", "03-09").replace("0.6", "0.9")
    ready.policy(next_week).extract(visits((30, "A"), start=MONDAY + timedelta(7)))
    assert ready.materialize(checks=False) == "blocked"
    assert "overspend" in ready.verdict["reasons"][0] and "overspend" in ready.report
    assert (ready.policy(raised).run(), spent(ready)) == ("blocked", [0.3, 0.3])
    assert ready.policy(raised + "\nreason = 'Board decision 12'").run() == "published"
    history = command("history", "--home", ready.home.root).stdout
    assert "Board decision 12" in history and "epsilon 0.9 of 0.9 is spent" in history and "Room for 0 more" in history


def costing(epsilon, mechanism="laplace", **budget):
    release = {"form": "density", "epsilon": epsilon, "mechanism": mechanism}
    return as_policy({"release": release, "budget": {"epsilon": budget.pop("of"), **budget}}, "")


def test_a_reason_raises_the_budget_once(scene):
    ledger = Ledger(scene.home)

    def charge(key, **budget):
        return measure_once(ledger, key, "d", costing(0.1, **budget), bytes)

    charge("a", of=0.1)
    charge("b", of=0.3, reason="why")
    charge("c", of=0.3)  # 0.1 three times is exactly 0.3
    with pytest.raises(GateError, match="overspend"):
        charge("d", of=0.4, reason="why")
    assert account(ledger).summary == "epsilon 0.3 of 0.3 is spent, at delta 1e-06"


def test_rho_adds_up_so_that_a_budget_lasts(scene):
    ledger, policy = Ledger(scene.home), costing(0.3, "auto", of=4.0)
    for key in "0123456789":
        measure_once(ledger, key, "d", policy, bytes)
    assert "epsilon 0.913 of 4 is spent" in account(ledger).outlook and "Room for 141 more" in account(ledger).outlook
    with pytest.raises(GateError, match="overspend"):
        measure_once(ledger, "no delta", "d", costing(0.3, "auto", of=4.0, delta=0.0), bytes)


@pytest.mark.parametrize("mechanisms", [["auto"] * 40, ["laplace"] * 90, ["auto", "laplace", "fourier"] * 3])
def test_the_total_is_no_less_than_a_worst_case_really_loses(mechanisms):
    """Gaussian noise and randomised response lose the most that their rho and epsilon allow."""
    costs = [costing(0.1, name, of=1.0).release.cost for name in mechanisms]
    epsilon, shift = float(total_epsilon(costs, 1e-6)), sqrt(2 * sum(cost.rho for cost in costs)) + 1e-9
    losses = {0.0: 1.0}
    for step in (cost.epsilon for cost in costs if cost.epsilon):
        before, losses = losses, defaultdict(float)
        for (loss, chance), signed in product(before.items(), (step, -step)):
            losses[round(loss + signed, 9)] += chance * expit(signed)
    left, chances = epsilon - np.array(list(losses)), np.array(list(losses.values()))
    delta = chances @ (ndtr(shift / 2 - left / shift) - np.exp(left) * ndtr(-shift / 2 - left / shift))
    assert delta <= 1e-6 and epsilon < 0.1 * len(costs)


def test_a_charge_without_a_cost_counts_as_the_most_that_it_could_have_been(scene):
    old = {"folder": "d", "epsilon": 0.3, "budget_epsilon": 4, "budget_delta": 1e-6}
    for key, delta in (("a", 0), ("b", 1e-7)):
        Ledger(scene.home).record("charge", key, Charge(key=key, delta=delta, **old))
    assert account(Ledger(scene.home)).costs == [(0.3, 0), (0.225, rho_for(0.3, 1e-7))]


def test_a_mechanism_cannot_spend_epsilon_where_it_is_charged_for_rho(ready, monkeypatch):
    monkeypatch.setitem(grid.MECHANISMS, "auto", grid.MECHANISMS["laplace"])
    assert ready.policy(DENSITY.replace("laplace", "auto")).run() != "published"
    assert "more than it is charged for" in ready.log


def test_concurrent_charges_draw_once_and_never_overspend(scene):
    draws = []

    def attempt(key):
        try:
            return measure_once(
                Ledger(scene.home), key, "d", costing(0.3, of=0.5), lambda: draws.append(key) or key.encode()
            )
        except GateError:
            return None

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(attempt, "ababab"))
    assert len(draws) == 1
    assert sorted(results, key=bool) == [None] * 3 + [("d", draws[0].encode())] * 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bounds", "#", "public domain"),
        ("epsilon = 0.6", "", "[budget] epsilon"),
        ("h3_resolution = 4", "", "Lower h3_resolution"),
        ("03-02", "04-02", "No row lies within"),
    ],
)
def test_what_is_missing_is_named_before_anything_is_spent(ready, old, new, message):
    assert (ready.policy(DENSITY.replace(old, new)).run(), spent(ready)) == ("unusable", [])
    assert message in ready.log


def test_it_needs_a_chosen_home_and_its_ledger(scene):
    assert scene.policy(DENSITY).extract(RISKY).run() == "unavailable"
    assert "release-audit init" in scene.log
    scene.home.initialise()
    scene.materialize(*PREPARE)
    scene.home.ledger.unlink()
    assert (scene.run(), scene.published) == ("unavailable", [])
    assert "Restore it" in scene.log


@pytest.mark.parametrize("policies", [("", DENSITY), (DENSITY, "")])
def test_it_stands_beside_another_form_of_its_period(ready, policies):
    assert [ready.policy(policy).extract(CROWDED).run() for policy in policies] == ["published"] * 2
    assert (len(ready.published), ready.verdict["overlaps"]) == (2, [])


def test_the_period_advances_without_the_data(ready):
    ready.policy(DENSITY.replace("start = 2026-03-02", "advance = 'name'"))
    assert ready.extract(visits((3, "A"), start=MONDAY + timedelta(7)), "city_2026-03-09.csv").run() == "published"
    assert ready.published == ["density-2026-03-09-to-2026-03-09"]
    assert ready.extract(CROWDED, "undated.csv").run() == "unusable"
    policy = as_policy({"release": {"start": date(2026, 3, 2), "days": 7, "advance": "arrival"}}, "")
    assert [policy.advanced("", date(2026, 3, day)).release.start.day for day in (9, 15, 16)] == [2, 2, 9]
    with pytest.raises(PolicyError, match="no period that ended"):
        policy.advanced("", date(2026, 3, 8))


@pytest.mark.parametrize("mechanism", ["laplace", "auto"])
def test_noise_is_not_published_as_data(ready, mechanism):
    policy = DENSITY.replace("laplace", mechanism)
    assert (ready.policy(policy.replace("max_noise_share = 1.0", "")).run(), ready.published) == ("blocked", [])
    assert "mostly noise" in ready.verdict["reasons"][0]
    assert (ready.policy(policy).run(), spent(ready)) == ("published", [0.3])


def test_noise_that_the_settings_alone_foretell_is_refused_before_the_charge(ready):
    fine = DENSITY.replace("47.9, 1.9, 48.8, 3.1", "47.995, 1.995, 48.005, 2.005").replace("= 4", "= 13")
    assert (ready.policy(fine.replace("max_noise_share = 1.0", "")).run(), spent(ready)) == ("unusable", [])
    assert "would be mostly noise" in ready.log


def test_synthetic_trips_between_zones_come_with_bands_and_share_the_budget(ready):
    lines = "form = 'synthetic_trips'\nstart = 2026-03-02\ndays = 1\nepsilon = 5.0\n[budget]\nepsilon = 6.0"
    ready.policy(write_zones(ready) + lines).extract(crowds((1_500, "AC", 0), (900, "CA", 9)))
    assert (ready.run(), ready.published) == ("published", ["synthetic-trips-2026-03-02-to-2026-03-02"])
    folder = ready.home.published / ready.published[0]
    assert "No row is a real trip" in (folder / "METHODS.md").read_text()
    assert "trips from one place to another" in (folder / "bands.csv").read_text()
    assert ready.release.sort("trips")["origin", "destination"].row(-1) == ("A", "C")
    assert (ready.extract(crowds((1_500, "AC", 1))).run(), spent(ready)) == ("blocked", [5])
