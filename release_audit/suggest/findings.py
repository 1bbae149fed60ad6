"""What a search finds, as it is printed and stored."""

from typing import Any

from pydantic import BaseModel

from release_audit.aggregates.closeness import Accuracy
from release_audit.protections.utility import Utility
from release_audit.settings import Policy, Release

SUGGESTIONS = "suggestions"  # the record in the workspace

_KEYS = (
    "form",
    "h3_resolution",
    "time_precision",
    "pseudonyms",
    "suppress",
    "min_count",
    "series",
    "cell_m",
    "partitioning",
    "chosen_from_data",
)


class Suggestion(BaseModel):
    """Traces have risks and a `utility`. Aggregates have an `accuracy`."""

    purposes: list[str]
    summary: str
    release: dict[str, Any]
    policy_lines: str
    rows: int
    max_risk: float | None = None
    mean_risk: float | None = None
    utility: Utility | None = None
    accuracy: Accuracy | None = None


class Estimate(BaseModel):
    """A screened form of trajectories. It has not faced the attackers."""

    h3_resolution: int
    time_precision: str
    pseudonyms: str
    rows_kept: float
    place_bits: float
    detail: float
    buckets: int


class Suggestions(BaseModel):
    extract: str
    policy_sha256: str  # as `premises` gives it
    suggestions: list[Suggestion]
    screened: list[Estimate]
    notes: list[str]


def premises(policy: Policy) -> str:
    """A digest of all that suggestions depend on: the policy, less the keys that they set."""
    return policy.with_release(**{key: Release.model_fields[key].default for key in _KEYS}).sha256
