"""The verdict, as it is stored, printed and recorded."""

import json
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from release_audit.attackers.results import Result
from release_audit.core.errors import HomeError

FORMAT_VERSION = 1


class Verdict(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: int = FORMAT_VERSION
    extract: str
    folder: str  # under published/
    passed: bool
    reasons: list[str]  # why it is blocked, the deciding one first
    deciding_attacker: str | None
    another_form_may_pass: bool
    decided_at: datetime
    candidate_sha256: str
    policy_sha256: str
    input: dict[str, Any]
    candidate: dict[str, int]
    attackers: dict[str, Result]
    not_applicable: dict[str, str] = {}
    overlaps: list[str] = []  # earlier releases of the same period
    overlap_reason: str | None = None  # the written reason that allows that
    release: dict[str, Any]
    gate: dict[str, Any]
    unused: list[str]  # what the policy sets that this form does not use

    @classmethod
    def read(cls, stored: str | bytes) -> "Verdict":
        if (version := (content := json.loads(stored))["version"]) > FORMAT_VERSION:
            raise HomeError(f"This home has a version {version} verdict. Upgrade release-audit to read it.")
        return cls.model_validate(content)

    @property
    def mean_risk(self) -> float | None:
        """The worst attacker's mean risk."""
        return max(
            (result.figures["mean_risk"] for result in self.attackers.values() if "mean_risk" in result.figures),
            default=None,
        )

    @property
    def headline(self) -> str:
        return (
            "Passed: this release meets the policy against these attackers."
            if self.passed
            else f"Blocked: {self.reasons[0]}"
        )

    @property
    def next_step(self) -> str:
        if self.passed:
            return f"The release goes to `published/{self.folder}`, and may be shared."
        if not self.another_form_may_pass:
            return "Deal with the reason above, then audit again."
        return "Run `release-audit suggest` on this extract to see forms that would pass, and what each costs."
