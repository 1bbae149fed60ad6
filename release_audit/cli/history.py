"""The ledger, as the terminal shows it and as JSON."""

import json
from collections.abc import Iterable

from rich.text import Text

from release_audit.cli.display import new_table, say, show_table
from release_audit.gate.budget import account
from release_audit.gate.withdraw import retired
from release_audit.store.acts import Act
from release_audit.store.home import Home
from release_audit.store.ledger import Charge, Ledger, Releases
from release_audit.store.verdict import Verdict

_COLOURS = {"blocked": "red", "rejected": "red", "published": "green", "passed": "green"}


def show_history(home: Home, ledger: Ledger, as_json: bool) -> None:
    with ledger.lock:
        verdicts, releases, acts = ledger.verdicts(), ledger.releases(), ledger.acts()
        charges = ledger.charges().values()
        budget = account(ledger).outlook if charges else "No privacy budget has been spent."
    states = _states(home, releases, acts)
    outcomes = [_outcome(verdict, releases, states) for verdict in verdicts]
    if as_json:
        history = {
            "verdicts": [
                {"outcome": outcome, **verdict.model_dump(mode="json")}
                for outcome, verdict in zip(outcomes, verdicts, strict=True)
            ],
            "releases": [{"state": states[name], **each.model_dump(mode="json")} for name, each in releases.items()],
            "acts": [act.model_dump(mode="json") for act in acts],
            "charges": [charge.model_dump(mode="json") for charge in charges],
            "budget": budget,
        }
        print(json.dumps(history, indent=2))
        return
    _show_verdicts(verdicts, outcomes)
    if acts:
        _show_acts(acts)
    if charges:
        _show_charges(charges)
    say(budget)


def _states(home: Home, releases: Releases, acts: list[Act]) -> dict[str, str]:
    states, gone = {}, retired(releases, acts)
    for folder, release in releases.items():
        if folder in gone:
            states[folder] = gone[folder].split()[0]
        elif (home.published / folder).exists():
            states[folder] = "published"
        else:
            is_staged = home.staging(release.extract, folder).exists()
            states[folder] = "interrupted" if is_staged else "published, then removed"
    return states


def _outcome(verdict: Verdict, releases: Releases, states: dict[str, str]) -> str:
    if not verdict.passed or verdict.held:
        return "held" if verdict.held else "rejected" if verdict.rejected else "blocked"
    release = releases.get(verdict.folder)
    return states[verdict.folder] if release and release.candidate_sha256 == verdict.candidate_sha256 else "passed"


def _show_verdicts(verdicts: list[Verdict], outcomes: list[str]) -> None:
    if not verdicts:
        say("There are no verdicts yet.")
        return
    table = new_table("When (UTC)", "Extract", "Outcome", ">People", "Worst attacker")
    for verdict, outcome in zip(verdicts, outcomes, strict=True):
        name = verdict.deciding_attacker
        table.add_row(
            f"{verdict.decided_at:%Y-%m-%d %H:%M}",
            verdict.extract,
            Text(outcome, _COLOURS.get(outcome, "yellow")),
            f"{verdict.candidate['people']:,}" + " trips" * (verdict.unit == "trip"),
            f"{name}: {verdict.attackers[name].against_limit}" if name else verdict.reasons[0],
        )
    show_table(table)


def _show_acts(acts: list[Act]) -> None:
    table = new_table("When (UTC)", "Act", "Of", "By", "Why")
    for act in acts:
        subject = act.folder or act.extract or f"{act.ids:,} {'id' if act.ids == 1 else 'ids'}"
        table.add_row(
            f"{act.at:%Y-%m-%d %H:%M}",
            act.kind.replace("_", " "),
            subject + f", for {act.replaces}" * bool(act.replaces),
            act.by,
            act.reason or "",
        )
    show_table(table)


def _show_charges(charges: Iterable[Charge]) -> None:
    table = new_table("Charged for", ">Epsilon", ">Delta", "Budget raised because")
    for charge in charges:
        table.add_row(charge.folder, f"{charge.epsilon:g}", f"{charge.delta:g}", charge.reason or "")
    show_table(table)
