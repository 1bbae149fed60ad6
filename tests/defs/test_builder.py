"""Audits in someone else's code location."""

import re
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import polars as pl
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from release_audit.core.errors import InputError
from release_audit.defs import build_audit, resources
from release_audit.defs.resources import AuditResource
from release_audit.gate.purge import purge
from release_audit.store.extracts import admit, read_parts, register_frame
from release_audit.store.home import Home
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, RISKY, visits

MANUAL = Path(__file__).parents[2] / "docs/dagster.md"


class Frames(dg.InMemoryIOManager):
    """Like a warehouse's, it takes frames and nothing else."""

    def handle_output(self, context, obj):
        assert context.asset_key.path[0] == "taps"
        self.frame = obj

    def load_input(self, context):
        return self.frame


def host(folder, frames, names=("metro",)):
    """Audits of an unpartitioned source that gives these frames in turn, and the folders that are delivered."""
    delivered = []

    @dg.asset
    def taps():
        return frames.pop(0)

    @dg.asset(ins={name: dg.AssetIn([name, "published_release"]) for name in names})
    def delivery(**releases) -> None:
        delivered.extend(releases.values())

    ours = dg.Definitions([taps, delivery], jobs=[dg.define_asset_job("all")], resources={"io_manager": Frames()})
    return dg.Definitions.merge(ours, *(build_audit(name, folder / name, taps) for name in names)), delivered


def run(scene, definitions, *keys):
    selection = [dg.AssetKey.from_user_string(key) for key in keys] or None
    job = definitions.resolve_job_def("all")
    scene.result = job.execute_in_process(instance=scene.instance, asset_selection=selection, raise_on_error=False)
    return scene.instance.get_run_by_id(scene.result.run_id).tags


def stale(scene, definitions):
    graph = definitions.resolve_asset_graph()
    resolver = CachingStaleStatusResolver(scene.instance, graph, LoadingContextForTest(scene.instance))
    return {key.path[-1] for key in graph.get_all_asset_keys() if resolver.get_status(key).name == "STALE"}


def test_every_name_carries_the_audits_and_nothing_is_set_for_the_host(tmp_path):
    metro, ferry = (build_audit(name, tmp_path / name) for name in ("metro", "ferry"))
    dg.Definitions.validate_loadable(dg.Definitions.merge(metro, ferry))
    names = [each.name for each in (*metro.jobs, *metro.sensors, *metro.schedules)] + list(metro.resources)
    names += [key.to_user_string() for key in metro.resolve_all_asset_keys()]
    assert [name for name in names if not name.startswith("metro")] == []
    assert (metro.executor, metro.loggers or None, list(tmp_path.iterdir())) == (None, None, [])
    with pytest.raises(InputError, match="letters, digits"):
        build_audit("the metro", tmp_path)


def test_two_audits_in_one_run_have_an_outcome_each(scene, tmp_path):
    Home(tmp_path / "ferry").create().policy.write_text("[gate]\nmax_risk = 1")
    definitions, delivered = host(
        tmp_path, [RISKY.with_columns(uid="zq81" + pl.col("uid")).to_pandas()], ("metro", "ferry")
    )
    tags = run(scene, definitions)
    assert (tags["metro/outcome"], tags["ferry/outcome"], delivered) == ("blocked", "published", [])
    assert "zq81" not in scene.log + "".join(path.read_text() for path in tmp_path.glob("*/private/values/*"))


def test_a_changed_policy_or_frame_is_stale_and_a_blocked_frame_is_not_delivered(scene, tmp_path):
    definitions, delivered = host(tmp_path, [CROWDED.to_arrow(), RISKY])
    assert run(scene, definitions)["metro/outcome"] == "published"
    assert delivered == list((tmp_path / "metro/published").iterdir())
    run(scene, definitions, "metro/policy")
    assert stale(scene, definitions) == set()
    run(scene, definitions, "taps")
    assert stale(scene, definitions) == {"raw_trajectories"}
    (tmp_path / "metro/policy.toml").write_text("[gate]\nmax_risk = 0.1")
    run(scene, definitions, "metro/policy")
    assert stale(scene, definitions) == {"raw_trajectories", "release_candidate", "risk_verdict"}

    everything = [key.to_user_string() for key in definitions.resolve_all_asset_keys() if key.path != ["taps"]]
    assert run(scene, definitions, *everything)["metro/outcome"] == "blocked"
    assert not scene.result.success
    assert run(scene, definitions, "metro/published_release", "delivery")["metro/outcome"] == "blocked"
    assert len(delivered) == 1


