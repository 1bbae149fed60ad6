"""The ledger, as the terminal shows it."""

from collections.abc import Iterable, Mapping

from rich.text import Text

from release_audit.cli.display import new_table, say, show_table
from release_audit.store.home import Home
from release_audit.store.ledger import Charge, Published
from release_audit.store.verdict import Verdict


def show_history(home: "Home", verdicts: "list[Verdict]", releases: "Mapping[str, Published]") -> None:
    if not verdicts:
        say("There are no verdicts yet.")
        return
    table = new_table("When (UTC)", "Extract", "Outcome", ">People", "Worst attacker")
    for verdict in verdicts:
        release, name = releases.get(verdict.folder), verdict.deciding_attacker
        published = release is not None and release.candidate_sha256 == verdict.candidate_sha256
        table.add_row(
            f"{verdict.decided_at:%Y-%m-%d %H:%M}",
            verdict.extract,
            Text(_state(home, verdict) if published else "passed", "green")
            if verdict.passed
            else Text("blocked", "red"),
            f"{verdict.candidate['people']:,}" + " trips" * (verdict.unit == "trip"),
            f"{name}: {verdict.attackers[name].against_limit}" if name else verdict.reasons[0],
        )
    show_table(table)


def _state(home: "Home", verdict: "Verdict") -> str:
    """Of a release that is on record."""
    if (home.published / verdict.folder).exists():
        return "published"
    return "interrupted" if home.staging(verdict.extract, verdict.folder).exists() else "published, then removed"


def show_charges(charges: "Iterable[Charge]") -> None:
    table = new_table("Charged for", ">Epsilon", ">Delta", "Budget raised because")
    for charge in charges:
        table.add_row(charge.folder, f"{charge.epsilon:g}", f"{charge.delta:g}", charge.reason or "")
    show_table(table)
