"""Gathers each attacker's evidence, and judges a candidate by it."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version

from release_audit.attacks.engine.cluster import cluster_pool
from release_audit.attacks.engine.shards import Runner, threads
from release_audit.errors import UnfinishedError
from release_audit.gate.attackers import ATTACKERS
from release_audit.gate.attackers.trial import Attacker, Earlier, Trial
from release_audit.gate.history import Releases, before, last_release, objections
from release_audit.gate.ledger import Ledger
from release_audit.gate.results import Result, too_little_kept
from release_audit.gate.verdict import Verdict
from release_audit.home import write_whole
from release_audit.workspace import CANDIDATE, Workspace


def run_attacker(
    work: Workspace, ledger: Ledger, attacker: Attacker, progress: Callable[[float], None]
) -> Result | str:
    """Attack the candidate, and store the result with the digests of what it is about."""
    work.forget(attacker.name)  # A crash must not leave an earlier pass standing.
    candidate, candidate_sha256 = work.candidate()
    about, address = _about(work, candidate_sha256), work.policy.compute.dask_scheduler
    earlier: list[str] | None = None

    def load_earlier() -> Earlier | None:
        nonlocal earlier
        releases = ledger.releases()
        earlier = _earlier(work, releases)
        return last_release(
            work.home, releases, work.extract, lambda: work.load("validated_trajectories", "ids")["uid"]
        )

    result: Result | str
    try:
        with ExitStack() as stack:
            runner = Runner(stack.enter_context(cluster_pool(address)) if address else threads, progress)
            result = attacker.attack(Trial(candidate, work.policy, runner, work.generalised, load_earlier))
    except UnfinishedError as error:
        result = Result(passed=False, finding=f"{attacker.name} did not finish. {error}")
    found = result if isinstance(result, str) else result.model_dump()
    work.write_record(attacker.name, {"about": about, "earlier": earlier, "result": found})
    return result


def _about(work: Workspace, candidate_sha256: str) -> dict[str, str]:
    program = version("release-audit")
    return {"candidate_sha256": candidate_sha256, "policy_sha256": work.policy.sha256, "program": program}


def _earlier(work: Workspace, releases: Releases) -> list[str]:
    return [release.extract for release in before(releases, work.extract)]


def judge(work: Workspace, ledger: Ledger) -> Verdict:
    """The verdict that the evidence supports now. Anything missing, stale or altered blocks."""
    facts = work.facts(CANDIDATE)
    work.content(CANDIDATE, "candidate")
    about = _about(work, facts["sha256"]["candidate"])
    releases = ledger.releases()
    results, not_applicable, earlier = {}, {}, _earlier(work, releases)
    for name in (attacker.name for attacker in ATTACKERS):
        evidence = work.read_record(name)
        if not evidence or evidence["about"] != about:
            results[name] = Result(passed=False, finding=f"{name} has no result for this candidate under this policy.")
        elif evidence["earlier"] not in (None, earlier):
            results[name] = Result(passed=False, finding=f"Something was published since {name} ran. Run it again.")
        elif isinstance(evidence["result"], str):
            not_applicable[name] = evidence["result"]
        else:
            results[name] = Result(**evidence["result"])
    worst_first = sorted(results, key=lambda name: results[name].severity, reverse=True)
    reasons = [results[name].finding for name in worst_first if not results[name].passed]
    deciding: str | None = worst_first[0]
    if shortfall := too_little_kept(facts["candidate"], work.policy.gate):
        reasons, deciding = [shortfall, *reasons], None
    objected, overlaps = objections(work.policy, releases, work.extract, work.period(), about["candidate_sha256"])
    if objected:  # No other form would help, so this comes first.
        reasons, deciding = [*objected, *reasons], None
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
        not_applicable=not_applicable,
        overlaps=overlaps,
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
