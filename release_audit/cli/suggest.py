"""The search for passing forms, as the terminal shows it."""

from pathlib import Path

from release_audit import wording
from release_audit.attacks.engine.shards import Runner
from release_audit.cli import display
from release_audit.errors import GateError
from release_audit.gate.history import last_release, objections
from release_audit.gate.ledger import Ledger
from release_audit.home import Home
from release_audit.ingest.extracts import parts_of, register
from release_audit.ingest.validate import period_of, validate_rows
from release_audit.policy import load_policy
from release_audit.report.render import SUGGESTIONS, write_report
from release_audit.suggest import Suggestions, suggest_forms
from release_audit.workspace import Workspace


def suggest_and_show(home: Home, extract: Path, policy_file: Path | None, as_json: bool = False) -> Suggestions:
    parts_of(extract)
    policy = load_policy(policy_file or home.create().policy)
    work, ledger = Workspace(home.create(), register(home, extract), policy), Ledger(home)
    with display.progress() as progress:
        progress("reading the extract", 0)
        visits, ids, _, _ = validate_rows(work.raw(keep=False), policy, work.locations)
        earlier = last_release(home, ledger.releases(), work.extract, lambda: ids["uid"])
        found = suggest_forms(work.extract, visits, policy, work.locations, earlier, progress)
        with home.run_lock(work.extract):
            work.write_record(SUGGESTIONS, found.model_dump(mode="json"))
            try:
                progress("updating the report", 0)
                report = write_report(work, ledger, Runner())
            except GateError:
                report = None  # There is no audit under this policy yet; its report will have them.
    for objection in objections(policy, ledger.releases(), work.extract, period_of(visits), "")[0]:
        display.complain(f"No form of this extract can be published as things stand. {objection}")
    if as_json:
        print(found.model_dump_json(indent=2))
        return found
    _show(found)
    if report:
        display.say(f"Report: {report}")
    return found


def _show(found: Suggestions) -> None:
    if not found.suggestions:
        display.say("No form of this extract passes and keeps enough. It needs more people, or another gate.", "red")
        return
    table = display.new_table("", *(f">{number}" for number in range(1, len(found.suggestions) + 1)))
    forms, utilities = [each.release for each in found.suggestions], [each.utility for each in found.suggestions]
    lines = {
        "Places": [wording.cell_width(form["h3_resolution"]) if "h3_resolution" in form else "own" for form in forms],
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
    display.say(f"These forms of {found.extract} passed every attacker.", "bold")
    display.show_table(table)
    for number, each in enumerate(found.suggestions, start=1):
        display.say(f"# {number}: {', '.join(each.purposes)}", "bold")
        display.say(each.policy_lines + "\n")
    display.say("Put one form's lines in the policy, in place of those keys, and audit again.")
