"""Linkage, relinking and inference: each with a planted leak that it catches, and a safe case."""

from datetime import timedelta
from itertools import permutations

import numpy as np
import polars as pl
import pytest

from release_audit.attacks import linking
from release_audit.attacks.habits import as_traces
from release_audit.attacks.linking import CONFIGURATIONS, link
from release_audit.attacks.models import MODELS
from release_audit.city import city
from release_audit.gate.purge import purge
from release_audit.settings import Release
from release_audit.store.ledger import Ledger
from release_audit.traces.generalise import assign_places, generalise
from tests.scenes import CROWDED, MONDAY, visits

DAY, WEEK = timedelta(days=1), timedelta(weeks=1)
# Everyone has a route of their own, though any one visit is shared by many.
ROUTES = [(1, "".join(route)) for route in permutations("ABCDE", 3)]
WEAK = "[gate]\nknowledge_length = 1\nmax_risk = 0.25\n"


def failed(scene):
    return [name for name, result in scene.verdict["attackers"].items() if not result["passed"]]


def test_linkage_catches_what_the_eight_miss(scene):
    assert scene.policy(WEAK).extract(visits(*ROUTES)).run() == "blocked"
    assert failed(scene) == ["linkage_risk"]
    result = scene.verdict["attackers"]["linkage_risk"]
    assert (result["success"], result["baseline_random"]) == pytest.approx((1, 1 / 60))


def test_twenty_identical_people_pass_exactly(scene):
    assert scene.extract(visits((20, "AB"), (20, "CD"), (20, "E"))).run() == "published"
    assert scene.verdict["attackers"]["linkage_risk"]["value"] == pytest.approx(0.05)
    assert set(scene.verdict["not_applicable"]) == {
        "trip_crowd_risk",
        "commuter_risk",
        "relinking_risk",
        "difference_risk",
        "inference_risk",
        "intersection_risk",
        "membership_risk",
    }


def test_an_attack_that_finds_nobody_is_no_pass(scene, monkeypatch):
    monkeypatch.setitem(linking._SCORERS, "places", lambda *_: [])
    assert scene.extract(CROWDED).run() == "blocked"
    assert "unmeasured" in scene.verdict["reasons"][0]


def test_a_sample_bounds_the_exact_rate(monkeypatch):
    rows = city(1_500, records=4).rename({"uid": "person"})
    (traces,) = as_traces([generalise(*assign_places(rows, 6, None), Release(time_precision="day"))], "per_release")
    exact = link(traces, traces, ["places"], lambda _: None)
    monkeypatch.setattr(linking, "MOST_PAIRS", 1)
    sampled = link(traces, traces, ["places"], lambda _: None)
    assert sampled.sampled < exact.sampled == exact.classes
    assert sampled.at_least < exact.right == exact.at_most < sampled.at_most
    assert link(traces, traces, CONFIGURATIONS, lambda _: None).at_most == exact.classes


def two_days(first, second):
    return pl.concat([visits(*first), visits(*second, start=MONDAY + DAY)])


ROTATING = "[release]\npseudonyms = 'per_day'\n[gate]\nmax_risk = 1.0\nmax_relinking_rate = 0.1\n"


def test_relinking_catches_habits_across_days(scene):
    assert scene.policy(ROTATING).extract(two_days(ROUTES, ROUTES)).run() == "blocked"
    assert failed(scene) == ["relinking_risk"]
    assert scene.verdict["attackers"]["relinking_risk"]["success"] == pytest.approx(1 / 6)


def test_people_without_habits_cannot_be_relinked(scene):
    shuffled = [ROUTES[i] for i in np.random.default_rng(0).permutation(len(ROUTES))]
    assert scene.policy(ROTATING).extract(two_days(ROUTES, shuffled)).run() == "published"


@pytest.mark.parametrize(("prefix", "configuration"), [("", "habits"), ("renumbered ", "upper bound")])
def test_relinking_to_the_last_release_even_with_new_ids(scene, prefix, configuration):
    assert scene.policy(ROTATING).extract(visits(*ROUTES), "first.csv").run() == "published"
    later = visits(*ROUTES, start=MONDAY + WEEK).with_columns(uid=prefix + pl.col("uid"))
    assert scene.policy(ROTATING.replace("\n[gate]", "\nh3_resolution = 8\n[gate]")).extract(later).run() == "blocked"
    assert failed(scene) == ["relinking_risk"]
    assert scene.verdict["attackers"]["relinking_risk"]["configuration"] == configuration


def test_relinking_counts_those_whose_ids_alone_changed(scene):
    policy = ROTATING.replace("0.1", "0.15")  # Of the 60 routes, habits tell 10 apart: 1 in 6.
    assert scene.policy(policy).extract(visits(*ROUTES), "first.csv").run() == "published"
    renumbered = pl.col("uid").str.replace(r"^u[01]?\d$", "new $0")
    assert scene.extract(visits(*ROUTES, start=MONDAY + WEEK).with_columns(uid=renumbered)).run() == "blocked"
    assert "33% is the worst case for people whose id" in scene.verdict["attackers"]["relinking_risk"]["finding"]


def test_relinking_looks_past_a_release_in_between(scene):
    """Last week's release shows only two of each person's three places, and so links few."""
    policy = "[gate]\nmax_risk = 1.0\nmax_relinking_rate = 0.5\n"
    routes = [(1, route) for route in permutations("ABCDEF", 3)]
    assert scene.policy(policy).extract(visits(*routes), "first.csv").run() == "published"
    first = scene.key
    between = visits(*((1, sorted(route)[:2]) for _, route in routes), start=MONDAY + WEEK)
    assert scene.extract(between, "second.csv").run() == "published"
    scene.policy(policy.replace("0.5", "0.15")).extract(visits(*routes, start=MONDAY + 2 * WEEK))
    assert scene.run() == "blocked"
    assert first in scene.verdict["attackers"]["relinking_risk"]["finding"]
    purge(scene.home, Ledger(scene.home))
    assert scene.run() == "blocked"
    assert "`purge` has deleted" in scene.verdict["attackers"]["relinking_risk"]["finding"]


