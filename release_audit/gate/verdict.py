"""The verdict, as it is stored, printed and recorded."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from release_audit.gate.results import Result, too_little_kept
from release_audit.policy import Gate

FORMAT_VERSION = 1


class Verdict(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: int = FORMAT_VERSION
    extract: str
    passed: bool
    reasons: list[str]  # why it is blocked, the deciding one first
    deciding_attacker: str | None
    decided_at: datetime
    candidate_sha256: str
    policy_sha256: str
    input: dict[str, Any]
    candidate: dict[str, int]
    attackers: dict[str, Result]
    not_applicable: dict[str, str] = {}
    overlaps: list[str] = []  # earlier releases of the same period
    release: dict[str, Any]
    gate: dict[str, Any]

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
            return f"The release goes to `published/{self.extract}`, and may be shared."
        unmeasured = any(result.value is None for result in self.attackers.values())
        too_little = self.reasons[0] == too_little_kept(self.candidate, Gate(**self.gate))
        if unmeasured or not (self.deciding_attacker or too_little):
            return "Deal with the reason above, then audit again."
        return "Run `release-audit suggest` on this extract to see forms that would pass, and what each costs."
