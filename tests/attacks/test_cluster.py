"""Shards on a loopback cluster of real worker processes."""

import os
import signal

import numpy as np
import pytest
from distributed import Client, LocalCluster

from release_audit.attacks.models import MODELS
from release_audit.engine import cluster, shards
from release_audit.engine.cluster import cluster_pool
from release_audit.engine.shards import Runner
from release_audit.settings import Gate
from tests.attacks.test_knowledge import indexed, town
from tests.scenes import CROWDED


@pytest.fixture
def local():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as started:
        yield started


def test_results_are_identical_though_a_worker_is_killed(local, monkeypatch):
    monkeypatch.setattr(shards, "_SMALLEST_SHARD", 1_000)
    histories, gate = town(4, 1_500, [1, 2], places=20, longest=15), Gate(tolerance=0.1)
    with Client(local) as client:
        doomed = [*client.run(os.getpid).values()][:1]

    def kill_midway(share):
        if doomed and 0.2 < share < 1:
            os.kill(doomed.pop(), signal.SIGKILL)

    with cluster_pool(local.scheduler_address) as pool:
        for model in MODELS:
            remote = model.person_crowds(indexed(histories), gate, Runner(pool, kill_midway))
            assert np.array_equal(remote, model.person_crowds(indexed(histories), gate, Runner()))
    assert not doomed


def test_a_search_whose_only_copy_is_lost_is_sent_again(local, monkeypatch):
    monkeypatch.setattr(shards, "_SMALLEST_SHARD", 1_000)
    visits, model, killed = indexed(town(4, 1_500, [1, 2], places=20, longest=15)), MODELS[0], []
    scatter = Client.scatter

    def scatter_one_copy(client, data, **_options):
        """As it stands once Dask has dropped the spare copies."""
        (future,) = scatter(client, data, hash=False)
        if not killed:
            (holder,) = client.who_has([future])[future.key]
            killed.append(client.run(os.getpid)[holder])
            os.kill(killed[0], signal.SIGKILL)
        return [future]

    monkeypatch.setattr(Client, "scatter", scatter_one_copy)
    with cluster_pool(local.scheduler_address) as pool:
        remote = model.person_crowds(visits, Gate(), Runner(pool))
    assert killed and np.array_equal(remote, model.person_crowds(visits, Gate(), Runner()))


def test_the_policy_names_the_cluster_and_one_without_workers_is_unavailable(local, scene, monkeypatch):
    scene.policy(f"[compute]\ndask_scheduler = '{local.scheduler_address}'").extract(CROWDED)
    assert scene.materialize() == "published"
    assert any(prefix.startswith("run_shard") for prefix in local.scheduler.task_prefixes)
    local.scale(0)
    local.sync(local._correct_state)
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 1)
    assert scene.materialize("home_work_risk") == "unavailable"
    assert "no workers left" in scene.log
    assert scene.materialize("risk_verdict") == "blocked"
