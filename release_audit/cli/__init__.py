"""The command line. Commands import what they need when they run, so that --help is quick."""

import gc
import io
import logging
import sys

from release_audit.cli.commands import app
from release_audit.cli.display import CRASHED, UNUSABLE, complain
from release_audit.core.errors import AuditError, describe_crash, machine_fault


def main() -> None:
    # Dagster's imports make a million objects that live to the end; collecting less often saves a second.
    gc.set_threshold(200_000)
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
    finally:
        gc.freeze()
