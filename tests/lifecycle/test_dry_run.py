import duckdb
import pytest

from release_audit.core.errors import GateError
from release_audit.engine.shards import Runner
from release_audit.gate import audit, private, steps
from release_audit.gate.publish import publish
from release_audit.gate.purge import purge
from release_audit.store.ledger import Ledger
from tests.lifecycle.steward import APPROVAL, KilledError, approve, dry_run, killed, states, typed, week
from tests.scenes import DENSITY, RISKY

FROZEN = "[release]\nform = 'cloaked'\npartitioning = 'irp'\n[gate]\nmax_risk = 1"


@pytest.mark.parametrize("policy", [FROZEN, DENSITY])
def test_it_leaves_one_line_in_the_ledger_and_nothing_for_the_publisher(scene, policy):
    scene.home.initialise()
    verdict = dry_run(scene.policy(policy).extract(week(0)))
    assert (verdict.passed, verdict.dry_run, verdict.tried_on_raw_data) == (True, True, policy == DENSITY)
    assert verdict.headline.startswith("Dry run") and all(each.passed for each in verdict.attackers.values())
    with duckdb.connect(scene.home.ledger) as db:
        assert db.sql("SELECT kind, content FROM events").fetchall() == [("dry_run", None)]
        assert db.sql('SELECT "by", extract FROM acts').fetchall() == [("Steward", scene.key)]
    assert (scene.published, list(scene.home.root.rglob("*.parquet")), states(scene)) == ([], [], [])
    with pytest.raises(GateError, match="missing"):
        publish(scene.case())
    assert (scene.run(), scene.verdict["tried_on_raw_data"]) == ("published", policy == DENSITY)
    (note,) = scene.home.root.rglob("METHODS.md")
    assert ("looked at in a dry run" in note.read_text()) == (policy == DENSITY)


def test_what_a_killed_one_leaves_is_no_evidence_and_is_purged(scene, monkeypatch):
    monkeypatch.setattr(audit, "clear_trial", killed)
    with pytest.raises(KilledError):
        dry_run(scene.extract(week(0)))
    for path in (scene.folder / "dry-run").iterdir():
        (scene.folder / path.name).write_bytes(path.read_bytes())
    with pytest.raises(GateError, match="missing"):
        publish(scene.case())
    purge(scene.home, Ledger(scene.home))
    assert list(scene.home.root.rglob("*.parquet")) == []


def test_trial_noise_in_a_real_dossier_is_blocked(scene, monkeypatch):
    scene.home.initialise()
    build = private.build
    monkeypatch.setattr(private, "build", lambda case, placed, trial: build(case, placed, True))
    assert scene.policy(DENSITY).extract(week(0)).run() == "blocked"
    assert "trial noise" in scene.verdict["reasons"][0]
    assert steps.build(scene.case(), Runner())["rows"] and not Ledger(scene.home).charges()


@pytest.mark.slow
def test_it_spoils_no_hold_and_its_report_is_not_taken_for_the_held_one(scene, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    assert scene.policy(APPROVAL).extract(week(0)).materialize() == "held"
    assert scene.result.success and "release-audit approve" in scene.log
    (other := tmp_path / "other.toml").write_text("[gate]\nmax_risk = 0.001")
    tried = typed(scene, "run", scene.key, "--dry-run", "--policy", other)
    assert tried.exit_code == 3 and "This was a dry run" in tried.stdout
    typed(scene, "report", scene.key)
    assert opened == [(scene.folder / scene.verdict["report"]).as_uri()]
    assert approve(scene).exists()


def test_a_blocked_one_is_not_listed(scene):
    assert not dry_run(scene.extract(RISKY)).passed
    assert states(scene) == []
