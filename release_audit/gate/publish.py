"""The publisher. It trusts no earlier step: Dagster lets anyone run it alone, or skip the check."""

import errno
import json
import os
import shutil
from pathlib import Path

import polars as pl

from release_audit.attackers.candidate import Candidate
from release_audit.core.clock import with_iso_times
from release_audit.core.errors import GateError, HeldError, HomeError
from release_audit.gate.case import Case
from release_audit.gate.judge import VERDICT, decide, judge
from release_audit.gate.manifest import about_release, build_manifest, methods_note
from release_audit.gate.private import ABOUT_BANDS, BANDS
from release_audit.gate.steps import candidate_of
from release_audit.gate.withdraw import take_out
from release_audit.store.dossier import CANDIDATE
from release_audit.store.files import flush, sha256_of, write_whole
from release_audit.store.home import MANIFEST
from release_audit.store.ledger import Published
from release_audit.store.memory import RELEASED, keep
from release_audit.store.verdict import Verdict


def publish(case: Case, restore: bool = False) -> Path:
    """Publish the candidate, whole or not at all. A release that has been taken away comes back only to `restore`."""
    verdict = _passing_verdict(case)
    target, staging = case.home.published / verdict.folder, case.home.staging(case.extract, verdict.folder)
    recorded = case.ledger.releases().get(verdict.folder)
    if target.exists():
        if not recorded:
            raise GateError(f"{target} exists, but the ledger has no such release. Move that folder away.")
        _retire_corrected(case, verdict)
        shutil.rmtree(staging, ignore_errors=True)
        return target
    if recorded and not staging.exists() and not restore:
        raise GateError(
            f"{target} was published, and has since been moved or deleted. To write it again, use "
            "`release-audit run --restore`."
        )
    if not os.access(case.home.published, os.W_OK):
        raise HomeError(f"{case.home.published} is read-only, so nothing can be published.")
    staging.mkdir(exist_ok=True)
    for leftover in staging.iterdir():
        leftover.unlink()
    _write_release(staging, case, candidate := candidate_of(case), verdict)
    memory_sha256 = None if recorded else _remember(case, candidate, verdict.folder)
    flush(case.dossier.folder)
    with case.ledger.lock:
        verdict = _passing_verdict(case)
        if sha256_of(staging / "data.parquet") != verdict.candidate_sha256:
            raise GateError("The candidate changed while it was being published.")
        release = recorded or Published(
            **verdict.model_dump(
                include={"folder", "extract", "candidate_sha256", "policy_sha256", "overlap_reason", "unit"}
            ),
            supersedes=verdict.supersedes,
            settings=verdict.release,
            max_risk=case.policy.gate.max_risk,
            manifest_sha256="",
            start_utc=candidate.spans[0][0],
            end_utc=candidate.spans[-1][1],
            spans=list(candidate.spans),
            memory_sha256=memory_sha256,
        )
        # The record comes first: after a crash in between, a rerun can publish this same table and no other.
        release = release.model_copy(update={"manifest_sha256": sha256_of(staging / MANIFEST)})
        case.ledger.record("amendment" if recorded else "release", release.folder, release)
        _retire_corrected(case, verdict)  # First, so that published/ never counts the period twice.
        _move(staging, target)
    return target


def _retire_corrected(case: Case, verdict: Verdict) -> None:
    if verdict.supersedes:
        take_out(case.home, case.ledger.releases()[verdict.supersedes])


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


def _passing_verdict(case: Case) -> Verdict:
    """The evidence must pass when judged again, and a passing verdict on the same must be on record."""
    if case.dossier.trial:
        raise GateError("A dry run publishes nothing.")
    verdict, recorded = judge(case), case.dossier.read(VERDICT)
    if not verdict.passed:
        raise GateError(verdict.reasons[0])
    same = ("passed", "candidate_sha256", "policy_sha256", "supersedes")
    if recorded is None or any(recorded.get(field) != getattr(verdict, field) for field in same):
        raise GateError("There is no passing verdict for this candidate and policy. Materialize risk_verdict.")
    if verdict.held:
        if not recorded.get("held"):  # Approval has been asked for since, so there is no hold to approve yet.
            decide(case)
        raise HeldError(verdict.headline)
    return verdict


def _remember(case: Case, candidate: Candidate, folder: str) -> str | None:
    """Keep the report, and what later audits need. Returns the digest of that."""
    private = case.dossier.folder
    if report := (case.dossier.read(VERDICT) or {}).get("report"):
        write_whole(private / f"report-on-{folder}.html", (private / report).read_bytes())
    if (table := candidate.memory()) is None:
        return None
    keys = candidate.extract.person_keys()
    keyed = pl.col("person").map_batches(keys.gather, keys.dtype, is_elementwise=True)
    return keep(private / RELEASED, table.lazy().with_columns(keyed))


def _write_release(folder: Path, case: Case, candidate: Candidate, verdict: Verdict) -> None:
    content = case.dossier.content(CANDIDATE, "candidate")
    (folder / "data.parquet").write_bytes(content)
    with_iso_times(pl.scan_parquet(content)).sink_csv(folder / "data.csv")
    files = case.form.write_more(folder, pl.scan_parquet(content), case.policy, candidate.source.geography)
    if BANDS in candidate.private:
        candidate.private[BANDS].write_csv(folder / "bands.csv")
        files["bands.csv"] = ABOUT_BANDS
    about = about_release(pl.scan_parquet(content), case, candidate, verdict)
    (folder / "METHODS.md").write_text(methods_note(about, files), "utf-8")
    manifest = build_manifest(folder, case, about)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), "utf-8")
    for path in (*folder.iterdir(), folder):
        flush(path)
