"""A steward's first day in the real UI. It is one story, since a server takes long to start."""

import os
import re
import shutil
import signal
from datetime import timedelta

import polars as pl
import pytest

from release_audit.defs.instance import open_instance
from tests.defs.test_servers import serving, wait_for
from tests.scenes import CROWDED, RISKY

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# The browser may resolve no name, so it reaches nothing but this server.
FLAGS = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
POLICY = "[inbox]\nsettle_seconds = 0\n"
JOBS = "/locations/release_audit/jobs"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM and not os.environ.get("REQUIRE_CHROMIUM"), reason="needs Chromium"),
]


class Steward:
    def __init__(self, scene, instance, page):
        self.scene, self.instance, self.page = scene, instance, page

    def drop(self, name, table, weeks):
        table.with_columns(pl.col("datetime") + timedelta(weeks=weeks)).write_csv(
            part := self.scene.home.inbox / "a.part"
        )
        part.rename(part.with_name(f"{name}.csv"))

    def key(self, name):
        return wait_for(lambda: [key for key in self.instance.get_dynamic_partitions("extracts") if name in key])[0]

    def runs(self, job="audit_extract", extract=""):
        """Oldest first."""
        runs = reversed(self.instance.get_runs())
        return [run for run in runs if run.job_name == job and extract in run.tags.get("dagster/partition", "")]

    def finished(self, job="audit_extract", extract="", number=1):
        return wait_for(lambda: [run for run in self.runs(job, extract) if run.is_finished][number - 1 :])[0]

    def sees(self, path, *texts):
        if path:
            self.page.goto(path)
        for text in texts:
            self.page.get_by_text(text).first.wait_for()

    def last_words(self, run):
        """The last row of a run's log, once the run is closed. The page opens on it."""

        def is_closed():
            last = self.instance.all_logs(run.run_id)[-1].dagster_event
            return "home" in getattr(last.event_specific_data, "metadata", ())

        wait_for(is_closed)
        words = self.instance.all_logs(run.run_id)[-1].dagster_event.message
        self.sees(f"/runs/{run.run_id}", str(self.scene.home.root))
        wait_for(lambda: words.split()[-1] in self.page.locator("[data-index]").last.inner_text())
        return self.page.locator("[data-index]").last.inner_text()

    def materialize(self, key):
        self.page.goto(f"{JOBS}/audit_extract")
        self.page.get_by_role("button", name="Materialize all").click()
        self.page.get_by_text("Select a partition or create one").click()
        self.page.get_by_text(key).first.click()
        self.page.get_by_role("button", name="Launch 1 run").dispatch_event("click")  # the open list covers it


def a_blocked_run_ends_on_its_reason(steward):
    key, home = steward.key("risky"), steward.scene.home
    words = steward.last_words(steward.finished(extract="risky"))
    assert "Blocked: Someone who knows" in words
    assert f"release-audit suggest {key} --home {home.root}" in words
    assert f"Report: {home.private / key}" in words


def each_asset_shows_its_own_result(steward):
    steward.finished(extract="safe")
    steward.sees("/assets/risk_verdict?view=partitions", "Failed (1)", "Materialized (1)")
    steward.sees("/assets/risk_verdict?view=checks", f"{steward.key('safe')}: Passed")
    steward.page.locator("canvas").first.wait_for()
    assert steward.page.get_by_text("risk_over_limit").count() == 2  # in the table, and over its plot
    assert steward.page.get_by_text("rows", exact=True).count() == 0
    steward.sees("/assets/location_risk?view=checks", "within_limit", "Failed")


def suggest_shows_its_forms(steward):
    steward.page.goto(f"{JOBS}/suggest_forms/playground")
    steward.page.get_by_placeholder("Partition").click()
    steward.page.get_by_text(steward.key("risky")).first.click()
    steward.sees(None, f"partition: {steward.key('risky')}")
    steward.page.get_by_role("button", name="Launch Run").click()
    assert re.search(r"passed every attacker.*\[release]", steward.last_words(steward.finished("suggest_forms")), re.S)


