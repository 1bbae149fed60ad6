"""Every known way around the gate is tried here, and must leave published/ as it was."""

import errno
import json
import os
import shutil
from pathlib import Path

import dagster as dg
import polars as pl
import pytest

from release_audit.attacks import knowledge
from release_audit.core.errors import GateError
from release_audit.defs.audit import JOB, Audit
from release_audit.defs.build import build_pipeline
from release_audit.defs.values import Made
from release_audit.engine import shards
from release_audit.gate.purge import purge
from release_audit.gate.verify import verify_release
from release_audit.store.ledger import Ledger
from tests.scenes import ATTACKS, CROWDED, PREPARE, RISKY, Scene, command, visits

AUDIT = [*PREPARE, *ATTACKS, "audit_report", "risk_verdict"]


@pytest.fixture
def passed(scene):
    """A passing verdict that is not yet published."""
    scene.extract(CROWDED).materialize(*AUDIT)
    assert scene.verdict["passed"]
    return scene


def test_a_crowded_extract_is_published_and_passes_again_in_a_fresh_home(scene, tmp_path):
    assert scene.extract(CROWDED.with_columns(name=pl.lit("Ada"))).materialize() == "published"
    folder = scene.home.published / scene.key
    assert sorted(path.name for path in folder.iterdir()) == [
        "METHODS.md",
        "data.csv",
        "data.parquet",
        "datapackage.json",
        "places.csv",
        "places.geojson",
    ]
    assert scene.release.columns == ["uid", "datetime", "place", "lat", "lng"]
    assert scene.release.equals(scene.release.sort(pl.all()))
    assert scene.release["uid"].n_unique() == 45
    assert not set(scene.release["uid"]) & set(CROWDED["uid"])
    assert verify_release(folder, Ledger(scene.home)) == []

    again = Scene(tmp_path / "fresh").extract(pl.read_csv(folder / "data.csv"))
    assert again.materialize() == "published"
    assert again.release.drop("uid").sort(pl.all()).equals(scene.release.drop("uid").sort(pl.all()))
    assert not set(again.release["uid"]) & set(scene.release["uid"])


def test_a_risky_extract_is_blocked_by_the_check(scene):
    assert scene.extract(RISKY).materialize() == "blocked"
    checks = {check.asset_key.path[-1]: check for check in scene.result.get_asset_check_evaluations()}
    assert (checks["risk_verdict"].passed, checks["risk_verdict"].partition) == (False, scene.key)
    assert checks["risk_verdict"].description.startswith(f"{scene.key}: Blocked")
    assert {name for name in ATTACKS if not checks[name].passed} == {
        name for name, result in scene.verdict["attackers"].items() if not result["passed"]
    }
    assert checks["risk_verdict"].metadata["risk_over_limit"].value == 20
    assert scene.result.asset_materializations_for_node("risk_verdict") == []
    assert [verdict.passed for verdict in Ledger(scene.home).verdicts()] == [False]
    assert scene.published == []


def test_selecting_only_the_last_asset(scene):
    assert scene.extract(RISKY).materialize("published_release") == "blocked"
    scene.materialize()
    assert scene.materialize("published_release") == "blocked"
    assert scene.published == []


def test_deselecting_the_check(scene):
    assert scene.extract(RISKY).materialize(checks=False) == "blocked"
    assert not scene.result.success
    assert scene.published == []


def test_a_verdict_asset_that_lets_everything_through(scene):
    @dg.asset(partitions_def=Audit(scene.home).partitions, io_manager_key="audit_values", deps=["audit_report"])
    def risk_verdict():
        return Made(scene.key)

    pipeline = build_pipeline(Audit(scene.extract(RISKY).home))
    result = dg.materialize(
        [risk_verdict, *(asset for asset in pipeline.assets if risk_verdict.key not in asset.keys)],
        resources=pipeline.resources,
        instance=scene.instance,
        partition_key=scene.key,
        raise_on_error=False,
    )
    assert result.is_node_failed("published_release")
    assert scene.published == []


def test_replacing_upstream_after_a_pass(scene):
    coarse = "[release]\nh3_resolution = 0\ntime_precision = 'day'"
    scene.policy(coarse).extract(RISKY).materialize(*AUDIT)
    assert scene.verdict["passed"]
    scene.policy("").materialize(*PREPARE)
    assert scene.materialize("published_release") == "blocked"
    assert scene.materialize("risk_verdict", "published_release") == "blocked"
    assert scene.policy(coarse).materialize("published_release") == "blocked"
    assert scene.published == []


