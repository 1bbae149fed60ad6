"""The real UI and daemon, on the loopback address."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from release_audit.defs import instance
from release_audit.defs.instance import open_instance
from tests.scenes import CROWDED, RISKY

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


@contextmanager
def serving(home, *arguments, output=None):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        assert server.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    line = [sys.executable, "-m", *arguments, "--port", str(port)]
    settings = os.environ | {"RELEASE_AUDIT_HOME": str(home.root), "PYTHONPATH": str(CHECKOUT)}
    server = subprocess.Popen(line, cwd=CHECKOUT, env=settings, start_new_session=True, stdout=output, stderr=output)
    try:
        wait_for(listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            server.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


def test_the_checkout_and_the_home_use_the_same_settings():
    settings = yaml.safe_load((CHECKOUT / "dagster.yaml").read_text())
    del settings["instance_class"]
    assert settings == yaml.safe_load(instance.SETTINGS)
    assert settings["telemetry"] == {"enabled": False}
    assert (CHECKOUT / "workspace.yaml").read_text() == instance.WORKSPACE


def test_dagster_dev_audits_files_dropped_in_the_inbox_and_keeps_its_history(scene):
    def outcomes():
        with open_instance(scene.home) as stored:
            return sorted(run.tags.get("outcome") for run in stored.get_runs() if run.is_finished)

    scene.policy("[inbox]\nsettle_seconds = 1")
    with serving(scene.home, "dagster", "dev", "-w", "workspace.yaml"):
        CROWDED.write_csv(scene.home.inbox / "crowded.csv")
        RISKY.write_csv(scene.home.inbox / "risky.csv")
        wait_for(lambda: len(outcomes()) == 2)
    assert outcomes() == ["blocked", "published"]
    assert [name.split("-")[0] for name in scene.published] == ["crowded"]
    assert sorted(path.name for path in scene.home.inbox.iterdir()) == ["crowded.csv", "risky.csv"]
