"""What a person did to an extract or a release, as the ledger keeps it: who, when and why."""

import getpass
import re
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, Field

from release_audit.core.errors import InputError

ActKind = Literal["dry_run", "hold", "approval", "rejection", "correction", "withdrawal", "erasure"]

_LONGEST = 1_000  # characters of a name or a reason


def _account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return "unknown"


class Signed(NamedTuple):
    """The name is a record, not a login."""

    by: str
    reason: str | None = None

    @classmethod
    def of(cls, by: str | None = None, reason: str | None = None) -> Self:
        """Without a name, it is that of the system's account."""
        return cls(_account() if by is None else _one_line(by, "name"), None if reason is None else _one_line(reason))


def _one_line(text: str, what: str = "reason") -> str:
    line = " ".join(text.split())
    if not re.search(r"\w", line) or len(line) > _LONGEST or re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", line):
        raise InputError(f"The {what} must be plain text of 1 to {_LONGEST:,} characters.")
    return line


class Act(BaseModel, frozen=True):
    kind: ActKind
    at: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    by: str = Field(default_factory=_account)
    account: str = Field(default_factory=_account)  # of the system, which ran the command
    reason: str | None = None
    extract: str | None = None
    folder: str | None = None  # under published/
    candidate_sha256: str | None = None
    policy_sha256: str | None = None
    given_sha256: str | None = None  # of a hold: that of the policy as it is written, whatever the extract
    policy_file: str | None = None  # of a hold, unless it is the home's
    replaces: str | None = None  # the release that the extract corrects
    passed: bool | None = None  # a dry run
    ids: int | None = None  # how many an erasure was given
    keys_sha256: str | None = None  # of the file that holds their keyed hashes
    releases: list[str] = []  # that were known to have any of them

    def is_about(self, extract: str) -> bool:
        """By content, since a file that is renamed gets another key."""
        return (self.extract or "").rpartition("-")[2] == extract.rpartition("-")[2]

    def repeats(self, other: "Act | None") -> bool:
        return other is not None and self == other.model_copy(update={"at": self.at, "account": self.account})

    @property
    def told(self) -> str:
        return f"by {self.by} on {self.at:%Y-%m-%d}" + (f" ({self.reason})" if self.reason else "")