def test_reexecuting_only_the_publisher_of_a_blocked_run(scene, monkeypatch):
    from release_audit.defs.instance import open_instance

    monkeypatch.setenv("RELEASE_AUDIT_HOME", str(scene.home.root))
    with open_instance(scene.home) as instance:
        instance.add_dynamic_partitions("extracts", [scene.extract(RISKY).key])
        job, tags = dg.reconstructable(audit_job), {"dagster/partition": scene.key}
        with dg.execute_job(job, instance, tags=tags) as first:
            options = dg.ReexecutionOptions(first.run_id, ["published_release"])
        with dg.execute_job(job, instance, tags=tags, reexecution_options=options) as second:
            assert second.is_node_failed("published_release")
            assert instance.get_run_by_id(second.run_id).tags["outcome"] == "blocked"
        options = dg.ReexecutionOptions(first.run_id, ["raw_trajectories"])
        inherited = instance.get_run_by_id(first.run_id).tags  # as the UI hands them on
        scene.policy("[gate]\nmax_risk = 0.5")
        with dg.execute_job(job, instance, tags=inherited, reexecution_options=options) as third:
            assert instance.get_run_by_id(third.run_id).tags["outcome"] == ""
            assert instance.get_run_by_id(third.run_id).tags["policy"] not in ("", inherited["policy"])
    assert scene.published == []


def audit_job():
    from release_audit.store.home import Home

    return build_pipeline(Audit(Home.locate())).resolve_job_def(JOB)


def test_no_verdict(scene):
    scene.extract(CROWDED).materialize(*PREPARE, *ATTACKS)
    assert scene.materialize("published_release") == "blocked"
    assert scene.published == []


def test_a_missing_attacker(scene):
    assert scene.extract(CROWDED).materialize(*PREPARE, *ATTACKS[1:], "risk_verdict", "published_release") == "blocked"
    assert scene.published == []


def test_a_crashed_attacker_voids_its_earlier_pass_and_logs_no_data(passed, monkeypatch):
    def crash(_visits):
        raise ValueError("person " + "u17"[::-1])

    monkeypatch.setattr(knowledge, "home_work", crash)
    assert passed.materialize() == "crashed"
    assert "ValueError" in passed.log
    assert "person 71u" not in passed.log
    assert passed.materialize("published_release") == "blocked"
    assert passed.published == []


def test_an_attacker_past_its_work_limit(scene, monkeypatch):
    monkeypatch.setattr(shards, "WORK_LIMIT", 1)
    monkeypatch.setattr(shards, "WORK_LIMIT_PER_ITEM", 0)
    assert scene.extract(CROWDED).materialize(checks=False) == "blocked"
    assert "did not finish" in scene.verdict["reasons"][0]
    assert scene.published == []


def test_an_empty_extract(scene):
    assert scene.extract(CROWDED.clear()).materialize() == "unusable"
    assert scene.materialize("published_release") == "blocked"
    assert scene.published == []


def test_a_policy_tightened_after_the_verdict(passed):
    passed.policy("[gate]\nmax_risk = 0.01")
    assert passed.materialize("published_release") == "blocked"
    assert passed.materialize("risk_verdict", "published_release", checks=False) == "blocked"
    assert passed.published == []


def test_a_candidate_edited_after_the_verdict(passed):
    path = passed.folder / "candidate.parquet"
    pl.concat([pl.read_parquet(path), pl.read_parquet(path).head(1).with_columns(lat=1.0)]).write_parquet(path)
    assert passed.materialize("published_release") == "blocked"
    assert passed.materialize(*ATTACKS, "risk_verdict", "published_release") == "blocked"
    assert passed.published == []


def test_edited_evidence_and_verdict(scene):
    scene.extract(RISKY).materialize()
    for path in scene.folder.glob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text())).replace('"passed": false', '"passed": true'))
    assert scene.materialize("risk_verdict", "published_release", checks=False) == "blocked"
    assert scene.published == []


def test_records_copied_from_another_extract(passed):
    source = passed.folder
    passed.extract(RISKY, "other.csv").materialize(*PREPARE)
    for path in source.glob("*risk*.json"):
        shutil.copy(path, passed.folder)
    assert passed.materialize("published_release") == "blocked"
    assert passed.published == []


def test_an_extract_changed_after_it_was_registered(scene, tmp_path):
    scene.extract(RISKY)
    CROWDED.write_csv(tmp_path / "week.csv")
    assert scene.materialize() == "unusable"
    assert scene.published == []


