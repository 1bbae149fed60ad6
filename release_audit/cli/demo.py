"""The demo: a release is blocked, a suggestion is made, and that form is published."""

from pathlib import Path

from release_audit.city import city
from release_audit.cli import display
from release_audit.cli.audit import audit_and_show
from release_audit.cli.suggest import suggest_and_show
from release_audit.gate.advice import command
from release_audit.store.home import Home

PEOPLE = 5_000


def run_demo(home: Home) -> int:
    """Returns the exit status. The home's own policy is neither used nor changed."""
    folder = home.create().root / "demo"
    folder.mkdir(exist_ok=True)
    extract, strict, suggested = folder / "city.csv", folder / "default.toml", folder / "suggested.toml"
    city(PEOPLE).write_csv(extract)
    strict.write_text("# Every key is at its default.\n")

    _heading(f"1. A week of {PEOPLE:,} made-up commuters, under the default policy", home, "run", extract, strict)
    if (status := audit_and_show(home, extract, strict)) != display.BLOCKED:
        return status or display.CRASHED

    _heading("2. What would pass?", home, "suggest", extract, strict)
    suggested.write_text(suggest_and_show(home, extract, strict).suggestions[0].policy_lines + "\n")

    _heading("3. The same extract in the first of those forms", home, "run", extract, suggested)
    status = audit_and_show(home, extract, suggested)
    display.say(f"\nSee both runs in Dagster: release-audit ui --home {home.root}")
    return status


def _heading(title: str, home: Home, name: str, extract: Path, policy_file: Path) -> None:
    display.say(f"\n{title}", "bold underline")
    display.say(f"$ {command(name, home, str(extract), policy_file).strip('`')}\n", "dim")