def test_crowds_can_be_published_week_after_week(scene):
    for week in range(3):
        purge(scene.home, Ledger(scene.home))
        assert (
            scene.extract(visits((20, "AB"), (20, "C"), start=MONDAY + week * WEEK), f"{week}.csv").run() == "published"
        )
    assert scene.verdict["attackers"]["relinking_risk"]["passed"]


CLINIC = "[inference]\nplaces = [[48.2, 2.2857142857142856]]\n"  # place C


def test_inference_catches_a_sensitive_place(scene):
    assert scene.policy(CLINIC).extract(visits((20, "ABC"), (60, "A"))).run() == "blocked"
    assert failed(scene) == ["inference_risk"]
    assert scene.verdict["attackers"]["inference_risk"]["confidence"] == 1
    assert scene.policy(CLINIC + "[release]\nsuppress = true").run() == "published"
    assert scene.release["place"].n_unique() == 2


def test_a_sensitive_place_that_nothing_predicts_passes(scene):
    assert scene.policy(CLINIC).extract(visits((20, "ABC"), (60, "AB"))).run() == "published"
    assert scene.verdict["attackers"]["inference_risk"]["confidence"] == 0.25


def with_column(table, name, value):
    return table.with_columns(value(pl.col("uid").str.slice(1).cast(int)).alias(name))


def test_an_attribute_alone_can_disclose_a_sensitive_place(scene):
    table = with_column(visits((20, "C"), (60, "A")), "ticket", lambda n: n < 20)
    assert scene.policy(CLINIC + "[attributes.ticket]").extract(table).run() == "blocked"
    assert failed(scene) == ["inference_risk"]


def test_a_sensitive_column_must_be_diverse(scene):
    table, policy = visits((40, "AB"), (40, "CD")), "[attributes.pass]\nsensitive = true\n"
    assert scene.policy(policy).extract(with_column(table, "pass", lambda n: n // 40)).run() == "blocked"
    assert (failed(scene), scene.verdict["attackers"]["inference_risk"]["distinct_l"]) == (["inference_risk"], 1)
    skewed = with_column(table, "pass", lambda n: (n % 40 < 12 + n // 40 * 16).cast(int))
    assert scene.policy(policy + "[inference]\nmax_t = 0.1").extract(skewed).run() == "blocked"
    assert scene.verdict["attackers"]["inference_risk"]["t"] == pytest.approx(0.2)
    assert scene.policy(policy + "[inference]\nmax_t = 0.2").run() == "published"
    assert scene.release.group_by("pass").len()["len"].to_list() == [80, 80]


def test_crowds_split_by_declared_attributes(scene):
    table = with_column(visits((40, "AB")), "age", lambda n: 20 + n).with_columns(
        ticket=pl.lit("=cmd"), name=pl.col("uid")
    )
    assert scene.policy("[attributes.age]\nbands = [30]").extract(table).run() == "blocked"
    assert {scene.verdict["attackers"][model.name]["smallest_crowd"] for model in MODELS} == {10}
    assert scene.policy("[attributes.age]\nbands = [40]\n[attributes.ticket]").run() == "published"
    assert scene.release.columns == ["uid", "datetime", "place", "lat", "lng", "age", "ticket"]
    assert set(scene.release.select("age", "ticket").rows()) == {("(,40)", "'=cmd"), ("[40,)", "'=cmd")}


def test_hierarchies_and_unclear_values(scene):
    table = with_column(
        visits((80, "AB")),
        "zone",
        lambda n: (n // 10).replace_strict(dict(enumerate(["a", "b", "c", "d", "x", "y", None, "a"]))),
    )
    table = table.with_columns(
        zone=pl.when(pl.col("uid").str.contains(r"^u7\d") & (pl.col("lat") > 48)).then(pl.lit("c")).otherwise("zone")
    )
    scene.policy("[attributes.zone]\nhierarchy = {a = 'west', b = 'west', c = 'east', d = 'east'}").extract(table)
    assert scene.run() == "published"
    assert dict(scene.release["zone"].value_counts().rows()) == dict.fromkeys(["west", "east", "other", "unknown"], 40)


def test_an_overlapping_period_is_blocked_unless_a_reason_is_given(scene):
    scene.extract(CROWDED, "first.csv").run()
    first = scene.key
    scene.extract(visits((30, "EF")).with_columns(uid="x" + pl.col("uid")), "second.csv")
    assert scene.materialize(checks=False) == "blocked"
    assert f"overlaps that of {first}" in scene.verdict["reasons"][0]
    assert scene.policy("[gate]\nallow_overlap = 'Another <b>operator'").run() == "published"
    assert Ledger(scene.home).releases()[scene.key].overlap_reason == "Another <b>operator"
    assert "Another &lt;b&gt;operator" in scene.report
    assert scene.policy("").extract(CROWDED, "first.csv").run() == "published"


def test_the_publisher_checks_again_what_was_published_meanwhile(scene):
    from tests.gate.test_publish import AUDIT

    scene.extract(CROWDED, "first.csv").materialize(*AUDIT)
    first = scene.key
    scene.extract(visits((30, "EF")), "second.csv").run()
    scene.key = first
    assert scene.materialize("published_release") == "blocked"
    assert len(scene.published) == 1
