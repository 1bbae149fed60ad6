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
from release_audit.forms.form import PrivateForm
from release_audit.gate.approval import decision_on, is_required, latest_hold
from release_audit.gate.case import Case
from release_audit.gate.correction import correction_objections, superseded_by
from release_audit.gate.overlap import DIFFERENCE, before, overlap_objections, overlapping, republishing
from release_audit.gate.steps import ERASED_SINCE, candidate_of, erasures_in, history_before
from release_audit.gate.withdraw import retired
from release_audit.policy.promises import check_given, unused
from release_audit.store.acts import Act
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


def is_attacked(case: Case) -> bool:
    """Whether every attacker has a result for this candidate, and for the releases that there are now."""
    earlier = [each.folder for each in before(case.ledger.releases(), case.dossier.facts(CANDIDATE)["folder"])]
    records = (case.dossier.read(each.name) for each in ATTACKERS if not _excuse(case, each))
    return all(each and (each["about"], each["earlier"]) == (_about(case), earlier) for each in records)


def _unfit(case: Case, acts: list[Act]) -> list[str]:
    """Why the candidate may not be published, whatever its risk, given how it was made."""
    facts, erasures = case.dossier.facts(CANDIDATE), erasures_in(case, CANDIDATE)
    if facts.get("trial") and not case.dossier.trial:
        return ["This is the trial noise of a dry run, which is never published."]
    if erasures.known != sum(act.kind == "erasure" for act in acts):
        return [ERASED_SINCE]
    if facts["charge"] and facts["charge"] not in case.ledger.charges():
        return ["The ledger has no charge for this release."]
    if facts["charge"] and erasures.latest and erasures.latest > case.ledger.erasures_before(facts["charge"]):
        return [
            "Its figures were drawn before someone in them was erased. Export the extract again without them, and "
            "audit that file, which is charged anew."
        ]
    return []


def judge(case: Case, overruling: bool = False) -> Verdict:
    """The verdict that the evidence supports now. Anything missing, stale or altered blocks.

    So does a rejection, unless a person is `overruling` it.
    """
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
    folder, spans, acts = facts["folder"], from_text(facts["spans"]), case.ledger.acts()
    overlaps, corrected = overlapping(policy, releases, folder, spans), superseded_by(case, releases, folder)
    uncorrected = [other for other in overlaps if other not in corrected]
    unexcused = overlap_objections(policy, releases, folder, uncorrected, not failed and not facts["refusal"])
    on_record = releases[folder].overlap_reason if folder in releases else None
    fate = retired(releases, acts).get(folder)
    obstacles = [f"This release was {fate}, and stays out of published/."] if fate else []
    obstacles += republishing(releases, folder, about["candidate_sha256"])
    obstacles += correction_objections(case, releases, folder, spans) + unexcused
    refusals = [facts["refusal"]] if facts["refusal"] else []
    if not refusals and all(result.limit is None and result.passed for result in results.values()):
        obstacles.append("No attacker applies to this form, so its risk is unmeasured.")
    if not refusals and overlaps != uncorrected and DIFFERENCE not in results:
        obstacles.append(f"The difference from {corrected[0]} is unmeasured, so this cannot correct it.")
    obstacles += _unfit(case, acts)

    supersedes = corrected[0] if corrected else None
    digests: dict[str, Any] = {name: about[name] for name in ("candidate_sha256", "policy_sha256")}
    decision = decision_on(acts, Act(kind="hold", extract=case.extract, folder=folder, replaces=supersedes, **digests))
    approved = decision.told if decision and decision.kind == "approval" else None
    rejected = decision.told if decision and decision.kind == "rejection" and not overruling else None
    obstacles += [f"This candidate was rejected {rejected}."] if rejected else []
    waits = not (approved or case.dossier.trial or folder in releases) and is_required(case, acts)
    tried = case.dossier.trial or any(act.kind == "dry_run" and act.is_about(case.extract) for act in acts)
    asked = [act.reason for act in acts if act.kind == "correction" and act.folder == folder and supersedes]
    reasons = list(dict.fromkeys([*obstacles, *refusals, *failed]))
    measured = all(result.value is not None for result in results.values())
    return Verdict(
        extract=case.extract,
        folder=folder,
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
        overlap_reason=(on_record or policy.gate.allow_overlap) if uncorrected and not unexcused else None,
        supersedes=supersedes,
        correction_reason=case.correction.signed.reason if case.correction else asked[-1] if asked else None,
        dry_run=case.dossier.trial,
        held=waits and not reasons,
        approved=approved,
        rejected=rejected,
        tried_on_raw_data=tried and isinstance(case.form, PrivateForm),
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
    """Judge, and put the verdict on record with the report on it. That of a dry run is only written to its folder."""
    verdict, report = judge(case), case.dossier.read(REPORT)
    if report and report["on"] == evidence_in(verdict):
        verdict = verdict.model_copy(update={"report": report["file"]})
    if not verdict.dry_run:
        _record(case, verdict)
    write_whole(case.dossier.folder / "verdict.json", verdict.model_dump_json(indent=2).encode())
    case.dossier.write(VERDICT, verdict.model_dump(mode="json"))
    return verdict


def _record(case: Case, verdict: Verdict) -> None:
    ledger, acts = case.ledger, case.ledger.acts()
    about = verdict.model_dump(include={"extract", "folder", "candidate_sha256", "policy_sha256"})
    about["replaces"] = verdict.supersedes
    if case.correction:
        asked = Act(kind="correction", **case.correction.signed._asdict(), **about)
        if not any(asked.repeats(act) for act in acts):
            ledger.enact(asked)
    if verdict.held:
        file = str(case.policy_file.absolute()) if case.policy_file else None
        hold = Act(kind="hold", policy_file=file, given_sha256=case.written.sha256, **about)
        if not hold.repeats(latest_hold(acts, case.extract)):
            ledger.enact(hold)
    ledger.record("verdict", case.extract, verdict)
    # A version 1 ledger may hold too wide a period, and within a long bucket only the extract shows the true one.
    release = ledger.releases().get(verdict.folder)
    same = release and release.candidate_sha256 == verdict.candidate_sha256
    if release and same and (narrowed := release.within(from_text(case.dossier.facts(CANDIDATE)["spans"]))) != release:
        ledger.record("amendment", release.folder, narrowed)
