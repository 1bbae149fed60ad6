"""What needs a person, and the notices of it."""

from datetime import date, datetime

import pytest

from release_audit.core.errors import PolicyError
from release_audit.gate.overdue import overdue
from release_audit.gate.telling import tell
from release_audit.policy.loading import as_policy
from release_audit.store.ledger import Published
from release_audit.store.notices import send
from release_audit.store.outcomes import Ended, Outcome
from tests.lifecycle.steward import commands_in, listener, status, typed, week
from tests.scenes import RISKY

WEEKLY = {"expect": "week", "expect_from": date(2026, 3, 2)}


def ended(outcome):
    return Ended(outcome=outcome, policy="", words="4,017 people")


def test_each_extract_has_its_state_and_next_command(scene, tmp_path):
    week(0).write_csv(scene.policy("[inbox]\nsettle_seconds = 0").home.inbox / "new.csv")
    scene.extract(RISKY, "risky.csv").run()
    tell(scene.home, scene.extract(week(1), "torn.csv").key, ended(Outcome.UNUSABLE))
    found = [(item["subject"][:3], item["state"], commands_in(item["next_step"])[0][0]) for item in status(scene)]
    assert found == [("new", "waiting", "run"), ("ris", "blocked", "suggest"), ("tor", "failed", "run")]
    (tmp_path / "risky.csv").unlink()
    shown = typed(scene.policy("[gate]\nmax_rsk = 1"), "status").stdout
    assert "Failed: policy.toml" in shown and "risky" not in shown


@pytest.mark.parametrize(
    ("inbox", "covered", "today", "missing"),
    [
        (WEEKLY, [], (3, 11), []),
        (WEEKLY, [], (3, 12), [((3, 2), (3, 8))]),
        (WEEKLY, [((3, 2, 5), (3, 9, 1))], (3, 26), [((3, 9), (3, 22))]),
        (WEEKLY, [((3, 9, 8), (3, 9, 11))], (3, 26), [((3, 2), (3, 8)), ((3, 16), (3, 22))]),
        (WEEKLY, [((3, 1, 0), (4, 1, 0))], (4, 2), []),
        (WEEKLY | {"skipped": [date(2026, 3, 2)], "grace_days": 0}, [], (3, 16), [((3, 9), (3, 15))]),
        ({"expect": "month", "expect_from": date(2026, 2, 1)}, [], (3, 31), [((2, 1), (2, 28))]),
        ({}, [], (12, 31), []),
    ],
)
def test_a_period_without_a_release_is_overdue_after_its_grace(inbox, covered, today, missing):
    spans = [(datetime(2026, *start), datetime(2026, *end)) for start, end in covered]
    releases = {str(span): Published.model_construct(start_utc=span[0], end_utc=span[1]) for span in spans}
    found = overdue(as_policy({"inbox": inbox}, ""), releases, date(2026, *today))
    assert list(found) == [(date(2026, *first), date(2026, *last)) for first, last in missing]


def test_a_notice_waits_for_each_address_and_reaches_it_once(scene):
    with listener() as up, listener() as down:
        scene.policy(f"[notify]\nurls = ['{up.url}', '{down.url}']\non = ['held', 'failed']").extract(week(0))
        down.code = 503
        for outcome in (Outcome.HELD, Outcome.HELD, Outcome.PUBLISHED):
            tell(scene.home, scene.key, ended(outcome))
        tell(scene.policy("broken").home, None, ended(Outcome.UNUSABLE))
        complaint = typed(scene, "status").stderr
        assert "Address 2" in complaint and "127.0.0.1" not in complaint
        down.code = 200
        assert (send(scene.home, pause_seconds=300).notices, send(scene.home).notices) == (2, 0)
    assert [each["title"] for each in up.notices] == [
        f"release-audit: {scene.key}: held",
        "release-audit: an audit: failed",
    ]
    assert up.notices == down.notices and "4,017" not in str(up.notices)


def test_an_overdue_period_is_told_once_and_nothing_by_default(scene):
    expecting = "[inbox]\nexpect = 'week'\nexpect_from = 2020-03-02\n"
    assert [item["state"] for item in status(scene.policy(expecting))] == ["overdue"]
    assert not (scene.home.private / "outbox.json").exists()
    with listener() as server:
        status(scene.policy(f"{expecting}[notify]\nurls = ['{server.url}']"))
        status(scene)
    assert [each["title"].endswith("overdue") for each in server.notices] == [True]


@pytest.mark.parametrize(
    "content", [{"notify": {"urls": ["hunter2"]}}, {"notify": {"on": ["hunter2"]}}, {"inbox": {"expect": "week"}}]
)
def test_a_faulty_key_is_refused_without_its_value(content):
    with pytest.raises(PolicyError) as refusal:
        as_policy(content, "")
    assert "hunter2" not in str(refusal.value)
