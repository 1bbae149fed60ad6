"""The search for passing forms, as the terminal shows it."""

from pathlib import Path

from release_audit.cli import display
from release_audit.core import wording
from release_audit.gate.advice import command
from release_audit.gate.case import open_case
from release_audit.report.render import report_suggestions
from release_audit.store.extracts import admit
from release_audit.store.home import Home
from release_audit.suggest.findings import Suggestion, Suggestions
from release_audit.suggest.search import suggest_forms


def suggest_and_show(home: Home, extract: Path, policy_file: Path | None, as_json: bool = False) -> Suggestions:
    case = open_case(home, *admit(home, extract, policy_file))
    with display.progress() as progress:
        found = suggest_forms(case, progress)
        progress("updating the report", 0)
        with home.run_lock():
            report = report_suggestions(case, found, policy_file)
    for note in found.notes:
        display.complain(note, "yellow")
    if as_json:
        print(found.model_dump_json(indent=2))
        return found
    _show(found)
    if found.suggestions:
        again = command("run", home, found.extract, policy_file)
        display.say(f"Put one form's lines in the policy, in place of those keys, and audit again with {again}.")
    if report:
        display.say(f"Report: {report}")
    return found


def _show(found: Suggestions) -> None:
    if not found.suggestions:
        display.say("No form of this extract passes and keeps enough. It needs more people, or another gate.", "red")
        return
    display.say(f"These forms of {found.extract} passed every attacker.", "bold")
    numbered = dict(enumerate(found.suggestions, start=1))
    if traces := {number: each for number, each in numbered.items() if each.utility}:
        _show_traces(traces)
    table = display.new_table("", "Aggregate", ">Rows", ">Visits shown", ">Total error")
    for number, each in numbered.items():
        if each.accuracy:
            shares = wording.share(each.accuracy.shown), wording.share(each.accuracy.error)
            table.add_row(str(number), each.summary, f"{each.rows:,}", *shares)
    if table.rows:
        display.show_table(table)
    for number, each in numbered.items():
        display.say(f"# {number}: {', '.join(each.purposes)}", "bold")
        display.say(each.policy_lines + "\n")


def _show_traces(numbered: dict[int, Suggestion]) -> None:
    table = display.new_table("", *(f">{number}" for number in numbered))
    forms, utilities = (
        [each.release for each in numbered.values()],
        [each.utility for each in numbered.values() if each.utility],
    )
    lines = {
        "Places": [each.summary.partition(",")[0].removesuffix(" cells") for each in numbered.values()],
        "Times": [form["time_precision"] for form in forms],
        "Pseudonyms": [form["pseudonyms"].removeprefix("per_") for form in forms],
        **{
            f"{name.capitalize()} kept": [wording.share(getattr(u, f"{name}_kept")) for u in utilities]
            for name in ("people", "visits", "moves")
        },
        "Moved by": [wording.metres(u.displacement_m) for u in utilities],
        "     and": [wording.minutes(u.displacement_minutes) for u in utilities],
        **{
            f"{name.capitalize()} error": [wording.share(getattr(u, f"{name}_error")) for u in utilities]
            for name in ("area", "hourly", "flow")
        },
        "Areas lost": [f"{u.areas_lost} of {u.areas}" for u in utilities],
        "Hours lost": [f"{len(u.hours_lost)} of 24" for u in utilities],
    }
    for label, cells in lines.items():
        table.add_row(label, *cells)
    display.show_table(table)
