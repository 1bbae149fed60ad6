import shutil

import pytest

from release_audit.core.errors import GateError, HeldError, HomeError, InputError
from release_audit.gate import decisions
from release_audit.gate.advice import next_step
from release_audit.gate.audit import attack, prepare
from release_audit.gate.judge import decide
from release_audit.gate.publish import publish
from release_audit.gate.purge import purge
from release_audit.store.acts import Signed
from release_audit.store.ledger import Ledger
from release_audit.store.verdict import Verdict
from tests.lifecycle.steward import APPROVAL, KilledError, acts, approve, commands_in, killed, states, typed, week
from tests.scenes import RISKY, unseen

COARSER = "[release]\nh3_resolution = 8"


@pytest.fixture
def held(scene):
    assert scene.policy(APPROVAL).extract(week(0)).run() == "held"
    return scene


def test_a_pass_waits_until_it_is_approved_and_a_kill_or_a_repeat_changes_nothing(held, monkeypatch):
    with pytest.raises(HeldError):
        publish(held.case())
    assert (held.published, states(held), held.verdict["passed"], held.verdict["held"]) == ([], ["held"], True, True)
    approval, rejection = commands_in(next_step(held.home, Verdict(**held.verdict)))
    assert (approval[:2], rejection[0]) == (["approve", held.key], "reject")
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(decisions, "publish", killed)
        approve(held, candidate=approval[approval.index("--candidate") + 1])
    assert states(held) == ["unfinished"]
    assert approve(held) == approve(held) == held.home.published / held.key
    assert (acts(held), states(held)) == (["hold", "approval"], [])
    assert "Approved by Officer" in Verdict(**held.verdict).headline
    with pytest.raises(InputError, match="already published"):
        typed(held, "reject", held.key, "--by", "Officer")


@pytest.mark.parametrize(("own", "outcome"), [(APPROVAL, "held"), ("[publsh]\napproval = true", "unusable")])
def test_another_policy_file_cannot_lift_the_requirement(scene, tmp_path, own, outcome):
    (lax := tmp_path / "lax.toml").write_text("[publish]\napproval = false")
    assert (scene.policy(own).extract(week(0)).run(policy_file=lax), scene.published) == (outcome, [])


def test_what_was_held_is_not_freed_by_a_new_policy_or_name(held):
    assert held.policy(COARSER).extract(week(0), "renamed.csv").run() == "held"


@pytest.mark.slow
def test_a_requirement_that_comes_after_the_verdict_holds_it(scene):
    case = scene.extract(week(0)).case()
    prepare(case, unseen)
    attack(case, unseen)
    assert not decide(case).held
    with pytest.raises(HeldError):
        publish(scene.policy(APPROVAL).case())
    assert approve(scene).exists()


def test_an_approval_is_of_those_bytes_under_that_policy(held, monkeypatch):
    first = held.verdict["candidate_sha256"]
    with pytest.raises(GateError, match="policy has changed"):
        approve(held.policy(APPROVAL + "[gate]\nmax_risk = 0.5"))
    assert states(held) == ["waiting"]
    assert held.policy(COARSER + APPROVAL).run() == "held"
    for candidate in (None, first, ""):
        with pytest.raises(InputError, match=held.verdict["candidate_sha256"][:12]):
            approve(held, candidate=candidate)
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(decisions, "publish", killed)
        approve(held, candidate=held.verdict["candidate_sha256"])
    assert held.policy(COARSER + APPROVAL + "[gate]\nmax_risk = 0.5").run() == "held"  # the same bytes
    assert held.published == []


def test_an_edited_candidate_is_not_published(held):
    (held.folder / "candidate.parquet").write_bytes(b"other")
    with pytest.raises(GateError, match="has changed"):
        approve(held)
    assert (held.published, acts(held)) == ([], ["hold"])


@pytest.mark.slow
def test_it_is_judged_again_against_what_was_published_meanwhile(held):
    rival, following = held.key, held.extract(week(1), "next.csv").key
    assert held.run() == held.extract(week(0, first=44), "same.csv").run() == "held"
    approve(held)
    held.key = rival
    with pytest.raises(GateError, match="overlaps"):
        approve(held)
    assert sorted(states(held)) == ["blocked", "held"]
    purge(held.home, Ledger(held.home))
    held.key = following
    approve(held)
    assert len(held.published) == 2 and held.verdict["attackers"]["relinking_risk"]["passed"]


def test_a_rejection_stands_until_it_is_overruled_with_a_reason(held, tmp_path):
    backup = shutil.copy(held.home.ledger, tmp_path)
    for _ in range(2):
        typed(held, "reject", tmp_path / "week.csv", "--by", "Officer", "--reason", "Legal's '; DROP TABLE events")
    assert (held.policy("").run(), acts(held), states(held)) == ("blocked", ["hold", "rejection"], [])
    assert "rejected by Officer" in held.verdict["reasons"][0]
    assert "Legal's '; DROP TABLE events" in typed(held, "history").stdout
    with pytest.raises(InputError, match="give a reason"):
        approve(held)
    assert approve(held, "Legal has agreed").exists()
    shutil.rmtree(held.home.published / held.key)
    shutil.copy(backup, held.home.ledger)
    with pytest.raises(HomeError, match="lost entries"):
        typed(held, "status")


def test_what_is_blocked_cannot_be_approved(scene):
    assert scene.policy(APPROVAL).extract(RISKY).run() == "blocked"
    with pytest.raises(InputError, match="not held"):
        typed(scene, "approve", scene.key, "--by", "Officer")


@pytest.mark.parametrize("name", ["", " - ", "\x1b[2JOfficer", "x" * 1001])
def test_a_name_is_plain_text(name):
    with pytest.raises(InputError, match="plain text"):
        Signed.of(name)
