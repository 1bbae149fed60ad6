"""The errors that release-audit raises. No message holds a person's id, position or time."""

import traceback
from pathlib import Path


class AuditError(Exception):
    """The base of every error in this package."""


class InputError(AuditError, ValueError):
    """An extract, a frame or an argument cannot be used."""


class PolicyError(AuditError, ValueError):
    """A policy cannot be used."""


class HomeError(AuditError):
    """The home folder, or the ledger in it, cannot be used."""


class UnfinishedError(AuditError):
    """An attack stopped before it had an exact answer."""


class WorkLimitError(UnfinishedError):
    """An attack needs more work than its limit allows."""


class GateError(AuditError):
    """A step refused to go on: the verdict does not pass, or earlier work is missing, stale or altered."""


def describe_crash(error: BaseException) -> str:
    """Where an unforeseen error arose. Its own message is left out, since libraries quote data in theirs."""
    if isinstance(error, OSError) and error.strerror:
        return f"Crashed: {error.strerror}{f' ({error.filename})' if error.filename else ''}."
    frames = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    return f"Crashed with {type(error).__name__} in {' > '.join(frames[-8:])}."
