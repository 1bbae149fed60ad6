"""The search for passing forms, as the terminal shows it."""

from pathlib import Path

from release_audit.cli import display
from release_audit.gate.advice import command
from release_audit.gate.case import Case, open_case
from release_audit.report.render import report_suggestions
from release_audit.store.extracts import admit
from release_audit.store.home import Home
from release_audit.suggest.applying import apply, last_suggested
from release_audit.suggest.findings import Suggestions
from release_audit.suggest.search import suggest_forms


def suggest_and_show(home: Home, extract: Path, policy_file: Path | None, as_json: bool = False) -> Suggestions:
    case = open_case(home, *admit(home, extract, policy_file))
    found, report = _search(case, policy_file)
    if as_json:
        print(found.model_dump_json(indent=2))
        return found
    _show(found)
    if found.suggestions:
        chosen = command("suggest", home, found.extract, policy_file, "--apply", "1")
        display.say(f"To write the first into the policy, or another by its number, run {chosen}.")
    if report:
        display.say(f"Report: {report}")
    return found


def apply_and_show(home: Home, extract: Path, policy_file: Path | None, number: int) -> None:
    """The number is one of the list that was last shown, if there is one for this policy."""
    case = open_case(home, *admit(home, extract, policy_file))
    if (found := last_suggested(case)) is None:
        _show(found := _search(case, policy_file)[0])
    switched_off = apply(case, found, number, path := policy_file or home.policy)
    display.say(f"{path} now asks for {found.suggestions[number - 1].summary}.", "bold")
    if switched_off:
        display.say(
            f"That form would not give what these asked for, so they are off: {', '.join(switched_off)}.", "yellow"
        )
    display.say(f"Next: {command('run', home, found.extract, policy_file)}")


def _search(case: Case, policy_file: Path | None) -> tuple[Suggestions, Path | None]:
    with display.progress() as progress:
        found = suggest_forms(case, progress)
        progress("updating the report", 0)
        with case.home.run_lock():
            report = report_suggestions(case, found, policy_file)
    for note in found.notes:
        display.complain(note, "yellow")
    return found, report


def _show(found: Suggestions) -> None:
    if not found.suggestions:
        display.say("No form of this extract passes and keeps enough. It needs more people, or another gate.", "red")
        return
    display.say(f"These forms of {found.extract} passed every attacker. The most useful comes first.", "bold")
    scored = [(each, each.usefulness) for each in found.suggestions if each.usefulness]
    questions = list(scored[0][1].shown)
    table = display.new_table("", "Form", ">Score", *(f">{name.capitalize()}" for name in questions))
    for number, (each, usefulness) in enumerate(scored, start=1):
        errors = (usefulness.shown[name].replace("no answer", "n/a") for name in questions)
        table.add_row(str(number), each.release["form"], f"{usefulness.score:.2f}", *errors)
    display.show_table(table)
    display.say("Each is an error in a recipient's answer, or n/a if they have none. The score is the mean.\n", "dim")
    for number, each in enumerate(found.suggestions, start=1):
        display.say(f"# {number}: {', '.join(each.purposes)}", "bold")
        display.say(f"# {each.summary}; {each.rows:,} rows" + (f", with {each.kept}" if each.kept else ""), "dim")
        display.say(each.policy_lines + "\n")
