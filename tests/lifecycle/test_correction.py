"""Corrections and withdrawals, and the advice that leads to them."""

import json
import os
import shutil

import pytest
from typer.testing import CliRunner

from release_audit.cli.commands import app
from release_audit.core.errors import GateError, InputError
from release_audit.gate import publish as publisher
from release_audit.gate import withdraw
from release_audit.gate.advice import next_step
from release_audit.gate.purge import purge
from release_audit.store.acts import Act
from release_audit.store.ledger import Ledger
from release_audit.store.verdict import Verdict
from tests.lifecycle.steward import (
    APPROVAL,
    KilledError,
    acts,
    approve,
    commands_in,
    dry_run,
    killed,
    states,
    typed,
    week,
)
from tests.scenes import DENSITY, RISKY

WEEK = week(0)


def without(people):
    return WEEK.filter(~WEEK["uid"].is_in([f"u{n}" for n in range(people)]))


def advice(scene):
    return next_step(scene.home, Verdict(**scene.verdict))


@pytest.fixture
def old(scene):
    assert scene.extract(WEEK, "first.csv").run() == "published"
    return scene.key


def test_a_correction_supersedes_and_is_what_the_advice_leads_to(scene, old, tmp_path):
    copy = shutil.copytree(scene.home.published / old, tmp_path / "copy")
    assert scene.extract(without(20)).run() == "blocked"
    ((*_, flag, named, _, _),) = commands_in(advice(scene))
    assert (flag, named) == ("--replaces", old)
    assert dry_run(scene, replaces=old).passed and scene.published == [old]
    assert scene.policy(APPROVAL).run(replaces=old) == "held"
    assert (scene.run(), scene.published) == ("blocked", [old])  # It is a correction only when asked for as one.
    approve(scene)
    assert (scene.published, scene.verdict["supersedes"]) == ([scene.key], old)
    assert scene.run(replaces=old) == scene.run() == "published"
    history = json.loads(typed(scene, "history", "--json").stdout)
    assert [each["state"] for each in history["releases"]] == ["superseded", "published"]
    asked = [(act["by"], act["reason"]) for act in history["acts"] if act["kind"] == "correction"]
    assert asked == [("Steward", "A depot was left out")]
    checked = typed(scene, "verify", copy)
    assert checked.exit_code == 3 and f"superseded by {scene.key}" in checked.stdout
    scene.key = old
    with pytest.raises(GateError, match="superseded"):
        publisher.publish(scene.case(), restore=True)


@pytest.mark.slow
def test_a_second_correction_is_subtracted_from_both_earlier_ones(scene, old):
    assert scene.extract(without(20), "second.csv").run(replaces=old) == "published"
    second = scene.key
    assert scene.extract(week(0, first=46), "third.csv").run(replaces=old) == "unusable"
    assert scene.run(replaces=second) == "blocked"
    assert f"subtracts {old}" in scene.verdict["reasons"][0]
    assert "cannot pass as a correction" in advice(scene)


def test_one_person_less_is_no_correction_and_is_not_advised_as_one(scene, old):
    assert scene.extract(without(1)).run() == "blocked"
    assert "--replaces" not in advice(scene) and "allow_overlap" not in scene.verdict["reasons"][0]
    assert (scene.run(replaces=old), scene.published) == ("blocked", [old])


@pytest.mark.slow
def test_it_excuses_no_other_overlap_or_period_and_nothing_unmeasured(scene, old):
    assert scene.extract(week(1), "next.csv").run(replaces=old) == "blocked"
    assert scene.run() == "published"
    following = scene.key
    assert scene.run(replaces=old) == "unusable"
    assert scene.extract(without(20).vstack(week(1)), "both.csv").run(replaces=old) == "blocked"
    assert f"overlaps that of {following}," in scene.verdict["reasons"][0]
    purge(scene.home, Ledger(scene.home))
    assert scene.extract(without(20)).run(replaces=old) == "blocked"
    assert "unmeasured" in scene.verdict["reasons"][0]
    with pytest.raises(InputError, match="needs a reason"):
        typed(scene, "run", scene.key, "--replaces", old)


@pytest.mark.slow
def test_a_killed_correction_is_finished_by_a_plain_run(scene, old, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(publisher, "take_out", killed)
        scene.extract(without(20)).run(replaces=old)
    assert states(scene) == ["unfinished"] * 2
    assert (scene.run(), scene.published, states(scene)) == ("published", [scene.key], [])


def test_a_withdrawal_is_for_good_and_its_period_stays_used(scene, old, monkeypatch):
    copy = shutil.copytree(scene.home.published / old, scene.home.published / "outbox" / "copy")
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(withdraw.shutil, "rmtree", killed)
        typed(scene, "withdraw", scene.home.published / old, "--reason", "A complaint")
    assert states(scene) == ["unfinished"]
    assert str(copy) in typed(scene, "withdraw", old, "--reason", "Again").stdout
    assert (scene.published, acts(scene), states(scene)) == (["outbox"], ["withdrawal"], [])
    with pytest.raises(GateError, match=r"withdrawn by .*A complaint"):
        publisher.publish(scene.case(), restore=True)
    assert scene.extract(without(1)).run() == "blocked"
    for name in ("..", "outbox", ""):
        with pytest.raises(InputError, match="does not name one release"):
            typed(scene, "withdraw", name, "--reason", "A complaint")


@pytest.mark.slow
def test_a_private_release_is_charged_for_its_correction_and_stays_charged_when_withdrawn(scene):
    scene.home.initialise()
    assert scene.policy(DENSITY).extract(WEEK, "first.csv").run() == "published"
    assert scene.extract(without(1)).run(replaces=scene.published[0]) == "published"
    (folder,) = scene.published
    typed(scene, "withdraw", folder, "--reason", "A complaint")
    assert (scene.run(), scene.published, len(Ledger(scene.home).charges())) == ("blocked", [], 2)


@pytest.mark.slow
def test_nobody_is_sent_back_to_a_search_that_found_nothing(scene):
    scene.extract(RISKY).run()
    scene.case().dossier.write("suggestions", {"suggestions": []})
    assert commands_in(advice(scene)) == [] and "more people" in advice(scene)
    scene.policy("[gate]\nmax_risk = 0.5").run()
    assert commands_in(advice(scene))[0][0] == "suggest"


def test_verify_needs_no_home_and_says_what_it_checked(scene, old, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = scene.home.published / old
    alone = CliRunner().invoke(app, ["verify", str(folder)])
    assert alone.exit_code == 0 and "no ledger was checked" in alone.stdout
    assert "and the ledger" in typed(scene, "verify", folder).stdout
    (folder / "data.csv").write_text("")
    assert CliRunner().invoke(app, ["verify", str(folder)]).exit_code == 3


def test_a_reader_of_the_ledger_sees_each_write_of_another_whatever_the_clock_says(scene):
    reader, writer = Ledger(scene.home), Ledger(scene.home)
    for count in range(1, 4):
        writer.enact(Act(kind="withdrawal"))
        os.utime(scene.home.ledger, ns=(0, 0))
        assert len(reader.acts()) == len(reader.acts()) == count
