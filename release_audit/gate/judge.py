"""Gathers each attacker's evidence, and judges a candidate by it."""

from collections.abc import Callable
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any

from release_audit.attackers.attacker import Attacker
from release_audit.attackers.registry import ATTACKERS
from release_audit.attackers.results import Result
from release_audit.core.errors import ClusterError, UnfinishedError
from release_audit.core.periods import from_text
from release_audit.core.wording import unit_caveat
from release_audit.engine.cluster import cluster_pool
from release_audit.engine.shards import Runner, threads
from release_audit.gate.case import Case
from release_audit.gate.overlap import before, overlap_objections, overlapping, republishing
from release_audit.gate.steps import candidate_of, history_before
from release_audit.policy.promises import check_given, unused
from release_audit.store.dossier import CANDIDATE, PROGRAM
from release_audit.store.files import write_whole
from release_audit.store.integrity import check_home
from release_audit.store.verdict import Verdict

VERDICT, REPORT = "risk_verdict", "audit_report"  # records


def run_attacker(case: Case, attacker: Attacker, progress: Callable[[float], None]) -> Result | str:
    """Attack the candidate, and store the result with the digests of what it is about."""
    case.dossier.record_path(attacker.name).unlink(missing_ok=True)  # A crash must not leave an earlier pass standing.
    about, address, result = _about(case), case.policy.compute.dask_scheduler, _excuse(case, attacker)
    if result:
        return result
    history = history_before(case)
    try:
        with cluster_pool(address) if address else nullcontext(threads) as pool:
            found = attacker.run(candidate_of(case), history, Runner(pool, progress))
    except ClusterError:
        raise
    except UnfinishedError as error:
        found = Result(passed=False, finding=f"{attacker.name} did not finish. {error}")
    stored = found if isinstance(found, str) else found.model_dump(mode="json")
    case.dossier.write(attacker.name, {"about": about, "earlier": [each.folder for each in history], "result": stored})
    return found


def _excuse(case: Case, attacker: Attacker) -> str | None:
    facts = case.dossier.facts(CANDIDATE)
    undrawn = facts["refusal"] and not facts["too_little"]
    return attacker.excuse(case.form.shows) or ("Nothing was drawn." if undrawn else None)


def _about(case: Case) -> dict[str, str]:
    candidate_sha256, program = case.dossier.facts(CANDIDATE)["sha256"]["candidate"], PROGRAM
    return {"candidate_sha256": candidate_sha256, "policy_sha256": case.dossier.policy_sha256, "program": program}


def _evidence(case: Case, name: str, about: dict[str, str], earlier: list[str]) -> Result | str:
    evidence = case.dossier.read(name)
    if not evidence or evidence["about"] != about:
        return Result(passed=False, finding=f"{name} has no result for this candidate under this policy.")
    if evidence["earlier"] != earlier:
        return Result(passed=False, finding=f"Something was published since {name} ran. Run it again.")
    return evidence["result"] if isinstance(evidence["result"], str) else Result.read(evidence["result"])


def judge(case: Case) -> Verdict:
    """The verdict that the evidence supports now. Anything missing, stale or altered blocks."""
    releases, policy = check_home(case.home, case.ledger), case.policy
    check_given(case.given)  # Such a key is no part of the digest, so adding it voids no earlier step.
    case.dossier.content(CANDIDATE, "candidate")
    facts, about = case.dossier.facts(CANDIDATE), _about(case)
    earlier = [release.folder for release in before(releases, facts["folder"])]
    found = {each.name: _excuse(case, each) or _evidence(case, each.name, about, earlier) for each in ATTACKERS}
    results = {name: result for name, result in found.items() if isinstance(result, Result)}
    worst_first = sorted(results, key=lambda name: results[name].severity, reverse=True)
    failed = [results[name].finding for name in worst_first if not results[name].passed]

    # No other form would get past these, so they come first.
    overlaps = overlapping(policy, releases, facts["folder"], from_text(facts["spans"]))
    unexcused = overlap_objections(policy, releases, facts["folder"], overlaps)
    on_record = releases[facts["folder"]].overlap_reason if facts["folder"] in releases else None
    obstacles = republishing(releases, facts["folder"], about["candidate_sha256"]) + unexcused
    refusals = [facts["refusal"]] if facts["refusal"] else []
    if not refusals and all(result.limit is None and result.passed for result in results.values()):
        obstacles.append("No attacker applies to this form, so its risk is unmeasured.")
    if facts["charge"] and facts["charge"] not in case.ledger.charges():
        obstacles.append("The ledger has no charge for this release.")
    reasons = list(dict.fromkeys([*obstacles, *refusals, *failed]))
    measured = all(result.value is not None for result in results.values())
    return Verdict(
        extract=case.extract,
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
        overlap_reason=(on_record or policy.gate.allow_overlap) if overlaps and not unexcused else None,
        release=policy.recorded.model_dump(mode="json", exclude_none=True),
        gate=policy.gate.model_dump(mode="json", exclude_none=True),
        unused=unused(case.given),
        unit=policy.input.unit,
        caveat=unit_caveat(policy.gate.crowd, getattr(policy.release, "epsilon", None))
        if policy.input.unit == "trip"
        else None,
    )


def evidence_in(verdict: Verdict) -> dict[str, Any]:
    """All that a report says of a verdict, but for when it was reached."""
    return verdict.model_dump(mode="json", exclude={"decided_at", "report"})


def decide(case: Case) -> Verdict:
    """Judge, and put the verdict on record with the report on it."""
    verdict, ledger, report = judge(case), case.ledger, case.dossier.read(REPORT)
    if report and report["on"] == evidence_in(verdict):
        verdict = verdict.model_copy(update={"report": report["file"]})
    ledger.record("verdict", case.extract, verdict)
    # A version 1 ledger may hold too wide a period, and within a long bucket only the extract shows the true one.
    release = ledger.releases().get(verdict.folder)
    same = release and release.candidate_sha256 == verdict.candidate_sha256
    if release and same and (narrowed := release.within(from_text(case.dossier.facts(CANDIDATE)["spans"]))) != release:
        ledger.record("amendment", release.folder, narrowed)
    write_whole(case.dossier.folder / "verdict.json", verdict.model_dump_json(indent=2).encode())
    case.dossier.write(VERDICT, verdict.model_dump(mode="json"))
    return verdict
