"""The commands for what follows a verdict."""

import json
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from release_audit.cli import display
from release_audit.cli.audit import exit_status, send_notices, superseding
from release_audit.cli.options import ByOption, HomeOption, JsonOption, ReasonOption
from release_audit.store.home import Home

app = typer.Typer()

Known = Annotated[str, typer.Argument(metavar="EXTRACT", help="Its key, its path, or its name in inbox/.")]
Name = Annotated[str, typer.Option("--by", metavar="NAME", help="Your name. It is a record, not a login.")]
Candidate = Annotated[
    str | None, typer.Option(metavar="DIGEST", help="The start of the candidate's digest, from the report you read.")
]


@app.command()
def status(as_json: JsonOption = False, home: HomeOption = None) -> None:
    """List what waits, is held, is blocked or is overdue, with the next command for each."""
    from release_audit.gate.status import status
    from release_audit.store.ledger import Ledger

    place = Home.locate(home).require()
    items, unsent = status(place, Ledger(place)), send_notices(place)
    if as_json:
        print(json.dumps({"items": [item._asdict() for item in items], "unsent_notices": unsent}, indent=2))
        return
    for item in items:
        colour = "yellow" if item.state in ("held", "waiting") else "red"
        display.say(f"{item.state.capitalize()}: {item.subject}", f"bold {colour}")
        display.say(f"  {item.why}\n  {item.next_step}")
    if not items:
        display.say("Nothing waits, is held, is blocked or is overdue.", "green")


@app.command()
def report(extract: Known, home: HomeOption = None) -> None:
    """Open an extract's report in the browser: that of a held candidate, or else the latest."""
    from release_audit.gate.status import report_on
    from release_audit.store.ledger import Ledger

    place = Home.locate(home).require()
    page = report_on(place, Ledger(place), extract)
    display.say(f"Report: {page}")
    if not webbrowser.open(page.as_uri()):
        display.complain("No browser could be started. Open that file yourself.", "yellow")


@app.command()
def approve(
    extract: Known,
    by: Name,
    reason: ReasonOption = None,
    candidate: Candidate = None,
    policy: Annotated[Path | None, typer.Option(help="The policy that it was held under, if that has moved.")] = None,
    home: HomeOption = None,
) -> None:
    """Approve a held extract, and publish it if it still passes."""
    from release_audit.gate.decisions import hold_of
    from release_audit.store.acts import Signed
    from release_audit.store.extracts import find_extract
    from release_audit.store.ledger import Ledger

    place, signed = Home.locate(home).require(), Signed.of(by, reason)
    hold = hold_of(Ledger(place), key := find_extract(place, extract), candidate)
    was_there = (folder := place.published / str(hold.folder)).exists()
    with display.progress():
        from release_audit.defs.run import approve_extract

        outcome, words = approve_extract(place, key, hold, signed, policy)
    if outcome != "published":
        display.complain(words)
    elif was_there:
        display.say(f"Already published: {folder}")
    else:
        display.say("\n".join([f"Approved by {signed.by}.", f"Published: {folder}", *superseding(hold.replaces)]))
    send_notices(place)
    raise typer.Exit(exit_status(outcome))


@app.command()
def reject(
    extract: Known, by: Name, reason: ReasonOption = None, candidate: Candidate = None, home: HomeOption = None
) -> None:
    """Reject a held extract. Its period stays free for another."""
    from release_audit.gate.decisions import hold_of, reject
    from release_audit.store.acts import Signed
    from release_audit.store.extracts import find_extract
    from release_audit.store.ledger import Ledger

    ledger, signed = Ledger(place := Home.locate(home).require()), Signed.of(by, reason)
    hold = hold_of(ledger, key := find_extract(place, extract), candidate)
    display.say(f"{key} was rejected {reject(place, ledger, hold, signed).told}. Nothing was published.")
    if any(charge.folder == hold.folder for charge in ledger.charges().values()):
        display.say("Its charge to the privacy budget stays, since its noise has been drawn and seen.")


@app.command()
def withdraw(
    release: Annotated[str, typer.Argument(metavar="RELEASE", help="The name or path of its folder in published/.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the ledger.")],
    by: ByOption = None,
    home: HomeOption = None,
) -> None:
    """Take a release out of published/ for good. Its period and budget stay used."""
    from release_audit.gate.withdraw import withdraw
    from release_audit.store.acts import Signed
    from release_audit.store.ledger import Ledger

    place = Home.locate(home).require()
    act, copies = withdraw(place, Ledger(place), release, Signed.of(by, reason))
    display.say(f"{act.folder} was withdrawn {act.told}, and has left published/.")
    display.say("Its period and budget stay used, since copies may exist. Tell those who have one.")
    _list("These copies are not ours to delete, and are still there:", copies)


@app.command()
def erase(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Text with one id on each line. Without it, you are asked for them."),
    ] = None,
    by: ByOption = None,
    reason: ReasonOption = None,
    home: HomeOption = None,
) -> None:
    """Leave people out of all later candidates, and remove what the home holds on them. Never type an id here."""
    from release_audit.cli.ids import read_ids
    from release_audit.gate.erase import erase
    from release_audit.store.acts import Signed
    from release_audit.store.ledger import Ledger

    place, signed = Home.locate(home).require(), Signed.of(by, reason)
    done = erase(place, Ledger(place), read_ids(files or []), signed)
    display.say(f"Erased {done.ids:,} {'id' if done.ids == 1 else 'ids'}, which every later candidate leaves out.")
    if done.known < done.ids:
        display.say(f"{done.ids - done.known:,} of them matched nothing that the home holds. Check them.", "yellow")
    display.say(f"Deleted {done.files:,} working files. What remains:")
    _list("Keyed hashes of the ids, so that they can be left out:", [place.erased])
    _list("Their visits, no longer under a hash of their id. Later audits attack these:", done.memories)
    _list("Releases that have them. `release-audit withdraw` takes one out:", _standing(place, done.releases))
    _list("Releases that may have them; the home cannot tell:", _standing(place, done.unknown))
    _list("Your own extracts, which are untouched and may have them:", done.sources)
    _list("Links, which were not followed:", done.linked)
    _list("Your files of ids:", files or [])
    display.say("So do recipients' copies, your backups, and the totals in reports and the ledger.")


def _standing(home: Home, folders: list[str]) -> list[Path]:
    return [path for folder in folders if (path := home.published / folder).exists()]


def _list(heading: str, paths: list[Path]) -> None:
    if paths:
        display.say("\n".join([heading, *(f"  {path}" for path in paths)]))