def test_a_source_that_is_no_frame(scene, tmp_path):
    assert run(scene, host(tmp_path, [CROWDED.lazy()])[0])["metro/outcome"] == "unusable"
    assert "must be an eager" in scene.log


def test_the_same_frame_gets_the_same_key_and_is_purged(scene):
    home, rows = scene.home, visits((40_000, "ABCDEFGH"))
    in_pieces = pl.concat([rows[:7], rows[7:300_000], rows[300_000:]], rechunk=False)
    alike = [rows, in_pieces, rows.to_arrow(), rows.to_pandas(), rows.cast({"uid": pl.Categorical})]
    with home.run_lock():
        (key,) = {register_frame(home, "metro-2026.03.02", frame) for frame in alike}
        assert key.startswith("metro-2026-03-02-")
        assert register_frame(home, "metro", rows[1:])[-12:] != key[-12:]
        renamed = register_frame(home, "other", rows)
    assert pl.read_parquet(*read_parts(home, renamed)).equals(rows)
    assert admit(home, Path(key), None)[0] == renamed
    purge(home, Ledger(home))
    assert list(home.private.rglob("*.parquet")) == []
    with pytest.raises(InputError, match="no file"):
        admit(home, Path(renamed), None)


def test_a_run_keeps_its_turn_between_the_processes_of_its_steps(scene, monkeypatch):
    first, second = (scene.instance.add_run(dg.DagsterRun("job")) for _ in range(2))
    waits = []

    def step_of(run):
        context = SimpleNamespace(instance=scene.instance, run=run)
        return AuditResource(home=str(scene.home.root)).yield_for_execution(context)

    clock = SimpleNamespace(time=time.time, sleep=lambda _: waits.append(scene.instance.report_run_failed(first)))
    monkeypatch.setattr(resources, "time", clock)
    with step_of(first), step_of(first):
        pass
    assert waits == []
    with step_of(second) as resource:
        resource.end_turn()
    assert len(waits) == 1
    assert resources.between_steps(scene.home, scene.instance) is None


@cache
def example():
    """What the manual's example defines, without running it."""
    code, names = re.search("```python\n(.*?)\nwith tempfile", MANUAL.read_text(), re.DOTALL)[1], {}
    exec(code, names)
    return names


def daily_job(folder):
    return example()["code_location"](Path(folder)).resolve_job_def("daily")


@pytest.mark.slow
def test_the_manuals_example_under_the_multiprocess_executor(tmp_path):
    example()["fill_warehouse"](tmp_path)
    job = dg.build_reconstructable_job(__name__, "daily_job", (str(tmp_path),))
    config = {
        "execution": {"config": {"multiprocess": {"start_method": {"forkserver": {"preload_modules": [__name__]}}}}}
    }
    with dg.instance_for_test() as instance:
        with dg.execute_job(job, instance, config, {"dagster/partition": "2026-03-02"}) as result:
            started = [event for event in result.all_events if event.event_type_value == "STEP_WORKER_STARTED"]
        assert (result.success, len(started)) == (True, 11)
        assert instance.get_run_by_id(result.run_id).tags["metro/outcome"] == "published"
        stored = [
            path.relative_to(instance.storage_directory()) for path in Path(instance.storage_directory()).glob("*")
        ]
        assert {str(path) for path in stored} <= {"taps", result.run_id}
    (delivered,) = (tmp_path / "outbox").iterdir()
    assert pl.read_parquet(delivered / "data.parquet").height == 80
