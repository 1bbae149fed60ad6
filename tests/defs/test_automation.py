import shutil
import signal
import time
from datetime import timedelta
from types import SimpleNamespace

import dagster as dg
import polars as pl
import pytest

from release_audit.defs import automation, inbox
from release_audit.defs.audit import JOB, Audit
from release_audit.defs.automation import request_runs
from release_audit.defs.build import build_definitions
from release_audit.defs.inbox import Inbox
from release_audit.defs.instance import open_instance
from release_audit.defs.outcomes import close
from release_audit.defs.run import audit_extract
from release_audit.gate import steps
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, MONDAY, RISKY, visits

AT_ONCE = "[inbox]\nsettle_seconds = 0\n"


def inbox_of(scene, instance=None):
    return Inbox(Audit(scene.home), [dg.AssetKey("places")], instance or scene.instance)


def requested(scene, scheduled=False):
    return [found for found in request_runs(inbox_of(scene), scheduled) if isinstance(found, dg.RunRequest)]


def launch(scene, request):
    job = build_definitions(Audit(scene.home)).resolve_job_def(JOB)
    job.execute_in_process(
        instance=scene.instance, partition_key=request.partition_key, tags=request.tags, raise_on_error=False
    )


def test_a_file_waits_until_it_is_complete(scene):
    (scene.home.inbox / "later.csv.part").write_text("uid")
    with (scene.home.inbox / "week.csv").open("w") as file:
        file.write(CROWDED.head(9).write_csv())
        file.flush()
        assert requested(scene.policy(AT_ONCE)) == []
    assert requested(scene.policy("")) == []
    assert len(requested(scene.policy(AT_ONCE))) == 1


def test_the_sensor_and_the_schedule_never_both_start_a_run(scene):
    CROWDED.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    assert len(requested(scene)) == 1
    assert requested(scene, scheduled=True) == []


def test_an_extract_runs_once_for_each_policy_until_it_is_published(scene, monkeypatch):
    monkeypatch.setattr(inbox, "_LAUNCH_SECONDS", 0)
    RISKY.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    launch(scene, *requested(scene))
    assert requested(scene) == []
    launch(scene, *requested(scene.policy(AT_ONCE + "[gate]\nmax_risk = 1.0")))
    assert len(scene.published) == 1
    assert requested(scene.policy(AT_ONCE + "[gate]\nmax_risk = 0.5")) == []
    shutil.rmtree(scene.home.published / scene.published[0])
    assert requested(scene) == []


def test_a_killed_run_is_ended_and_tried_again_a_few_times(scene, monkeypatch):
    monkeypatch.setattr(inbox, "_LAUNCH_SECONDS", 0)
    CROWDED.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    run_keys = set()
    while requests := requested(scene):
        run_keys.add(requests[0].run_key)
        tags = {**requests[0].tags, "dagster/partition": requests[0].partition_key}
        scene.instance.add_run(dg.DagsterRun(JOB, tags=tags, status=dg.DagsterRunStatus.STARTED))
        time.sleep(0.01)
    assert len(run_keys) == inbox.ATTEMPTS


@pytest.mark.parametrize("way", ["report_run_canceling", "report_run_canceled"])
def test_a_terminated_run_stops_and_waits_for_a_person_under_any_policy(scene, monkeypatch, way):
    monkeypatch.setattr(inbox, "_LAUNCH_SECONDS", 0)
    CROWDED.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    (request,), ingest = requested(scene), steps.read

    def terminate(work):
        getattr(scene.instance, way)(scene.instance.get_runs()[0])
        return ingest(work)

    with monkeypatch.context() as patch:
        patch.setattr(steps, "read", terminate)
        launch(scene, request)
    assert (scene.instance.get_runs()[0].tags["outcome"], scene.published) == ("stopped", [])
    assert requested(scene) == requested(scene.policy(AT_ONCE + "[gate]\nmax_risk = 0.5")) == []
    launch(scene, request)
    assert len(scene.published) == 1


