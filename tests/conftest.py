import os

import pytest
from dagster._core.storage.defs_state.base import set_defs_state_storage
from hypothesis import HealthCheck, settings

# The workers that start after this fill the cores already, and idle threads of linear algebra spin.
os.environ |= dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=3_000)
settings.load_profile("quick")


@pytest.fixture
def scene(tmp_path):
    from tests.scenes import Scene

    scene = Scene(tmp_path)
    with scene.instance:
        yield scene


@pytest.fixture(autouse=True)
def _no_earlier_instance():
    """Dagster keeps a weak reference to the last instance opened, and fails on it once that is gone."""
    with set_defs_state_storage(None):
        yield


@pytest.fixture(autouse=True)
def _no_outside_home(monkeypatch):
    for name in ("RELEASE_AUDIT_HOME", "DAGSTER_HOME"):
        monkeypatch.delenv(name, raising=False)