def test_one_person_under_many_pseudonyms_is_no_crowd(scene):
    from datetime import timedelta

    scene.policy("[release]\npseudonyms = 'per_day'").extract(visits((1, "A" * 30), gap=timedelta(days=1)))
    assert scene.materialize() == "blocked"
    assert scene.verdict["candidate"]["pseudonyms"] == 30
    assert scene.verdict["attackers"]["location_risk"]["smallest_crowd"] == 1


def test_a_release_is_never_changed_or_published_twice(scene):
    def state():
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in scene.home.published.glob("*/*")}

    scene.extract(CROWDED).materialize()
    before = state()
    assert scene.extract(CROWDED, "renamed.csv").materialize() == "published"
    assert scene.policy("[release]\nh3_resolution = 9").materialize(checks=False) == "blocked"
    assert "already published" in scene.verdict["reasons"][0]
    assert scene.result.success  # A failure would turn the release red.
    assert scene.result.is_node_skipped("published_release")
    assert state() == before


def test_a_crash_before_the_last_move_publishes_nothing_and_a_rerun_finishes(passed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", lambda *_: 1 / 0)
        assert passed.materialize("published_release") == "crashed"
    assert passed.published == []
    assert "interrupted" in command("history", "--home", passed.home.root).stdout
    purge(passed.home, Ledger(passed.home))
    assert passed.audit().passed
    assert verify_release(passed.home.published / passed.key, Ledger(passed.home)) == []


def test_a_deleted_release_comes_back_only_on_request_and_its_copies_still_verify(scene, tmp_path):
    folder = scene.home.published / scene.extract(CROWDED).audit().folder
    sent = folder.rename(tmp_path / "sent")
    with pytest.raises(GateError, match="moved or deleted"):
        scene.policy("[gate]\nmax_risk = 0.1").audit()
    assert scene.published == []
    assert "published, then removed" in command("history", "--home", scene.home.root).stdout
    assert command("run", tmp_path / "week.csv", "--restore", "--home", scene.home.root).returncode == 0
    assert (folder / "datapackage.json").read_bytes() != (sent / "datapackage.json").read_bytes()
    assert [verify_release(each, Ledger(scene.home)) for each in (folder, sent)] == [[], []]


def test_publishing_to_another_file_system_is_whole_and_flushed(scene, monkeypatch):
    rename, fsync, flushed = Path.rename, os.fsync, []

    def rename_within(path, target):
        if scene.home.private in path.parents:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        flushed.clear()
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_within)
    monkeypatch.setattr(os, "fsync", lambda file: (flushed.append(os.fstat(file).st_ino), fsync(file)))
    assert scene.extract(CROWDED).audit().passed
    assert scene.published == [scene.key]
    assert verify_release(scene.home.published / scene.key, Ledger(scene.home)) == []
    assert scene.home.published.stat().st_ino in flushed
    assert not scene.home.staging(scene.key, scene.key).exists()


def test_verify_notices_any_change(passed, tmp_path):
    passed.materialize("published_release")
    copy, ledger = shutil.copytree(passed.home.published / passed.key, tmp_path / "copy"), Ledger(passed.home)
    assert verify_release(copy, ledger) == []
    assert verify_release(copy, Ledger(Scene(tmp_path / "other").home)) == [
        "The ledger of this home has no such release."
    ]
    (copy / "data.csv").write_text("uid")
    (copy / "METHODS.md").rename(copy / "notes.md")
    (copy / "datapackage.json").write_text((copy / "datapackage.json").read_text() + " ")
    assert verify_release(copy, ledger) == [
        "METHODS.md is missing.",
        "data.csv has changed since it was published.",
        "notes.md is not part of the release.",
        "datapackage.json is not the one that the ledger recorded.",
    ]


def test_own_places_are_published_and_are_part_of_the_policy(scene):
    stops = scene.home.root / "stops.csv"
    stops.write_text("stop_id;Latitude;Longitude\n007;48,5;2,5\n7;48,6;2,6\n")
    table = CROWDED.select(
        "uid", "datetime", stop=pl.when(pl.col("lat") < 48.15).then(pl.lit("007")).otherwise(pl.lit("7"))
    )
    scene.policy("[input]\nlocation_id_col = 'stop'\n[release]\nlocations = 'stops.csv'").extract(table)
    scene.materialize(*AUDIT)
    stops.write_text("stop_id;Latitude;Longitude\n007;48,5;2,5\n7;48,7;2,7\n")
    assert scene.materialize("published_release") == "blocked"
    assert scene.materialize() == "published"
    assert sorted(set(scene.release.select("place", "lat").rows())) == [("007", 48.5), ("7", 48.7)]
