"""A person approves or rejects a held candidate: those very bytes, under that policy."""

from dataclasses import replace
from pathlib import Path

from release_audit.core.errors import GateError, InputError
from release_audit.gate.advice import SHOWN, command
from release_audit.gate.approval import decision_on, latest_hold, undecided
from release_audit.gate.audit import Progress, Reporter, attack, prepare
from release_audit.gate.case import Case, Correction
from release_audit.gate.judge import decide, is_attacked, judge
from release_audit.gate.publish import publish
from release_audit.gate.steps import is_built
from release_audit.gate.withdraw import retired
from release_audit.store.acts import Act, ActKind, Signed
from release_audit.store.home import Home
from release_audit.store.integrity import check_home
from release_audit.store.ledger import Ledger


def hold_of(ledger: Ledger, extract: str, candidate: str | None = None) -> Act:
    """The hold that a person means. If they may have read the report on another candidate, they must say which."""
    acts = ledger.acts()
    if (hold := latest_hold(acts, extract)) is None:
        raise InputError(f"{extract} is not held. Only a pass under [publish] approval = true waits for a decision.")
    now = f"{(hold.candidate_sha256 or '')[:SHOWN]}, held at {hold.at:%Y-%m-%d %H:%M} UTC"
    if candidate is not None:
        start = candidate.lower().removeprefix("sha256:")
        if len(start) < SHOWN or not (hold.candidate_sha256 or "").startswith(start):
            raise InputError(f"That is not the candidate of {extract} that is held, which is {now}. Read its report.")
    elif len({each.candidate_sha256 for each in undecided(acts, extract)}) > 1:
        raise InputError(
            f"{extract} has been held with several candidates. The latest is {now}. Read its report, and name it "
            "with --candidate."
        )
    return hold


def approve(case: Case, hold: Act, signed: Signed, report: Reporter, progress: Progress) -> Path:
    """Record the approval, and publish. The caller holds the home's run lock."""
    releases, acts = check_home(case.home, case.ledger), case.ledger.acts()
    if fate := retired(releases, acts).get(folder := hold.folder or ""):
        raise GateError(f"{folder} was {fate}, and stays out of published/.")
    target, earlier = case.home.published / folder, decision_on(acts, hold)
    if folder in releases and target.exists():
        return target
    if earlier and earlier.kind == "rejection" and not signed.reason:
        raise InputError(f"This candidate was rejected {earlier.told}. To overrule that, give a reason.")
    if hold.replaces:
        asked = next(act for act in reversed(acts) if act.kind == "correction" and act.is_about(case.extract))
        case = replace(case, correction=Correction(hold.replaces, Signed(asked.by, asked.reason)))
    if case.dossier.policy_sha256 != hold.policy_sha256:
        again = command("run", case.home, case.extract, case.policy_file, correction=case.correction)
        raise GateError(f"The policy has changed since {case.extract} was held. Audit it again with {again}.")
    if not is_built(case):  # as after `purge` or `erase`
        prepare(case, progress)
    if not is_attacked(case):  # as when another release has gone out since
        attack(case, progress)
    verdict = judge(case, overruling=True)
    is_same = (verdict.candidate_sha256, verdict.folder) == (hold.candidate_sha256, folder)
    if verdict.passed and is_same and not (earlier and earlier.kind == "approval"):
        case.ledger.enact(_decision("approval", hold, signed))
    progress("audit_report", 0)
    page = report(case)
    decide(case)
    if verdict.passed and not is_same:
        raise GateError(f"The candidate is no longer the one that was held. Read the report on the new one: {page}")
    return publish(case)


def reject(home: Home, ledger: Ledger, hold: Act, signed: Signed) -> Act:
    """Returns the rejection, which is the first if it has been asked for before."""
    with ledger.lock:
        if hold.folder in check_home(home, ledger):
            withdrawal = command("withdraw", home, hold.folder, None, "--reason", "TEXT")
            raise InputError(f"{hold.folder} is already published. To take it back, run {withdrawal}.")
        if (earlier := decision_on(ledger.acts(), hold)) and earlier.kind == "rejection":
            return earlier
        ledger.enact(rejection := _decision("rejection", hold, signed))
    return rejection


def _decision(kind: ActKind, hold: Act, signed: Signed) -> Act:
    about = hold.model_dump(include={"extract", "folder", "candidate_sha256", "policy_sha256", "replaces"})
    return Act(kind=kind, **signed._asdict(), **about)
