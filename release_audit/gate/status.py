"""What in a home needs a person, and the command for each."""

from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock

from release_audit.core.clock import zone_named
from release_audit.core.errors import AuditError, InputError
from release_audit.gate.advice import command, correction_in, decision_commands, next_step
from release_audit.gate.approval import decision_on, latest_hold, undecided
from release_audit.gate.overdue import overdue
from release_audit.gate.withdraw import remains_of, retired
from release_audit.policy.loading import load_policy
from release_audit.settings import Policy
from release_audit.store.acts import Act
from release_audit.store.dossier import TRIAL
from release_audit.store.extracts import find_extract, known_extracts, source_of
from release_audit.store.home import Home
from release_audit.store.inbox import complete_extracts
from release_audit.store.integrity import check_home
from release_audit.store.ledger import Ledger, Releases
from release_audit.store.notices import post
from release_audit.store.outcomes import Outcome, last_outcome
from release_audit.store.verdict import Verdict


class Item(NamedTuple):
    state: Literal["unfinished", "held", "blocked", "failed", "waiting", "overdue"]
    subject: str  # an extract's key, a release's folder, a period, or a part of the home
    why: str
    next_step: str  # with commands in backticks


def status(home: Home, ledger: Ledger) -> list[Item]:
    releases, acts, policy, items = check_home(home, ledger), ledger.acts(), None, list[Item]()
    try:
        digest = (policy := load_policy(home.policy)).sha256
    except AuditError as error:
        policy, digest = None, ""
        items.append(Item("failed", home.policy.name, str(error), "Repair it. Nothing is audited until then."))
    with FileLock(home.private / "inbox.lock"):
        inbox, notes = complete_extracts(home, (policy or Policy()).inbox.settle_seconds)
    items += _unfinished(home, releases, acts)
    verdicts, published = {each.extract: each for each in ledger.verdicts()}, {r.extract for r in releases.values()}
    for key in known_extracts(home):
        hold, verdict = latest_hold(acts, key), verdicts.get(key)
        if hold and hold.folder not in releases and _stands(hold, verdict, digest):
            items += _held(home, key, hold, decision_on(acts, hold))
        elif key not in published and (undecided(acts, key) or source_of(home, key).exists()):
            items += _audited(home, key, verdict, digest, key in inbox)
    items += [Item("waiting", "inbox", note, "Look again in a moment.") for note in notes]
    return items + (check_overdue(home, policy, releases) if policy else [])


def report_on(home: Home, ledger: Ledger, name: str) -> Path:
    """A dry run's report never stands in for that of a held candidate, which someone is about to approve."""
    release = ledger.releases().get(Path(name).name)
    folder = home.private / (key := release.extract if release else find_extract(home, name))
    if holds := undecided(ledger.acts(), key):
        for verdict in reversed(ledger.verdicts()):
            is_held = verdict.held and verdict.candidate_sha256 == holds[-1].candidate_sha256
            if is_held and verdict.report and (folder / verdict.report).exists():
                return folder / verdict.report
    if pages := [page for each in (folder, folder / TRIAL) if (page := each / "report.html").exists()]:
        return max(pages, key=lambda page: page.stat().st_mtime_ns)
    raise InputError(f"{key} has no report yet. To get one, run {command('run', home, key, None, '--dry-run')}.")


def check_overdue(home: Home, policy: Policy, releases: Releases, today: date | None = None) -> list[Item]:
    """Each period is also posted as a notice, once."""
    items, today = [], today or datetime.now(zone_named(policy.input.timezone)).date()
    for first, last in overdue(policy, releases, today):
        period, why = f"{first} to {last}", "No release covers this period."
        remedy = (
            f"Put its extract in {home.inbox}, or run {command('run', home, 'EXTRACT')}. If there will be none, add "
            f"each period's first day to [inbox] skipped, or move expect_from."
        )
        items.append(Item("overdue", period, why, remedy))
        post(home, "overdue", period, f"{why} See {command('status', home)}.", once=f"overdue {last}")
    return items


def _stands(hold: Act, verdict: Verdict | None, digest: str) -> bool:
    """Unless it has since been blocked under the same policy, or the home's policy has changed."""
    if verdict and verdict.policy_sha256 == hold.policy_sha256 and not verdict.passed and not verdict.rejected:
        return False
    return bool(hold.policy_file) or digest in ("", hold.given_sha256)


def _held(home: Home, key: str, hold: Act, decision: Act | None) -> Iterator[Item]:
    approve, reject = decision_commands(home, key, hold.candidate_sha256 or "")
    if decision is None:
        why = f"It passed on {hold.at:%Y-%m-%d}" + f" as a correction of {hold.replaces}" * bool(hold.replaces)
        advice = f"Read {command('report', home, key)}, then run {approve} or {reject}."
        yield Item("held", key, f"{why}, and waits for approval.", advice)
    elif decision.kind == "approval":
        yield Item("unfinished", key, f"It was approved {decision.told}, and is not published.", f"Run {approve}.")


def _audited(home: Home, key: str, verdict: Verdict | None, digest: str, in_inbox: bool) -> Iterator[Item]:
    ended = last_outcome(home, key)
    policy_file = Path(ended.policy_file) if ended and ended.policy_file else None
    run = command("run", home, key, policy_file, correction=correction_in(verdict) if verdict else None)
    if ended and not policy_file and ended.policy and not digest.startswith(ended.policy):
        yield Item("waiting", key, "The policy has changed since its last audit.", f"Run {run}.")
    elif ended and ended.outcome not in (Outcome.BLOCKED, Outcome.HELD, Outcome.PUBLISHED):
        yield Item("failed", key, ended.words, f"Deal with that, then run {run}.")
    elif verdict and not verdict.passed:
        if not verdict.rejected:
            yield Item("blocked", key, verdict.reasons[0], next_step(home, verdict, policy_file))
    elif ended and ended.outcome == Outcome.BLOCKED:
        yield Item("blocked", key, ended.words.removeprefix("Blocked: "), f"Run {run}.")
    elif in_inbox or verdict:
        why = "Its audit has not finished." if verdict else "It is in inbox/, and has no verdict yet."
        yield Item("waiting", key, why, f"Run {run}, or leave it to {command('ui', home)}.")


def _unfinished(home: Home, releases: Releases, acts: list[Act]) -> Iterator[Item]:
    """What a kill has left half done."""
    gone = retired(releases, acts)
    for folder, release in releases.items():
        withdrawal = command("withdraw", home, folder, None, "--reason", "TEXT")
        if folder in gone and remains_of(home, release):
            yield Item("unfinished", folder, f"It was {gone[folder]}, and its files remain.", f"Run {withdrawal}.")
        elif home.staging(release.extract, folder).exists() and not (home.published / folder).exists():
            ended = last_outcome(home, release.extract)
            again = command(
                "run", home, release.extract, Path(ended.policy_file) if ended and ended.policy_file else None
            )
            advice = f"Run {again}, or give it up with {withdrawal}."
            yield Item("unfinished", folder, "Its publication was interrupted.", advice)
    if home.erasing.exists():
        again = f"Run {command('erase', home)} again, with the same ids."
        yield Item("unfinished", "erasure", "An erasure was interrupted.", again)
