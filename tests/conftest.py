import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=3_000)
settings.load_profile("quick")


@pytest.fixture
def scene(tmp_path):
    from tests.scenes import Scene

    return Scene(tmp_path)


@pytest.fixture(autouse=True)
def _no_outside_home(monkeypatch):
    for name in ("RELEASE_AUDIT_HOME", "DAGSTER_HOME"):
        monkeypatch.delenv(name, raising=False)
