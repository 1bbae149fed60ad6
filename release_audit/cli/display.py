"""What the terminal shows. Users' text is never read as markup."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from release_audit.gate.ledger import Published
    from release_audit.gate.verdict import Verdict

CRASHED, UNUSABLE, BLOCKED = 1, 2, 3


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def say(message: str, style: str | None = None) -> None:
    _console().print(message, style=style, soft_wrap=True)


def complain(message: str) -> None:
    _console(stderr=True).print(message, style="red", soft_wrap=True)


class _Forward(logging.Handler):
    def __init__(self, show: Callable[[str, float], None]) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage(), getattr(record, "share", 0))


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """Show the current step on standard error: as a spinner on a terminal, else as a line for each step."""
    console = _console(stderr=True)
    shown: set[str] = set()

    def show(step: str, share: float) -> None:
        if console.is_interactive:
            status.update(Text(f"{step} {share:.0%}" if share else step))
        elif step not in shown:
            console.print(f"... {step}")
        shown.add(step)

    steps, handler = logging.getLogger("release_audit.steps"), _Forward(show)
    steps.setLevel(logging.INFO)
    steps.propagate = False
    steps.addHandler(handler)
    try:
        with console.status("starting") as status:
            yield show
    finally:
        steps.removeHandler(handler)


def new_table(*columns: str) -> Table:
    """A plain table. A column whose name starts with ">" is aligned right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in columns:
        table.add_column(column.lstrip(">"), justify="right" if column.startswith(">") else "left", overflow="fold")
    return table


def show_table(table: Table) -> None:
    _console().print(table)


def show_verdict(verdict: "Verdict") -> None:
    read, kept = verdict.input, verdict.candidate
    dropped = {"quarantined": "quarantined", "duplicates": "duplicates", "outside_domain": "outside the domain"}
    notes = "".join(f", {read[name]:,} {label}" for name, label in dropped.items() if read[name])
    say(verdict.extract, "bold")
    say(f"Extract:   {read['rows']:,} rows, {read['people']:,} people{notes}")
    say(f"Candidate: {kept['rows']:,} rows, {kept['people']:,} people")
    table = new_table("Attacker", "Result", "Risk and limit", ">Smallest crowd", ">Unique")
    for name, result in verdict.attackers.items():
        crowd, unique = result.figures.get("smallest_crowd"), result.figures.get("share_unique")
        table.add_row(
            name,
            Text(result.outcome, "green" if result.passed else "red"),
            result.against_limit,
            "" if crowd is None else f"{crowd:,}",
            "" if unique is None else f"{unique:.1%}",
            style="bold" if name == verdict.deciding_attacker else None,
        )
    for name in verdict.not_applicable:
        table.add_row(name, "n/a", style="dim")
    show_table(table)
    say(verdict.headline, "bold green" if verdict.passed else "bold red")
    if verdict.deciding_attacker and not verdict.passed:
        say(f"Decided by {verdict.deciding_attacker}: {verdict.attackers[verdict.deciding_attacker].against_limit}.")


def show_history(verdicts: "list[Verdict]", releases: "Mapping[str, Published]") -> None:
    if not verdicts:
        say("There are no verdicts yet.")
        return
    table = new_table("When (UTC)", "Extract", "Outcome", ">People", "Worst attacker")
    for verdict in verdicts:
        release, name = releases.get(verdict.extract), verdict.deciding_attacker
        published = release is not None and release.candidate_sha256 == verdict.candidate_sha256
        table.add_row(
            f"{verdict.decided_at:%Y-%m-%d %H:%M}",
            verdict.extract,
            Text("published" if published else "passed", "green") if verdict.passed else Text("blocked", "red"),
            f"{verdict.candidate['people']:,}",
            f"{name}: {verdict.attackers[name].against_limit}" if name else verdict.reasons[0],
        )
    show_table(table)
