"""What the terminal shows. Users' text is never read as markup."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from release_audit.aggregates.settings import Private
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
    """The decision comes first, and then what it rests on."""
    from release_audit.core.wording import guarantee
    from release_audit.report import plain

    say(verdict.extract, "bold")
    say(verdict.headline, "bold green" if verdict.passed else "bold red")
    if verdict.passed and "epsilon" in verdict.release:
        from release_audit.forms import form_named

        release = form_named(verdict.release["form"]).settings(**verdict.release)
        say(guarantee(*cast("Private", release).guarantee, verdict.unit))
    if verdict.caveat and not verdict.passed:
        say(verdict.caveat)
    whole, *steps = plain.reading(verdict)
    say(f"\nExtract:   {whole.amount}")
    for step in steps:
        say(f"           {step.label}: {step.amount}")
    say(f"Candidate: {plain.size_of(verdict)}")
    if plain.left_nothing(verdict):
        say("           The attackers saw the table before suppression.")
    if verdict.unused:
        say(f"Not used by the form {verdict.release['form']}: {', '.join(verdict.unused)}")
    table = new_table("Someone who", "Result", "Found")
    for name, result in verdict.attackers.items():
        outcome = Text(result.outcome, "green" if result.passed else "red")
        style = "bold" if name == verdict.deciding_attacker else None
        table.add_row(plain.someone_who(name), outcome, result.against_limit, style=style)
    if verdict.attackers:
        show_table(table)
    if (decider := verdict.deciding_attacker) and not verdict.passed:
        say(f"Decided by someone who {plain.someone_who(decider)} ({decider}).")
