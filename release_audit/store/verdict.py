"""The verdict, as it is stored, printed and recorded."""

import json
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, SerializeAsAny

from release_audit.attackers.results import Crowds, Result
from release_audit.core.errors import HomeError

FORMAT_VERSION = 1

_LOOKED = "A dry run looks at the raw data, and the guarantee does not cover settings that are chosen by its error."


def _typed(result: Any) -> Any:
    import release_audit.attackers.registry  # noqa: F401  # Each attacker brings its kind of result.

    return Result.read(result) if isinstance(result, dict) else result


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
    attackers: dict[str, Annotated[SerializeAsAny[Result], BeforeValidator(_typed)]]
    not_applicable: dict[str, str] = {}
    overlaps: list[str] = []  # earlier releases of the same period
    overlap_reason: str | None = None  # the written reason that allows that
    supersedes: str | None = None  # the folder of the release that this one corrects
    correction_reason: str | None = None
    dry_run: bool = False  # Nothing was published, charged or used up, and the publisher takes no such verdict.
    held: bool = False  # It passes, and waits for approval.
    approved: str | None = None  # by whom, when and why
    rejected: str | None = None  # likewise
    tried_on_raw_data: bool = False  # of a private form: whether this or an earlier dry run showed its error
    release: dict[str, Any]
    gate: dict[str, Any]
    unused: list[str]  # what the policy sets that this form does not use
    unit: str = "person"
    caveat: str | None = None  # what it means that the unit is the trip
    report: str | None = None  # the file on this very verdict, in the extract's private folder

    @classmethod
    def read(cls, stored: str | bytes) -> "Verdict":
        if (version := (content := json.loads(stored))["version"]) > FORMAT_VERSION:
            raise HomeError(f"This home has a version {version} verdict. Upgrade release-audit to read it.")
        return cls.model_validate(content)

    @property
    def mean_risk(self) -> float | None:
        """The worst attacker's mean risk."""
        return max((each.mean_risk for each in self.attackers.values() if isinstance(each, Crowds)), default=None)

    @property
    def units(self) -> str:
        return "trips" if self.unit == "trip" else "people"

    @property
    def headline(self) -> str:
        if not self.passed:
            return f"{'Dry run, would be blocked' if self.dry_run else 'Blocked'}: {self.reasons[0]}"
        state = "Dry run, would pass" if self.dry_run else "Held for approval" if self.held else "Passed"
        notes = (self.caveat, self.approved and f"Approved {self.approved}.", _LOOKED * self.tried_on_raw_data)
        return " ".join([f"{state}: this release meets the policy against these attackers.", *filter(None, notes)])
