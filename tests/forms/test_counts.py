from datetime import timedelta

import polars as pl
import pytest

from release_audit.gate.verify import verify_release
from release_audit.store.ledger import Ledger
from tests.scenes import ATTACKS, CROWDED, MONDAY, PREPARE, RISKY, visits


@pytest.mark.parametrize(
    ("form", "columns", "people"),
    [
        ("counts", ["place", "datetime", "lat", "lng", "people"], [20, 20, 20, 25, 25]),
        ("flows", ["origin", "destination", "datetime", "people"], [20, 20, 25]),
    ],
)
def test_small_counts_are_hidden_and_the_rest_published(scene, form, columns, people):
    policy = f"[release]\nform = '{form}'\nsuppress = true\npseudonyms = 'per_day'\n[attributes.name]"
    assert scene.policy(policy).extract(RISKY.with_columns(name=pl.lit("Ada"))).run() == "published"
    assert (scene.release.columns, sorted(scene.release["people"])) == (columns, people)
    assert list(scene.verdict["attackers"]) == ["membership_risk"]
    assert set(scene.verdict["not_applicable"]) == set(ATTACKS) - {"membership_risk"}
    assert scene.verdict["unused"] == ["pseudonyms", "attributes"]
    assert "pseudonyms" not in (scene.home.published / scene.key / "datapackage.json").read_text()
    assert verify_release(scene.home.published / scene.key, Ledger(scene.home)) == []
    assert "ROC curve" in scene.report and "true and released" in scene.report


def test_a_few_active_people_block_counts_that_are_safe_for_most(scene):
    crowd = visits(*((24, place * 30) for place in "ABCDEFGH")).with_columns(uid=pl.format("{} {}", "uid", "datetime"))
    active = visits(*((1, place * 30) for place in "ABCDEFGH"))
    scene.policy("[release]\nform = 'counts'").extract(pl.concat([crowd, active]))
    assert scene.materialize(checks=False) == "blocked"
    result = scene.verdict["attackers"]["membership_risk"]
    assert result["targets"] == "most active"
    assert max(each["auc_high"] for each in result["attacks"] if each["targets"] == "random") < 0.6
    assert scene.verdict["another_form_may_pass"]
    assert scene.published == []


def test_nothing_to_show_is_blocked(scene):
    assert scene.policy("[release]\nform = 'counts'").extract(visits((19, "AB"))).run() == "blocked"
    assert scene.verdict["reasons"] == ["Hiding counts below 20 leaves nothing of this form."]


def test_counts_are_not_published_without_the_membership_attack(scene):
    scene.policy("[release]\nform = 'counts'").extract(CROWDED)
    others = [name for name in ATTACKS if name != "membership_risk"]
    assert scene.materialize(*PREPARE, *others, "risk_verdict", "published_release", checks=False) == "blocked"
    assert scene.published == []


def test_last_week_gives_away_members_among_regulars_and_overlap_is_refused(scene):
    assert scene.policy("[release]\nform = 'counts'").extract(visits((60, "AB"))).run() == "published"
    assert "not_tried" in scene.verdict["attackers"]["membership_risk"]
    assert scene.extract(visits((61, "AB"), start=MONDAY + timedelta(7))).run() == "blocked"
    assert scene.verdict["attackers"]["membership_risk"]["prior"] == "past, same groups"
    assert scene.policy("").extract(visits((62, "AB"))).run() == "blocked"
    assert "overlaps" in scene.verdict["reasons"][0]


def test_sticky_noise_gives_the_same_bytes_again(scene):
    scene.policy("[release]\nform = 'counts'\nsticky_noise = true").extract(visits((900, "ABCDEFGH")))
    digests = {(scene.run(), scene.verdict["candidate_sha256"]) for _ in range(2)}
    assert [outcome for outcome, _ in digests] == ["published"]
    assert 0 < (scene.release["people"] - 900).abs().max() < 10


def test_one_visitor_among_daily_staff_is_blocked_and_suppression_leaves_them_out(scene):
    day = timedelta(1)
    visitor = visits((1, "AA"), start=MONDAY + day, gap=2 * day).with_columns(uid=pl.lit("visitor"))
    scene.extract(pl.concat([visits((30, "A" * 7), gap=day), visitor]))
    # The mean over the ten most exposed is 0.596, so only the limit for one person stops this.
    assert scene.policy("[release]\nform = 'counts'").run() == "blocked"
    assert (scene.verdict["attackers"]["membership_risk"]["person_auc"], scene.published) == (1, [])
    assert scene.policy("[release]\nform = 'counts'\nsuppress = true").run() == "published"
    assert scene.release["people"].to_list() == [30] * 7


def test_counts_are_attacked_together_with_earlier_ones_of_another_precision(scene):
    assert scene.policy("[release]\nform = 'counts'").extract(visits((31, "A"))).run() == "published"
    scene.policy("[release]\nform = 'counts'\nh3_resolution = 8").extract(
        visits((30, "A"), start=MONDAY + timedelta(7))
    )
    assert scene.run() == "blocked"
    assert "together with 1 earlier release" in scene.verdict["reasons"][0]


def test_the_flow_from_one_estate_to_the_clinic_is_blocked_or_left_out(scene):
    policy = "[inference]\nplaces = [[48.2001, 2.2859]]\n[release]\nform = 'flows'\n"
    assert scene.policy(policy).extract(visits((30, "AC"), (200, "BD"))).run() == "blocked"
    assert "a person left can infer a visit to a sensitive place with up to 100%" in scene.verdict["reasons"][0]
    assert scene.policy(policy + "suppress = true").run() == "published"
    assert scene.release["people"].to_list() == [200]


def test_counts_at_a_sensitive_place_pass_among_enough_others_and_never_unmeasured(scene):
    policy = "[release]\nform = 'counts'\n[inference]\nplaces = [[{}]]"
    scene.extract(visits((30, "AC"), (90, "BD")))
    assert scene.policy(policy.format("2.2857, 48.2")).run() == "blocked"
    assert "unmeasured" in scene.verdict["reasons"][0]
    assert scene.policy(policy.format("48.2, 2.2857")).run() == "published"
    assert scene.verdict["attackers"]["inference_risk"]["confidence"] == 0.25