def test_a_run_stopped_with_ctrl_c_is_not_taken_up(scene, monkeypatch):
    monkeypatch.setattr(inbox, "_LAUNCH_SECONDS", 0)
    monkeypatch.setattr(steps, "read", lambda _work: signal.raise_signal(signal.SIGINT))
    CROWDED.write_csv(extract := scene.policy(AT_ONCE).home.inbox / "week.csv")
    with pytest.raises(KeyboardInterrupt):
        audit_extract(scene.home, extract)
    with open_instance(scene.home) as stored:
        assert [type(found) for found in request_runs(inbox_of(scene, stored))] == [dg.SkipReason]


def test_runs_of_other_jobs_are_left_alone(scene, monkeypatch):
    monkeypatch.setattr(inbox, "_LAUNCH_SECONDS", 0)
    CROWDED.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    started = {"tags": {"dagster/partition": requested(scene)[0].partition_key}, "status": dg.DagsterRunStatus.STARTED}
    runs = [dg.DagsterRun("deliver", **started)]
    runs += [dg.DagsterRun("__ASSET_JOB", asset_selection={dg.AssetKey(key)}, **started) for key in ("mine", "places")]
    runs += [dg.DagsterRun(JOB, **started | {"tags": {"dagster/partition": "of-another-home-0123456789ab"}})]
    for run in runs:
        scene.instance.add_run(run)
    time.sleep(0.01)
    requested(scene)
    assert [scene.instance.get_run_by_id(run.run_id).is_finished for run in runs] == [False, False, True, False]


def test_the_schedule_comes_from_the_policy(scene):
    assert build_definitions(Audit(scene.home)).resolve_sensor_def("inbox_sensor").default_status.name == "RUNNING"
    assert build_definitions(Audit(scene.home)).resolve_schedule_def("inbox_schedule").default_status.name == "STOPPED"
    CROWDED.write_csv(scene.policy(AT_ONCE + "watch = false\nschedule = '0 6 * * 1'").home.inbox / "week.csv")
    definitions = build_definitions(Audit(scene.home))
    schedule = definitions.resolve_schedule_def("inbox_schedule")
    assert (schedule.cron_schedule, schedule.default_status.name) == ("0 6 * * 1", "RUNNING")
    assert requested(scene) == []
    with open_instance(scene.home) as stored:
        context = dg.build_schedule_context(stored, repository_def=definitions.get_repository_def())
        (request,) = schedule(context)
        assert [request.partition_key] == stored.get_dynamic_partitions("extracts")
        scene.policy(AT_ONCE + "watch = false")
        assert [type(found) for found in schedule(context)] == [dg.SkipReason]


class HomeSensor:
    """As loaded now. A call is a tick, and gives the jobs that it starts."""

    def __init__(self, scene):
        self.scene, self.cursor, self.definitions = scene, None, build_definitions(Audit(scene.home))

    def __call__(self):
        context = dg.build_sensor_context(self.scene.instance, self.cursor, definitions=self.definitions)
        jobs = [request.job_name for request in self.definitions.resolve_sensor_def("home_sensor")(context)]
        self.cursor = context.cursor
        return jobs


def test_a_new_schedule_is_kept_without_a_reload(scene, monkeypatch):
    CROWDED.write_csv(scene.policy(AT_ONCE + "watch = false").home.inbox / "week.csv")
    tick, now = HomeSensor(scene), time.time()
    assert (tick(), len(scene.instance.get_dynamic_partitions("extracts"))) == ([], 1)
    assert "Waiting for a person" in request_runs(inbox_of(scene))[0].skip_message
    scene.policy(AT_ONCE + "watch = false\nschedule = '0 6 29 2 *'")
    assert "Waiting for the schedule" in request_runs(inbox_of(scene))[0].skip_message
    assert tick() == []
    scene.policy(AT_ONCE + "watch = false\nschedule = '0 6 * * *'")
    monkeypatch.setattr(automation, "time", SimpleNamespace(time=lambda: now + 86_401))
    assert [tick(), tick()] == [[JOB], []]


@pytest.mark.parametrize(("typo", "reason"), [("[gate]\nmax_rsk = 1", "max_risk"), ("[inbox]\nschedule = 'x'", "cron")])
def test_a_typo_fails_a_run_of_its_own_and_leaves_the_job(scene, typo, reason):
    tick = HomeSensor(scene.policy(typo))
    assert tick.definitions.resolve_job_def(JOB)
    assert [tick(), tick()] == [["check_policy"], []]
    job = tick.definitions.resolve_job_def("check_policy")
    result = job.execute_in_process(instance=scene.instance, raise_on_error=False)
    assert not result.success
    assert reason in close(Audit(scene.home), scene.instance, result.run_id)
    scene.policy("")
    assert [tick(), tick()] == [["check_policy"], []]


