import subprocess
import sys

import duckdb
import pytest

from release_audit.core.errors import HomeError
from release_audit.gate.verify import verify_release
from release_audit.store import ledger
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, RISKY


def test_attacker_summaries_can_be_queried(scene):
    scene.extract(RISKY).audit()
    with duckdb.connect(scene.home.ledger) as db:
        query = (
            "SELECT extract, smallest_crowd FROM verdicts JOIN attacker_results ON id = verdict_id WHERE attacker = ?"
        )
        assert db.execute(query, ["home_work_risk"]).fetchall() == [(scene.key, 1)]


def test_a_ledger_held_by_another_program_is_named(scene, monkeypatch):
    monkeypatch.setattr(ledger, "PATIENCE_SECONDS", 0.3)
    Ledger(scene.home).releases()
    script = "import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); input()"
    line = [sys.executable, "-c", script, scene.home.ledger]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(HomeError, match="Another program holds the ledger"):
            Ledger(scene.home).releases()
        holder.communicate(b"\n")
    assert Ledger(scene.home).releases() == {}


def test_a_newer_ledger_is_refused(scene):
    Ledger(scene.home).releases()
    with duckdb.connect(scene.home.ledger) as db:
        db.execute("UPDATE format SET version = 99")
    with pytest.raises(HomeError, match="version 99 ledger"):
        Ledger(scene.home).releases()


def test_a_migration_runs_once_and_whole_or_not_at_all(scene, monkeypatch):
    Ledger(scene.home).releases()
    steps, step = ledger.MIGRATIONS, "CREATE TABLE notes (note TEXT);"
    monkeypatch.setattr(ledger, "MIGRATIONS", (*steps, step, "SELECT * FROM nowhere"))
    with pytest.raises(duckdb.Error):
        Ledger(scene.home).releases()
    monkeypatch.setattr(ledger, "MIGRATIONS", (*steps, step))
    assert [Ledger(scene.home).releases() for _ in range(2)] == [{}, {}]
    with duckdb.connect(scene.home.ledger) as db:
        assert db.execute("SELECT version, (SELECT count(*) FROM notes) FROM format").fetchall() == [
            (len(steps) + 1, 0)
        ]


def test_a_newer_verdict_or_manifest_is_refused(scene):
    scene.extract(CROWDED).audit()
    manifest = scene.home.published / scene.key / "datapackage.json"
    manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 99'))
    assert "version 99 manifest" in verify_release(manifest.parent, Ledger(scene.home))[0]
    with duckdb.connect(scene.home.ledger) as db:
        db.execute("""UPDATE events SET body = '{"version": 99}' WHERE kind = 'verdict'""")
    with pytest.raises(HomeError, match="version 99 verdict"):
        Ledger(scene.home).verdicts()
