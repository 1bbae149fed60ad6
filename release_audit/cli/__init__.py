"""The command line. Commands import what they need when they run, so that --help is quick."""

import gc
import io
import logging
import sys

from release_audit.cli.commands import app
from release_audit.cli.display import CRASHED, UNUSABLE, complain
from release_audit.cli.process import leave, start_lean
from release_audit.core.errors import AuditError, describe_crash, machine_fault


def main() -> None:
    start_lean()
    try:
        _run()
    except SystemExit as end:
        if isinstance(end.code, int):
            leave(end.code)
        raise


def _run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("release_audit.store.home").addHandler(logging.StreamHandler())
    try:
        app()
    except AuditError as error:
        complain(str(error))
        sys.exit(UNUSABLE)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in Polars is no `Exception`, and may quote data.
        fault = machine_fault(error)
        complain(fault or describe_crash(error))
        sys.exit(UNUSABLE if fault else CRASHED)
