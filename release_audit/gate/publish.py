"""The publisher. It trusts no earlier step: Dagster lets anyone run it alone, or skip the check."""

import errno
import json
import os
import shutil
from pathlib import Path

import polars as pl

from release_audit.core.clock import with_iso_times
from release_audit.core.errors import GateError, HomeError
from release_audit.gate.history import covered, keep_release
from release_audit.gate.judge import judge
from release_audit.gate.manifest import MANIFEST, build_manifest, methods_note
from release_audit.store.files import flush, sha256_of
from release_audit.store.ledger import Ledger, Published
from release_audit.store.verdict import Verdict
from release_audit.workspace import CANDIDATE, Workspace


def publish(work: Workspace, ledger: Ledger, restore: bool = False) -> Path:
    """Publish the candidate, whole or not at all. A release that has been taken away comes back only to `restore`."""
    verdict = _passing_verdict(work, ledger)
    target, staging = work.home.published / verdict.folder, work.home.staging(work.extract, verdict.folder)
    recorded = verdict.folder in ledger.releases()
    if target.exists():
        if not recorded:
            raise GateError(f"{target} exists, but the ledger has no such release. Move that folder away.")
        shutil.rmtree(staging, ignore_errors=True)
        return target
    if recorded and not staging.exists() and not restore:
        raise GateError(
            f"{target} was published, and has since been moved or deleted. To write it again, use "
            "`release-audit run --restore`."
        )
    if not os.access(work.home.published, os.W_OK):
        raise HomeError(f"{work.home.published} is read-only, so nothing can be published.")
    staging.mkdir(exist_ok=True)
    for leftover in staging.iterdir():
        leftover.unlink()
    _write_release(staging, work, verdict)
    memory_sha256 = None if recorded else keep_release(work, verdict.folder)
    flush(work.folder)
    with ledger.lock:
        verdict = _passing_verdict(work, ledger)
        if sha256_of(staging / "data.parquet") != verdict.candidate_sha256:
            raise GateError("The candidate changed while it was being published.")
        # The record comes first: after a crash in between, a rerun can publish this same table and no other.
        digests = verdict.candidate_sha256, verdict.policy_sha256, sha256_of(staging / MANIFEST)
        names = verdict.folder, work.extract, json.dumps(verdict.release)
        ledger.record_release(
            Published(*names, *digests, *work.period(), verdict.overlap_reason, covered(work), memory_sha256)
        )
        _move(staging, target)
    return target


def _move(staging: Path, target: Path) -> None:
    """In one step, also to another file system, where the folder is first copied under a hidden name."""
    try:
        staging.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        partial = target.with_name(f".{target.name}.partial")
        try:
            partial.mkdir(exist_ok=True)
            for path in staging.iterdir():
                flush(Path(shutil.copyfile(path, partial / path.name)))
            flush(partial)
            partial.rename(target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    flush(target.parent)
    shutil.rmtree(staging, ignore_errors=True)
    flush(staging.parent)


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
    with_iso_times(pl.scan_parquet(content)).sink_csv(folder / "data.csv")
    work.form.write_more(folder, pl.scan_parquet(content))
    (folder / "METHODS.md").write_text(methods_note(work.form, work.policy, verdict), "utf-8")
    (folder / MANIFEST).write_text(
        json.dumps(build_manifest(folder, work.form, work.policy, verdict), indent=2), "utf-8"
    )
    for path in (*folder.iterdir(), folder):
        flush(path)
