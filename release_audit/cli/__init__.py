"""The command line. Commands import what they need when they run, so that --help is quick."""

import logging
import sys

from release_audit.cli.commands import app
from release_audit.cli.display import CRASHED, UNUSABLE, complain
from release_audit.errors import AuditError, describe_crash


def main() -> None:
    logging.getLogger("release_audit.home").addHandler(logging.StreamHandler())
    try:
        app()
    except AuditError as error:
        complain(str(error))
        sys.exit(UNUSABLE)
    except Exception as error:
        complain(describe_crash(error))
        sys.exit(CRASHED)
