"""What to do after a verdict, as whole commands."""

import shlex
from pathlib import Path

from release_audit.attackers.difference import UNMEASURED
from release_audit.gate.case import Correction
from release_audit.gate.overlap import DIFFERENCE, OVERLAPS
from release_audit.gate.withdraw import retired
from release_audit.store.acts import Signed
from release_audit.store.dossier import Dossier
from release_audit.store.home import Home
from release_audit.store.ledger import Ledger, Releases
from release_audit.store.verdict import Verdict

SHOWN = 12  # characters of a candidate's digest that name it


def next_step(home: Home, verdict: Verdict, policy_file: Path | None = None, ledger: Ledger | None = None) -> str:
    """Commands are in backticks, and work from any folder."""
    ledger, correction = ledger or Ledger(home), correction_in(verdict)
    releases, again = ledger.releases(), command("run", home, verdict.extract, policy_file, correction=correction)
    if verdict.passed and verdict.dry_run:
        return f"To audit it in earnest, run {again}."
    if verdict.held:
        approve, reject = decision_commands(home, verdict.extract, verdict.candidate_sha256)
        return f"To publish it, run {approve}. To refuse it, run {reject}."
    if verdict.passed:
        return f"The release goes to `published/{verdict.folder}`, and may be shared."
    if verdict.folder in retired(releases, ledger.acts()):
        return "It cannot be published again. Only a corrected extract can follow it, with `--replaces`."
    if verdict.folder in releases:
        return f"The release `published/{verdict.folder}` was made earlier. It stays as it is, and no other can follow."
    if verdict.rejected:
        approve, _ = decision_commands(home, verdict.extract, verdict.candidate_sha256, "--reason", "TEXT")
        return f"Correct the extract or change the policy, and audit that. To overrule the rejection, run {approve}."
    again = command("run", home, verdict.extract, policy_file, *["--dry-run"] * verdict.dry_run, correction=correction)
    if advice := _after_overlap(home, verdict, releases, policy_file, again):
        return advice
    if not verdict.another_form_may_pass:
        return f"Deal with the reason above, then audit again with {again}."
    if Dossier(home, verdict.extract, verdict.policy_sha256).had_no_suggestions():
        return (
            "`suggest` found no form of this extract that passes under this policy, so another audit would end the "
            "same way. Export more people, as from a longer period or a wider area, and audit that file. Or give "
            "the policy a [budget] epsilon with room for a private form, or a [gate] that your use justifies."
        )
    return (
        f"Run {command('suggest', home, verdict.extract, policy_file)} to see forms that would pass, and what each "
        f"costs. Put one in the policy, then audit again with {again}."
    )


def _after_overlap(home: Home, verdict: Verdict, releases: Releases, policy_file: Path | None, again: str) -> str:
    """The difference is attacked even where the overlap blocks, so only a way that is open is offered."""
    failed = next((each for name, each in verdict.attackers.items() if name == DIFFERENCE and not each.passed), None)
    is_closed = failed and (failed.value is not None or UNMEASURED in failed.finding)  # rather than not yet run
    if not verdict.overlaps or not (is_closed or verdict.reasons[0].startswith(OVERLAPS)):
        return ""
    end = max(releases[folder].end_utc for folder in verdict.overlaps)
    narrow = f"leave out what is published, which ends at {end:%Y-%m-%d %H:%M} UTC: set [release] start and days"
    if is_closed:
        return (
            "The difference from what is published is not shown to be safe, so it cannot pass as a correction or "
            f"with allow_overlap. Use a private form, such as density, or {narrow}. Then run {again}."
        )
    standing = set(verdict.overlaps) - {each.supersedes for each in releases.values()}
    if len(standing) == 1 and not verdict.supersedes and len(verdict.reasons) == 1:
        correction = Correction(old := standing.pop(), Signed("", "TEXT"))
        more = ["--dry-run"] * verdict.dry_run
        correct = command("run", home, verdict.extract, policy_file, *more, correction=correction)
        return f"If it corrects {old}, run {correct}. If not, first {narrow}."
    return f"First {narrow}. Then run {again}."


def correction_in(verdict: Verdict) -> Correction | None:
    return Correction(verdict.supersedes, Signed("", verdict.correction_reason)) if verdict.supersedes else None


def decision_commands(home: Home, extract: str, candidate_sha256: str, *more: str) -> tuple[str, str]:
    """To approve and to reject. They name the candidate, so that they cannot apply to a later one."""
    which = ("--candidate", candidate_sha256[:SHOWN], "--by", "NAME")
    return (
        command("approve", home, extract, None, *which, *more),
        command("reject", home, extract, None, *which, "--reason", "TEXT"),
    )


def command(
    name: str,
    home: Home,
    extract: str | None = None,
    policy_file: Path | None = None,
    *more: str,
    correction: Correction | None = None,
) -> str:
    words = ["release-audit", name, *filter(None, [extract]), "--home", str(home.root)]
    words += ["--policy", str(policy_file.absolute())] if policy_file else []
    if correction:  # A backtick in the reason would end the command.
        reason = (correction.signed.reason or "TEXT").replace("`", "'")
        words += ["--replaces", correction.replaces, "--reason", reason]
    return f"`{shlex.join([*words, *more])}`"
