"""The command line. Commands import what they need when they run, so that --help is quick."""

import io
import logging
import sys

from release_audit.cli.commands import app
from release_audit.cli.display import CRASHED, UNUSABLE, complain
from release_audit.cli.process import lean_process
from release_audit.core.errors import AuditError, describe_crash, machine_fault


def launch() -> None:
    """The command, in a process of its own."""
    with lean_process():
        main()


def main() -> None:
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