def a_typo_is_in_view_and_the_job_outlasts_a_reload(steward):
    steward.scene.policy(POLICY + "[gate]\nmax_rsk = 0.1")
    assert "Did you mean max_risk" in steward.last_words(steward.finished("check_policy"))
    steward.sees("/assets/policy", "Failed in")
    steward.page.goto("/deployment/locations")
    steward.page.get_by_role("button", name="Reload all").click()
    steward.sees(None, "reloaded")
    steward.sees(f"{JOBS}/audit_extract", "Materialize all")


def a_new_policy_is_stale_and_a_release_stays_green(steward):
    steward.scene.policy(POLICY + "watch = false\n[gate]\nmax_risk = 0.01")
    assert steward.finished("check_policy", number=2).is_success
    steward.sees(f"/assets/risk_verdict?view=partitions&partition={steward.key('safe')}", "Unsynced")
    steward.materialize(steward.key("safe"))
    assert steward.finished(extract="safe", number=2).tags["outcome"] == "blocked"
    steward.sees("/assets/published_release?view=partitions", "Materialized (1)", "Failed (1)")


def a_new_file_can_be_picked_with_the_sensor_off(steward):
    steward.page.goto("/locations/release_audit/sensors/inbox_sensor")
    steward.page.locator("label:has(input[type=checkbox]:checked)").first.click()
    wait_for(lambda: [each for each in steward.instance.all_instigator_state() if each.status.name == "STOPPED"])
    steward.drop("by-hand", RISKY, 2)
    steward.materialize(steward.key("by-hand"))
    assert steward.finished(extract="by-hand").tags["outcome"] == "blocked"


def a_killed_reexecution_says_so(steward):
    def process():
        logs = [
            entry.message for run in steward.runs(extract="safe")[2:] for entry in steward.instance.all_logs(run.run_id)
        ]
        return re.search(r"Executing steps in process \(pid: (\d+)", " ".join(logs))

    with steward.scene.home.run_lock():  # so that it waits to be killed
        steward.page.goto(f"/runs/{steward.finished(extract='safe').run_id}")
        steward.page.get_by_role("button", name="Re-execute all").click()
        os.kill(int(wait_for(process)[1]), signal.SIGKILL)
    assert "Crashed: this run was killed" in steward.last_words(steward.finished(extract="safe", number=3))
    steward.sees("/runs", "outcome: crashed")
    assert steward.runs(extract="safe")[2].tags["policy"] == ""


def a_new_schedule_needs_no_restart(steward):
    steward.scene.policy(POLICY + "watch = false\nschedule = '* * * * *'\n[gate]\nmax_risk = 0.01")
    run = steward.finished(extract="risky", number=2)
    steward.sees(f"/runs/{run.run_id}", "home_sensor")
    assert len(steward.runs(extract="by-hand")) == 1


def test_a_first_day(scene, tmp_path):
    from playwright.sync_api import sync_playwright

    home = scene.policy(POLICY).home
    with (
        (tmp_path / "printed").open("w") as printed,
        open_instance(home) as instance,
        serving(home, "release_audit", "ui", output=printed) as url,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        steward = Steward(scene, instance, browser.new_page(base_url=url, viewport={"width": 1500, "height": 950}))
        steward.page.set_default_timeout(90_000)
        steward.drop("risky", RISKY, 0)
        steward.drop("safe", CROWDED, 1)
        for part in (
            a_blocked_run_ends_on_its_reason,
            each_asset_shows_its_own_result,
            suggest_shows_its_forms,
            a_typo_is_in_view_and_the_job_outlasts_a_reload,
            a_new_policy_is_stale_and_a_release_stays_green,
            a_new_file_can_be_picked_with_the_sensor_off,
            a_killed_reexecution_says_so,
            a_new_schedule_needs_no_restart,
        ):
            try:
                part(steward)
            finally:
                steward.page.screenshot(path=tmp_path / f"{part.__name__}.png")
        assert len((tmp_path / "printed").read_text().splitlines()) < 10
    assert scene.published == [steward.key("safe")]
