import shutil
import signal
import time
from datetime import timedelta

import dagster as dg
import polars as pl
import pytest

from release_audit.core.errors import PolicyError
from release_audit.defs import automation
from release_audit.defs.automation import request_runs
from release_audit.defs.build import JOB, build_definitions
from release_audit.defs.instance import open_instance
from release_audit.defs.run import audit_extract
from release_audit.gate import steps
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, MONDAY, RISKY, visits

AT_ONCE = "[inbox]\nsettle_seconds = 0\n"


def requested(scene, scheduled=False):
    return [found for found in request_runs(scene.home, scene.instance, scheduled) if isinstance(found, dg.RunRequest)]


def launch(scene, request):
    job = build_definitions(scene.home).resolve_job_def(JOB)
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
    monkeypatch.setattr(automation, "_LAUNCH_SECONDS", 0)
    RISKY.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    launch(scene, *requested(scene))
    assert requested(scene) == []
    launch(scene, *requested(scene.policy(AT_ONCE + "[gate]\nmax_risk = 1.0")))
    assert len(scene.published) == 1
    assert requested(scene.policy(AT_ONCE + "[gate]\nmax_risk = 0.5")) == []
    shutil.rmtree(scene.home.published / scene.published[0])
    assert requested(scene) == []


def test_a_killed_run_is_ended_and_tried_again_a_few_times(scene, monkeypatch):
    monkeypatch.setattr(automation, "_LAUNCH_SECONDS", 0)
    CROWDED.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    run_keys = set()
    while requests := requested(scene):
        run_keys.add(requests[0].run_key)
        tags = {**requests[0].tags, "dagster/partition": requests[0].partition_key}
        scene.instance.add_run(dg.DagsterRun(JOB, tags=tags, status=dg.DagsterRunStatus.STARTED))
        time.sleep(0.01)
    assert len(run_keys) == automation.ATTEMPTS


@pytest.mark.parametrize("way", ["report_run_canceling", "report_run_canceled"])
def test_a_terminated_run_stops_and_waits_for_a_person_under_any_policy(scene, monkeypatch, way):
    monkeypatch.setattr(automation, "_LAUNCH_SECONDS", 0)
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
    monkeypatch.setattr(automation, "_LAUNCH_SECONDS", 0)
    monkeypatch.setattr(steps, "read", lambda _work: signal.raise_signal(signal.SIGINT))
    CROWDED.write_csv(extract := scene.policy(AT_ONCE).home.inbox / "week.csv")
    with pytest.raises(KeyboardInterrupt):
        audit_extract(scene.home, extract)
    with open_instance(scene.home) as stored:
        assert [type(found) for found in request_runs(scene.home, stored, False)] == [dg.SkipReason]


def test_runs_of_other_jobs_are_left_alone(scene, monkeypatch):
    monkeypatch.setattr(automation, "_LAUNCH_SECONDS", 0)
    CROWDED.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    started = {"tags": {"dagster/partition": requested(scene)[0].partition_key}, "status": dg.DagsterRunStatus.STARTED}
    runs = [dg.DagsterRun("deliver", **started)]
    runs += [dg.DagsterRun("__ASSET_JOB", asset_selection={dg.AssetKey(key)}, **started) for key in ("mine", "places")]
    for run in runs:
        scene.instance.add_run(run)
    time.sleep(0.01)
    requested(scene)
    assert [scene.instance.get_run_by_id(run.run_id).is_finished for run in runs] == [False, False, True]


def test_the_schedule_comes_from_the_policy(scene):
    assert build_definitions(scene.home).resolve_sensor_def("inbox_sensor").default_status.name == "RUNNING"
    assert build_definitions(scene.home).resolve_schedule_def("inbox_schedule").default_status.name == "STOPPED"
    CROWDED.write_csv(scene.policy(AT_ONCE + "watch = false\nschedule = '0 6 * * 1'").home.inbox / "week.csv")
    definitions = build_definitions(scene.home)
    schedule = definitions.resolve_schedule_def("inbox_schedule")
    assert (schedule.cron_schedule, schedule.default_status.name) == ("0 6 * * 1", "RUNNING")
    assert requested(scene) == []
    with open_instance(scene.home) as stored:
        context = dg.build_schedule_context(stored, repository_def=definitions.get_repository_def())
        (request,) = schedule(context)
        assert [request.partition_key] == stored.get_dynamic_partitions("extracts")
    with pytest.raises(PolicyError, match="cron"):
        build_definitions(scene.policy("[inbox]\nschedule = 'mondays'").home)


def test_an_extract_is_tried_again_for_as_long_as_the_ledger_is_away(scene, monkeypatch):
    CROWDED.write_csv(scene.policy(AT_ONCE).home.inbox / "week.csv")
    Ledger(scene.home).releases()
    away = scene.home.ledger.rename(scene.home.root / "away")
    launch(scene, *requested(scene))
    assert requested(scene) == []
    monkeypatch.setattr(automation, "_LAUNCH_SECONDS", 0)
    for _ in range(automation.ATTEMPTS):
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
