"""One audit, as the terminal shows it."""

import json
from pathlib import Path

from release_audit.cli import display
from release_audit.store.home import Home

_EXIT = {"published": 0, "blocked": display.BLOCKED, "crashed": display.CRASHED}


def audit_and_show(
    home: Home, extract: Path, policy_file: Path | None, as_json: bool = False, restore: bool = False
) -> int:
    """Returns the exit status."""
    earlier = set(home.published.glob("*"))
    with display.progress():
        from release_audit.defs.run import audit_extract
        from release_audit.gate.advice import next_step

        outcome, verdict, report, message = audit_extract(home, extract, policy_file, restore)
    if message:
        display.complain(message)
    # A passing verdict is not shown for a run that then failed to publish.
    if verdict and (not verdict.passed or not message):
        if as_json:
            print(json.dumps(verdict.model_dump(mode="json"), indent=2))
        else:
            display.show_verdict(verdict)
            folder = home.published / verdict.folder
            if verdict.passed:
                display.say(f"{'Already published' if folder in earlier else 'Published'}: {folder}")
            else:
                display.say(f"Nothing was published. {next_step(home, verdict, policy_file)}")
            if report:
                display.say(f"Report: {report}")
            if verdict.input["quarantined"]:
                display.say(f"Quarantined rows: {home.private / verdict.extract / 'quarantine.csv'}")
    return _EXIT.get(outcome, display.UNUSABLE)
