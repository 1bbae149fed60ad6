"""Real processes that collide, die, or run out of disk."""

import ctypes
import gzip
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pkgutil import resolve_name

import psutil
import pytest

from release_audit.gate.verify import verify_release
from release_audit.store import ledger
from release_audit.store.home import Home
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, DENSITY, MONDAY, command, visits

pytestmark = pytest.mark.slow

_LIBC = ctypes.CDLL(None, use_errno=True)


@pytest.fixture
def home(tmp_path):
    CROWDED.write_csv(tmp_path / "a.csv")
    return Home(tmp_path / "audit-home").initialise()


def run(home, extract="a.csv", before=None):
    return command("run", extract, cwd=home.root.parent, before=before)


def sound_releases(home):
    folders = list(home.published.iterdir())
    assert [problem for folder in folders for problem in verify_release(folder, Ledger(home))] == []
    return len(folders)


def at_once(home, *extracts):
    with ThreadPoolExecutor(len(extracts)) as pool:
        return [result.returncode for result in pool.map(partial(run, home), extracts)]


def test_runs_at_once_on_one_period_publish_once(home, tmp_path):
    visits((30, "EF")).write_csv(tmp_path / "b.csv")
    assert at_once(home, "a.csv", "a.csv", "b.csv") in ([0, 0, 3], [3, 3, 0])
    assert sound_releases(home) == 1


def test_runs_at_once_on_different_periods_both_publish(home, tmp_path):
    visits((30, "EF"), start=MONDAY + timedelta(7)).write_csv(tmp_path / "b.csv")
    assert at_once(home, "a.csv", "b.csv") == [0, 0]
    assert sound_releases(home) == 2


def test_runs_at_once_draw_once_and_never_overspend(home, tmp_path):
    home.policy.write_text(DENSITY.replace("0.6", "0.5"))
    visits((30, "EF")).write_csv(tmp_path / "b.csv")
    assert at_once(home, "a.csv", "a.csv", "b.csv") in ([0, 0, 3], [3, 3, 0])
    assert sound_releases(home) == len(Ledger(home).charges()) == 1


def die_after(stage):
    """A stage is a function, or a kind of event in the ledger."""
    owner, _, name = (stage if "." in stage else "release_audit.store.ledger.Ledger.record").rpartition(".")
    real = getattr(resolve_name(owner), name)

    def dying(*args, **keys):
        real(*args, **keys)
        if "." in stage or args[1] == stage:
            os.kill(os.getpid(), signal.SIGKILL)

    setattr(resolve_name(owner), name, dying)


STAGES = {
    "trajectories": [
        *(f"release_audit.gate.steps.{step}" for step in ("read", "validate", "place", "build")),
        "release_audit.defs.assets.run_attacker",
        "release_audit.gate.publish.keep",
    ],
    "density": [
        "charge",
        "release_audit.aggregates.private.mechanisms.draw",
        "measurement",
        "verdict",
        "release_audit.gate.publish.flush",
        "release",
        "pathlib.Path.rename",
    ],
}


@pytest.mark.parametrize("form", STAGES)
def test_a_kill_at_each_stage_leaves_no_partial_release_and_no_second_charge(home, form):
    home.policy.write_text(DENSITY if form == "density" else "")
    stored = set()
    for stage in STAGES[form]:
        assert run(home, before=partial(die_after, stage)).returncode == -signal.SIGKILL, stage
        assert sound_releases(home) == stage.endswith("rename")
        stored |= {Ledger(home).measurement(key) for key in Ledger(home).charges()} - {None}
    assert run(home).returncode == 0
    assert sound_releases(home) == 1
    assert len(Ledger(home).charges()) == len(stored) == (form == "density")


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def fill_disk_before(target):
    owner, _, name = target.rpartition(".")
    real = getattr(resolve_name(owner), name)
    setattr(resolve_name(owner), name, lambda *args: (limit_files(200_000), real(*args)))


@pytest.mark.parametrize("stage", ["gate.steps.validate", "gate.publish._write_release"])
def test_writes_that_start_to_fail(home, stage, tmp_path):
    visits((2_000, "ABCDEFGH")).write_csv(tmp_path / "a.csv")
    assert run(home, before=partial(fill_disk_before, f"release_audit.{stage}")).returncode == 2
    assert sound_releases(home) == 0
    assert (run(home).returncode, sound_releases(home)) == (0, 1)


def test_a_full_disk(tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=600k none small"
    if not shutil.which("unshare") or subprocess.run([*inside, mount], cwd=tmp_path).returncode:
        pytest.skip("needs a mount namespace")
    visits((4_000, "ABCDEFGH")).write_csv(tmp_path / "a.csv")
    audit = '"$0" -m release_audit run a.csv --home small; echo "status $? with $(ls small/published | wc -l)"'
    script = f"{mount}; {audit}; mount -o remount,size=60m small; {audit}"
    result = subprocess.run([*inside, script, sys.executable], cwd=tmp_path, capture_output=True, text=True)
    assert [line for line in result.stdout.splitlines() if "status" in line] == ["status 2 with 0", "status 0 with 1"]
    assert "full" in result.stderr and "Traceback" not in result.stderr


def obey_permissions():
    """Even as root."""
    assert _LIBC.capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0


@pytest.mark.parametrize("folder", ["published", "."])
def test_a_read_only_folder(home, tmp_path, folder):
    if folder == ".":
        shutil.rmtree(home.private)
    (home.root / folder).chmod(0o555)
    result = run(home, before=obey_permissions)
    (home.root / folder).chmod(0o755)
    assert result.returncode == 2
    assert "read-only" in result.stderr or "Permission denied" in result.stderr
    assert list(home.published.iterdir()) == []
    assert (run(home).returncode, sound_releases(home)) == (0, 1)


@pytest.mark.parametrize("kind", ["Parquet", "gzip"])
def test_a_truncated_file(home, tmp_path, kind):
    CROWDED.write_parquet(cut := tmp_path / "cut")
    whole = cut.read_bytes() if kind == "Parquet" else gzip.compress(CROWDED.write_csv().encode())
    cut.write_bytes(whole[:-4])
    result = run(home, "cut")
    assert (result.returncode, sound_releases(home)) == (2, 0)
    assert f"{kind}: it is cut short" in result.stderr


def lose_patience():
    ledger.PATIENCE_SECONDS = 0.2


def test_a_ledger_held_open_stops_the_run_until_it_is_closed(home):
    with Ledger(home)._open():
        result = run(home, before=lose_patience)
    assert (result.returncode, sound_releases(home)) == (2, 0)
    assert "Another program holds the ledger" in result.stderr
    assert run(home).returncode == 0


def cap_memory():
    """Allow 1 GB more than the imports take."""
    most = psutil.Process().memory_info().data + (1 << 30)
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def test_input_past_a_limit_is_refused_under_a_memory_cap(home, tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(bytes(1 << 24)) * 600)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(9 << 30)
    for extract, message in (("bomb.gz", "unpacks to more than"), ("huge.csv", "larger than the limit")):
        result = run(home, extract, before=cap_memory)
        assert (result.returncode, message in result.stderr) == (2, True)
