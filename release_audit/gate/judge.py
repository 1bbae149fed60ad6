"""Gathers each attacker's evidence, and judges a candidate by it."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version

from release_audit.attacks.engine.cluster import cluster_pool
from release_audit.attacks.engine.shards import Runner, threads
from release_audit.errors import UnfinishedError
from release_audit.gate.attackers import ATTACKERS, Attacker, Trial
from release_audit.gate.ledger import Ledger
from release_audit.gate.results import Result, too_little_kept
from release_audit.gate.verdict import Verdict
from release_audit.home import write_whole
from release_audit.workspace import CANDIDATE, Workspace


def run_attacker(work: Workspace, attacker: Attacker, progress: Callable[[float], None]) -> Result:
    """Attack the candidate, and store the result with the digests of what it is about."""
    work.forget(attacker.name)  # A crash must not leave an earlier pass standing.
    candidate, candidate_sha256 = work.candidate()
    address = work.policy.compute.dask_scheduler
    try:
        with ExitStack() as stack:
            pool = stack.enter_context(cluster_pool(address)) if address else threads
            result = attacker.attack(Trial(candidate, work.policy, Runner(pool, progress)))
    except UnfinishedError as error:
        result = Result(passed=False, finding=f"{attacker.name} did not finish. {error}")
    work.write_record(attacker.name, {"about": _about(work, candidate_sha256), "result": result.model_dump()})
    return result


def _about(work: Workspace, candidate_sha256: str) -> dict[str, str]:
    return {
        "candidate_sha256": candidate_sha256,
        "policy_sha256": work.policy.sha256,
        "program": version("release-audit"),
    }


def judge(work: Workspace, ledger: Ledger) -> Verdict:
    """The verdict that the evidence supports now. Anything missing, stale or altered blocks."""
    facts = work.facts(CANDIDATE)
    work.content(CANDIDATE, "candidate")
    about = _about(work, facts["sha256"]["candidate"])
    results = {}
    for attacker in ATTACKERS:
        evidence = work.read_record(attacker.name)
        if evidence and evidence["about"] == about:
            results[attacker.name] = Result(**evidence["result"])
        else:
            finding = f"{attacker.name} has no result for this candidate under this policy."
            results[attacker.name] = Result(passed=False, finding=finding)
    worst_first = sorted(results, key=lambda name: results[name].severity, reverse=True)
    reasons = [results[name].finding for name in worst_first if not results[name].passed]
    deciding: str | None = worst_first[0]
    if shortfall := too_little_kept(facts["candidate"], work.policy.gate):
        reasons, deciding = [shortfall, *reasons], None
    if objection := ledger.objection(work.extract, about["candidate_sha256"]):
        reasons, deciding = [*reasons, objection], deciding if reasons else None
    return Verdict(
        extract=work.extract,
        passed=not reasons,
        reasons=reasons,
        deciding_attacker=deciding,
        decided_at=datetime.now(UTC).replace(microsecond=0),
        candidate_sha256=about["candidate_sha256"],
        policy_sha256=about["policy_sha256"],
        input=facts["input"],
        candidate=facts["candidate"],
        attackers=results,
        release=work.policy.release.model_dump(mode="json", exclude_none=True),
        gate=work.policy.gate.model_dump(mode="json", exclude_none=True),
    )


def decide(work: Workspace, ledger: Ledger) -> Verdict:
    """Judge, and put the verdict on record."""
    verdict = judge(work, ledger)
    ledger.record_verdict(verdict)
    write_whole(work.folder / "verdict.json", verdict.model_dump_json(indent=2).encode())
    work.write_record("risk_verdict", verdict.model_dump(mode="json"))
    return verdict
