"""The publisher. It trusts no earlier step: Dagster lets anyone run it alone, or skip the check."""

import json
import os
import shutil
from pathlib import Path

import polars as pl

from release_audit.errors import GateError, HomeError
from release_audit.gate.history import keep_release
from release_audit.gate.judge import judge
from release_audit.gate.ledger import Ledger, Published
from release_audit.gate.manifest import MANIFEST, build_manifest, methods_note
from release_audit.gate.verdict import Verdict
from release_audit.home import flush
from release_audit.precision import TIME_FORMAT
from release_audit.workspace import CANDIDATE, Workspace, sha256_of


def publish(work: Workspace, ledger: Ledger) -> Path:
    """Publish the candidate, whole or not at all. If it is already published, change nothing."""
    verdict = _passing_verdict(work, ledger)
    target, staging = work.home.published / verdict.folder, work.folder / "staging"
    if target.exists():
        if verdict.folder not in ledger.releases():
            raise GateError(f"{target} exists, but the ledger has no such release. Move that folder away.")
        return target
    if not os.access(work.home.published, os.W_OK):
        raise HomeError(f"{work.home.published} is read-only, so nothing can be published.")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        _write_release(staging, work, verdict)
        keep_release(work, verdict.folder)
        with ledger.lock:
            if sha256_of(staging / "data.parquet") != _passing_verdict(work, ledger).candidate_sha256:
                raise GateError("The candidate changed while it was being published.")
            # The record comes first: after a crash in between, a rerun can publish these same bytes and no others.
            digests = verdict.candidate_sha256, verdict.policy_sha256, sha256_of(staging / MANIFEST)
            names = verdict.folder, work.extract, json.dumps(verdict.release)
            reason = work.policy.gate.allow_overlap if verdict.overlaps else None
            ledger.record_release(Published(*names, *digests, *work.period(), reason))
            staging.rename(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return target


def _passing_verdict(work: Workspace, ledger: Ledger) -> Verdict:
    """The evidence must pass when judged again, and a passing verdict on the same must be on record."""
    verdict, recorded = judge(work, ledger), work.read_record("risk_verdict")
    if not verdict.passed:
        raise GateError(verdict.reasons[0])
    same = ("passed", "candidate_sha256", "policy_sha256")
    if recorded is None or any(recorded[field] != getattr(verdict, field) for field in same):
        raise GateError("There is no passing verdict for this candidate and policy. Materialize risk_verdict.")
    return verdict


def _write_release(folder: Path, work: Workspace, verdict: Verdict) -> None:
    content = work.content(CANDIDATE, "candidate")
    (folder / "data.parquet").write_bytes(content)
    pl.scan_parquet(content).sink_csv(folder / "data.csv", datetime_format=TIME_FORMAT)
    work.form.write_more(folder, pl.scan_parquet(content))
    (folder / "METHODS.md").write_text(methods_note(work.form, work.policy, verdict), "utf-8")
    (folder / MANIFEST).write_text(
        json.dumps(build_manifest(folder, work.form, work.policy, verdict), indent=2), "utf-8"
    )
    for path in folder.iterdir():
        flush(path)
