"""Gathers each attacker's evidence, and judges a candidate by it."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version

from release_audit.attackers.registry import ATTACKERS
from release_audit.attackers.results import Result
from release_audit.attackers.trial import Attacker, Trial
from release_audit.core.errors import ClusterError, UnfinishedError
from release_audit.core.periods import common
from release_audit.engine.cluster import cluster_pool
from release_audit.engine.shards import Runner, threads
from release_audit.gate.history import before, covered, overlap_objections, overlapping, republishing
from release_audit.gate.integrity import check_home
from release_audit.policy.promises import check_given
from release_audit.store.files import write_whole
from release_audit.store.ledger import Ledger, Published
from release_audit.store.verdict import Verdict
from release_audit.workspace import CANDIDATE, Workspace


def run_attacker(
    work: Workspace, ledger: Ledger, attacker: Attacker, progress: Callable[[float], None]
) -> Result | str:
    """Attack the candidate, and store the result with the digests of what it is about."""
    work.forget(attacker.name)  # A crash must not leave an earlier pass standing.
    about, address = _about(work), work.policy.compute.dask_scheduler
    earlier: list[str] | None = None

    def history() -> list[Published]:
        nonlocal earlier
        releases = before(ledger.releases(), work.facts(CANDIDATE)["folder"])
        earlier = [release.folder for release in releases]
        return releases

    result: Result | str | None = attacker.excuse(work.form)
    try:
        with ExitStack() as stack:
            if result is None:
                runner = Runner(stack.enter_context(cluster_pool(address)) if address else threads, progress)
                result = attacker.attack(Trial(work, runner, history))
    except ClusterError:
        raise
    except UnfinishedError as error:
        result = Result(passed=False, finding=f"{attacker.name} did not finish. {error}")
    found = result if isinstance(result, str) else result.model_dump()
    work.write_record(attacker.name, {"about": about, "earlier": earlier, "result": found})
    return result


def _about(work: Workspace) -> dict[str, str]:
    candidate_sha256, program = work.facts(CANDIDATE)["sha256"]["candidate"], version("release-audit")
    return {"candidate_sha256": candidate_sha256, "policy_sha256": work.policy_sha256, "program": program}


def _evidence(work: Workspace, name: str, about: dict[str, str], earlier: list[str]) -> Result | str:
    evidence = work.read_record(name)
    if not evidence or evidence["about"] != about:
        return Result(passed=False, finding=f"{name} has no result for this candidate under this policy.")
    if evidence["earlier"] not in (None, earlier):
        return Result(passed=False, finding=f"Something was published since {name} ran. Run it again.")
    return evidence["result"] if isinstance(evidence["result"], str) else Result(**evidence["result"])


def judge(work: Workspace, ledger: Ledger) -> Verdict:
    """The verdict that the evidence supports now. Anything missing, stale or altered blocks."""
    releases = check_home(work.home, ledger)
    check_given(work.whole_policy)  # Such a key is no part of the digest, so adding it voids no earlier step.
    work.content(CANDIDATE, "candidate")
    facts, about = work.facts(CANDIDATE), _about(work)
    earlier = [release.folder for release in before(releases, facts["folder"])]
    found = {each.name: each.excuse(work.form) or _evidence(work, each.name, about, earlier) for each in ATTACKERS}
    results = {name: result for name, result in found.items() if isinstance(result, Result)}
    worst_first = sorted(results, key=lambda name: results[name].severity, reverse=True)
    failed = [results[name].finding for name in worst_first if not results[name].passed]

    # No other form would get past these, so they come first.
    overlaps = overlapping(work, releases, facts["folder"], *covered(work))
    unexcused = overlap_objections(work, releases, facts["folder"], overlaps)
    on_record = releases[facts["folder"]].overlap_reason if facts["folder"] in releases else None
    obstacles = republishing(releases, facts["folder"], about["candidate_sha256"]) + unexcused
    if all(result.limit is None and result.passed for result in results.values()):
        obstacles.append("No attacker applies to this form, so its risk is unmeasured.")
    refusals = [facts["refusal"]] if facts["refusal"] else work.form.objections(work, ledger)
    reasons = list(dict.fromkeys([*obstacles, *refusals, *failed]))
    measured = all(result.value is not None for result in results.values())
    return Verdict(
        extract=work.extract,
        folder=facts["folder"],
        passed=not reasons,
        reasons=reasons,
        deciding_attacker=None if obstacles or refusals else worst_first[0],
        another_form_may_pass=bool(reasons) and measured and not obstacles and (facts["too_little"] or not refusals),
        decided_at=datetime.now(UTC).replace(microsecond=0),
        candidate_sha256=about["candidate_sha256"],
        policy_sha256=about["policy_sha256"],
        input=facts["input"],
        candidate=facts["candidate"],
        attackers=results,
        not_applicable={name: reason for name, reason in found.items() if isinstance(reason, str)},
        overlaps=overlaps,
        overlap_reason=(on_record or work.policy.gate.allow_overlap) if overlaps and not unexcused else None,
        release=work.policy.recorded.model_dump(mode="json", include=work.form.all_keys, exclude_none=True),
        gate=work.policy.gate.model_dump(mode="json", exclude_none=True),
        unused=work.unused_keys,
    )


def decide(work: Workspace, ledger: Ledger) -> Verdict:
    """Judge, and put the verdict on record."""
    verdict = judge(work, ledger)
    ledger.record_verdict(verdict)
    # A version 1 ledger may hold too wide a period, and within a long bucket only the extract shows the true one.
    release = ledger.releases().get(verdict.folder)
    if release and release.candidate_sha256 == verdict.candidate_sha256:
        ledger.amend_release(release._replace(spans=common(release.covered, covered(work))))
    write_whole(work.folder / "verdict.json", verdict.model_dump_json(indent=2).encode())
    work.write_record("risk_verdict", verdict.model_dump(mode="json"))
    return verdict
