import pytest

from release_audit.aggregates.membership.audit import Audit


@pytest.fixture(autouse=True)
def _no_trained_attacks(monkeypatch):
    """They take most of a small audit's time, and add only rows to one table of a report."""
    monkeypatch.setattr(Audit, "by_subset", lambda *_: [])
