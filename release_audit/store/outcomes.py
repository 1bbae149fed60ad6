"""How each extract's latest run ended. It is a plain file, since the ledger may be what failed."""

from enum import StrEnum

from pydantic import BaseModel, ValidationError

from release_audit.store.files import write_whole
from release_audit.store.home import Home


class Outcome(StrEnum):
    PUBLISHED = "published"
    HELD = "held"  # It passed, and waits for approval.
    BLOCKED = "blocked"
    UNUSABLE = "unusable"
    UNAVAILABLE = "unavailable"  # The home, its disk or the cluster; unlike the others, that may pass.
    CRASHED = "crashed"
    STOPPED = "stopped"  # by a person


class Ended(BaseModel, frozen=True):
    outcome: Outcome
    policy: str  # the start of its digest
    policy_file: str | None = None
    words: str  # which hold no person's data


def last_outcome(home: Home, extract: str) -> Ended | None:
    try:
        return Ended.model_validate_json((home.private / extract / "outcome.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def note_outcome(home: Home, extract: str, ended: Ended) -> None:
    write_whole(home.private / extract / "outcome.json", ended.model_dump_json().encode())
