"""The real UI and daemon, on the loopback address."""

import os
import shutil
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
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


@contextmanager
def serving(home, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        assert server.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    line = [sys.executable, "-m", *arguments, "--port", str(port)]
    settings = os.environ | {"RELEASE_AUDIT_HOME": str(home.root)}
    server = subprocess.Popen(line, cwd=CHECKOUT, env=settings, start_new_session=True)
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


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("REQUIRE_CHROMIUM"), reason="needs Chromium")
def test_a_steward_materializes_an_extract_in_the_ui_and_sees_the_check(scene):
    from playwright.sync_api import expect, sync_playwright

    RISKY.write_csv(scene.policy("[inbox]\nwatch = false\nsettle_seconds = 0").home.inbox / "risky.csv")
    with serving(scene.home, "release_audit", "ui") as url, sync_playwright() as playwright:
        with open_instance(scene.home) as stored:
            (key,) = wait_for(lambda: stored.get_dynamic_partitions("extracts"))
        # The browser may resolve no name, so it reaches nothing but this server.
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page(
            viewport={"width": 1500, "height": 950}
        )
        page.set_default_timeout(90_000)
        page.goto(f"{url}/locations/release_audit/jobs/audit_extract")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_text("Select a partition or create one").click()
        page.get_by_text(key).first.click()
        page.get_by_role("button", name="Launch 1 run").dispatch_event("click")  # the open list covers it
        with open_instance(scene.home) as stored:
            (run,) = wait_for(lambda: [run for run in stored.get_runs() if run.is_finished])
        assert (run.tags["dagster/partition"], run.tags["outcome"]) == (key, "blocked")
        page.goto(f"{url}/assets/risk_verdict?view=checks")
        expect(page.get_by_text("risk_below_threshold").first).to_be_visible(timeout=90_000)
        expect(page.get_by_text("Blocked: Someone who knows").first).to_be_visible(timeout=90_000)
    assert scene.published == []
