"""Real processes that collide or die."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from release_audit.gate.ledger import Ledger
from release_audit.gate.verify import verify_release
from release_audit.home import Home
from tests.scenes import CROWDED, command, visits


def sound_releases(home):
    folders = list(home.published.iterdir())
    assert [problem for folder in folders for problem in verify_release(folder, Ledger(home))] == []
    return len(folders)


def test_runs_at_once_on_one_period_publish_once(tmp_path):
    CROWDED.write_csv(tmp_path / "a.csv")
    visits((30, "EF")).write_csv(tmp_path / "b.csv")
    with ThreadPoolExecutor() as pool:
        statuses = list(
            pool.map(lambda name: command("run", name, cwd=tmp_path).returncode, ["a.csv", "a.csv", "b.csv"])
        )
    assert statuses in ([0, 0, 3], [3, 3, 0])
    assert sound_releases(Home(tmp_path / "audit-home")) == 1


def test_a_killed_run_leaves_no_partial_release_and_a_rerun_finishes(tmp_path):
    CROWDED.write_csv(tmp_path / "a.csv")
    home, line = Home(tmp_path / "audit-home"), [sys.executable, "-m", "release_audit", "run", "a.csv"]
    for step in ("location_risk", "published_release"):
        with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
            assert f"... {step}\n" in run.stderr
            run.kill()
        assert sound_releases(home) <= (step == "published_release")
    assert command("run", "a.csv", cwd=tmp_path).returncode == 0
    assert sound_releases(home) == 1
