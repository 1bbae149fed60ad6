"""The demo: a release is blocked, a suggestion is made, and that form is published."""

from pathlib import Path

from release_audit.city import city_trips
from release_audit.cli import display
from release_audit.cli.audit import audit_and_show
from release_audit.cli.suggest import apply_and_show, suggest_and_show
from release_audit.gate.advice import command
from release_audit.store.home import Home

RIDERS = 12_000


def run_demo(home: Home) -> int:
    """Returns the exit status. The home's own policy is neither used nor changed."""
    folder = home.create().root / "demo"
    folder.mkdir(exist_ok=True)
    extract, policy = folder / "trips.csv", folder / "policy.toml"
    city_trips(RIDERS).write_csv(extract)
    policy.write_text('[release]\nform = "trajectories"\n')

    _heading(f"1. A week of trips by {RIDERS:,} made-up riders, under pseudonyms", home, "run", extract, policy)
    if (status := audit_and_show(home, extract, policy)) != display.BLOCKED:
        return status or display.CRASHED

    _heading("2. What would pass?", home, "suggest", extract, policy)
    found = suggest_and_show(home, extract, policy)

    _heading("3. Take the most useful form", home, "suggest", extract, policy, "--apply", "1")
    apply_and_show(home, extract, policy, 1)

    _heading("4. Audit again", home, "run", extract, policy)
    if not (status := audit_and_show(home, extract, policy)):
        display.say(f"\nA planner starts with the map: {home.published / found.extract / 'map.svg'}")
    display.say(f"See both runs in Dagster: release-audit ui --home {home.root}")
    return status


def _heading(title: str, home: Home, name: str, extract: Path, policy_file: Path, *more: str) -> None:
    display.say(f"\n{title}", "bold underline")
    display.say(f"$ {command(name, home, str(extract), policy_file, *more).strip('`')}\n", "dim")