@pytest.mark.parametrize("edit", ["[gate]\nmax_rsk = 1", "[gate]\nmax_risk = 0.5"])
def test_an_edit_that_ends_a_run_and_is_undone_leaves_the_extract_waiting(scene, monkeypatch, edit):
    CROWDED.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    (first,), validate = requested(scene), steps.validate
    monkeypatch.setattr(steps, "validate", lambda work: scene.policy(edit) and validate(work))
    launch(scene, first)
    (second,) = requested(scene.policy(AT_ONCE))
    assert (scene.published, second.partition_key) == ([], first.partition_key)
    assert second.run_key != first.run_key


def test_a_run_by_hand_counts_even_by_the_files_name_but_not_a_late_step_alone(scene, monkeypatch):
    monkeypatch.setattr(inbox, "_LAUNCH_SECONDS", 0)
    RISKY.write_csv(scene.policy(AT_ONCE).home.inbox / "risky.csv")
    scene.instance.add_dynamic_partitions("extracts", ["risky.csv", "../policy.toml"])
    scene.key = "../policy.toml"
    assert scene.materialize() == "unusable"
    scene.key = "risky.csv"
    assert (scene.materialize("published_release"), len(requested(scene))) == ("blocked", 1)
    assert (scene.materialize(), requested(scene)) == ("blocked", [])


def test_a_killed_reexecution_has_its_own_outcome(scene):
    scene.extract(CROWDED).materialize("raw_trajectories")
    parent = scene.instance.get_run_by_id(scene.result.run_id)
    lineage = {"parent_run_id": parent.run_id, "root_run_id": parent.run_id}
    for end, outcome in (("report_run_failed", "crashed"), ("report_run_canceled", "stopped")):
        run = scene.instance.add_run(dg.DagsterRun(JOB, tags=parent.tags | {"outcome": "published"}, **lineage))
        getattr(scene.instance, end)(run)
        close(Audit(scene.home), scene.instance, run.run_id)
        tags = scene.instance.get_run_by_id(run.run_id).tags
        assert (tags["outcome"], tags["policy"]) == (outcome, "")


def test_an_older_homes_instance_is_made_quiet_and_keeps_its_settings(scene):
    (scene.home.dagster / "dagster.yaml").write_text("telemetry:\n  enabled: false")
    for _ in range(2):
        with open_instance(scene.home) as stored:
            assert (stored.python_log_level, stored.telemetry_enabled) == ("CRITICAL", False)


def test_an_extract_is_tried_again_for_as_long_as_the_ledger_is_away(scene, monkeypatch):
    CROWDED.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    Ledger(scene.home).releases()
    away = scene.home.ledger.rename(scene.home.root / "away")
    launch(scene, *requested(scene))
    assert requested(scene) == []
    monkeypatch.setattr(inbox, "_LAUNCH_SECONDS", 0)
    for _ in range(inbox.ATTEMPTS):
        launch(scene, *requested(scene))
    away.rename(scene.home.ledger)
    launch(scene, *requested(scene))
    assert len(scene.published) == 1


@pytest.mark.slow
def test_twenty_extracts_at_once_in_every_format_and_one_of_them_broken(scene):
    writers = [pl.DataFrame.write_csv, pl.DataFrame.write_parquet, pl.DataFrame.write_ndjson, pl.DataFrame.write_excel]
    inbox = scene.policy(AT_ONCE).home.inbox
    for week in range(20):
        writers[week % 4](visits((20, "AB"), start=MONDAY + timedelta(weeks=week)), inbox / f"week{week:02}.data")
    (inbox / "week05.data").write_bytes((inbox / "week05.data").read_bytes()[:-9])
    for request in requested(scene):
        launch(scene, request)
    assert [name[:6] for name in scene.published] == [f"week{week:02}" for week in range(20) if week != 5]
    assert sorted(run.tags["outcome"] for run in scene.instance.get_runs()) == ["published"] * 19 + ["unusable"]
