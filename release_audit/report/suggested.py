"""Keeps what `suggest` found, for the report."""

from pathlib import Path

from release_audit.core.errors import GateError, PolicyError
from release_audit.engine.shards import Runner
from release_audit.report.render import write_report
from release_audit.store.ledger import Ledger
from release_audit.suggest.findings import SUGGESTIONS, Suggestions
from release_audit.workspace import Workspace


def report_suggestions(work: Workspace, ledger: Ledger, found: Suggestions) -> Path | None:
    """Returns the report that shows them. The caller holds the home's run lock."""
    work.write_record(SUGGESTIONS, found.model_dump(mode="json"))
    try:
        return write_report(work, ledger, Runner())
    except (GateError, PolicyError):
        return None  # There is no audit under this policy yet; its report will have them.
