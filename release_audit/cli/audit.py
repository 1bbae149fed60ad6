"""One audit, or a dry run of it, as the terminal shows it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from release_audit.cli import display
from release_audit.core.errors import GateError, UnfinishedError
from release_audit.store.home import Home

if TYPE_CHECKING:
    from release_audit.gate.case import Case, Correction
    from release_audit.store.acts import Signed
    from release_audit.store.verdict import Verdict

HELD = 4

_EXIT = {"published": 0, "held": HELD, "blocked": display.BLOCKED, "crashed": display.CRASHED}


def exit_status(outcome: str) -> int:
    return _EXIT.get(outcome, display.UNUSABLE)


def audit_and_show(
    home: Home,
    extract: Path,
    policy_file: Path | None,
    as_json: bool = False,
    restore: bool = False,
    correction: "Correction | None" = None,
) -> int:
    """Returns the exit status."""
    earlier = set(home.published.glob("*"))
    with display.progress():
        from release_audit.defs.run import audit_extract
        from release_audit.gate.advice import next_step

        outcome, verdict, report, message = audit_extract(home, extract, policy_file, restore, correction)
    if message:
        display.complain(message)
    # A passing verdict is not shown for a run that then failed to publish.
    if verdict and (not verdict.passed or not message):
        if outcome != "published":
            result = f"Nothing was published. {next_step(home, verdict, policy_file)}"
        elif (folder := home.published / verdict.folder) in earlier:
            result = f"Already published: {folder}"
        else:
            result = "\n".join([f"Published: {folder}", *superseding(verdict.supersedes)])
        _show(verdict, result, report, as_json)
    send_notices(home)
    return exit_status(outcome)


def try_and_show(
    home: Home,
    extract: Path,
    policy_file: Path | None,
    as_json: bool,
    signed: "Signed",
    correction: "Correction | None",
) -> int:
    """A dry run is no run of the job, so the inbox and Dagster's assets take no notice of it."""
    with display.progress() as progress:
        from release_audit.engine.shards import Runner
        from release_audit.gate.advice import next_step
        from release_audit.gate.audit import dry_run
        from release_audit.gate.case import open_case
        from release_audit.report.render import write_report
        from release_audit.store.extracts import admit

        case = open_case(home, *admit(home, extract, policy_file), policy_file=policy_file, correction=correction)
        errors = list[str]()

        def reported(tried: "Case") -> Path:
            errors.extend(_expected_error(tried))
            return write_report(tried, Runner(), policy_file)

        try:
            with home.run_lock():
                verdict, report = dry_run(case, signed, reported, progress)
        except (GateError, UnfinishedError) as error:
            display.complain(f"Dry run, would be blocked: {error}")
            return display.BLOCKED
    advice = f"This was a dry run: nothing was published, charged or used up. {next_step(home, verdict, policy_file)}"
    _show(verdict, "\n".join([*errors, advice]), report, as_json)
    return 0 if verdict.passed else display.BLOCKED


def _expected_error(case: "Case") -> list[str]:
    """Of a private form: how far a recipient's answers are from the truth, under one trial draw of its noise."""
    from release_audit.forms.form import PrivateForm
    from release_audit.gate.steps import candidate_of

    if not isinstance(case.form, PrivateForm) or (candidate := candidate_of(case)).table.is_empty():
        return []
    errors = candidate.extract.truth.judge(candidate.reading).shown
    return [f"Error to expect, from one trial draw: {'; '.join(f'{name} {text}' for name, text in errors.items())}."]


def superseding(folder: str | None) -> list[str]:
    return [f"It supersedes {folder}, which has left published/. Tell those who have a copy."] if folder else []


def send_notices(home: Home) -> int:
    """Returns how many still wait. A failure changes no exit status."""
    from release_audit.store.notices import send

    try:
        waiting, addresses = send(home)
    except OSError:
        display.complain("Notices could not be sent, since the home cannot be written to.", "yellow")
        return 0
    if addresses:
        which = ", ".join(map(str, addresses))
        display.complain(
            f"Address {which} under [notify] urls could not be reached or used. {waiting:,} "
            f"{'notice waits' if waiting == 1 else 'notices wait'}, and will be sent later.",
            "yellow",
        )
    return waiting


def _show(verdict: "Verdict", result: str, report: Path | None, as_json: bool) -> None:
    if as_json:
        print(json.dumps(verdict.model_dump(mode="json"), indent=2))
        return
    display.show_verdict(verdict)
    display.say(result)
    if report:
        display.say(f"Report: {report}")
    if report and verdict.input["quarantined"]:
        display.say(f"Quarantined rows: {report.with_name('quarantine.csv')}")
