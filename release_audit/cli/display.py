"""What the terminal shows. Users' text is never read as markup."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from release_audit.store.home import Home
    from release_audit.store.ledger import Charge, Published
    from release_audit.store.verdict import Verdict

CRASHED, UNUSABLE, BLOCKED = 1, 2, 3


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def say(message: str, style: str | None = None) -> None:
    _console().print(message, style=style, soft_wrap=True)


def complain(message: str, style: str = "red") -> None:
    _console(stderr=True).print(message, style=style, soft_wrap=True)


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
    dropped = {
        "quarantined": "quarantined",
        "duplicates": "duplicates",
        "unpaired": "taps without a pair",
        "too_long": "trips longer than max_gap",
        "outside_domain": "outside the domain",
        "left_out": "left out",
    }
    notes = "".join(f", {read[name]:,} {label}" for name, label in dropped.items() if read.get(name))
    trips = f", {read['trips']:,} trips" if "trips" in read and verdict.unit == "person" else ""
    shown = (
        f", {kept['trips_shown']:,} of {kept['trips']:,} trips" if "trips" in kept and verdict.unit == "person" else ""
    )
    say(verdict.extract, "bold")
    say(f"Extract:   {read['rows']:,} rows, {read['people']:,} {verdict.units}{trips}{notes}")
    say(f"Candidate: {kept['rows']:,} rows, {kept['people']:,} {verdict.units}{shown}")
    if verdict.unused:
        say(f"Not used by the form {verdict.release['form']}: {', '.join(verdict.unused)}")
    crowds = any("smallest_crowd" in result.figures for result in verdict.attackers.values())
    table = new_table("Attacker", "Result", "Risk and limit", *[">Smallest crowd", ">Unique"] * crowds)
    for name, result in verdict.attackers.items():
        crowd, unique = result.figures.get("smallest_crowd"), result.figures.get("share_unique")
        table.add_row(
            name,
            Text(result.outcome, "green" if result.passed else "red"),
            result.against_limit,
            *([] if crowd is None else [f"{crowd:,}", f"{unique:.1%}"]),
            style="bold" if name == verdict.deciding_attacker else None,
        )
    show_table(table)
    if verdict.not_applicable:
        _console().print(f"Did not apply: {', '.join(verdict.not_applicable)}\n", style="dim")
    say(verdict.headline, "bold green" if verdict.passed else "bold red")
    if verdict.caveat and not verdict.passed:
        say(verdict.caveat)
    if verdict.deciding_attacker and not verdict.passed:
        say(f"Decided by {verdict.deciding_attacker}: {verdict.attackers[verdict.deciding_attacker].against_limit}.")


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
