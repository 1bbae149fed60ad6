"""The errors that release-audit raises. No message holds a person's id, position or time."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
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


class ClusterError(UnfinishedError):
    """The cluster failed an attack. That says nothing of the candidate, and another try may work."""


class GateError(AuditError):
    """A step refused to go on: the verdict does not pass, or earlier work is missing, stale or altered."""


class HeldError(GateError):
    """The verdict passes, and the release waits for a person's approval."""


@contextmanager
def blaming(key: str, path: object) -> Iterator[None]:
    """A fault in a file that [release] names is one of the policy."""
    try:
        yield
    except InputError as error:
        raise PolicyError(f"[release] {key}, {path}: {error}") from None


# How the system and the libraries word a fault of the machine. Only our own words for it are shown.
_MACHINE_FAULTS = {
    r"No space left|disk is full|Disk quota|File too large": "The disk is full. Make room, and run again.",
    r"Read-only file system|readonly database|Permission denied": "A file or folder is read-only or closed.",
    r"disk I/O error|unable to open database|Input/output error": "The home cannot be written to. Is its disk full?",
}


def machine_fault(error: BaseException) -> str | None:
    """What is wrong with the machine, if that is what caused an error."""
    where = f" ({error.filename2 or error.filename})" if isinstance(error, OSError) and error.filename else ""
    return next((words + where for signs, words in _MACHINE_FAULTS.items() if re.search(signs, str(error))), None)


def describe_crash(error: BaseException) -> str:
    """Where an unforeseen error arose. Its own message is left out, since libraries quote data in theirs."""
    if isinstance(error, MemoryError):
        return "Crashed: out of memory. Export a shorter period, or use a larger machine."
    frames = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    return f"Crashed with {type(error).__name__} in {' > '.join(frames[-8:])}."
