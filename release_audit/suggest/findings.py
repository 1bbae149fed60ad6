"""What a search finds, as it is printed and stored."""

from hashlib import sha256
from typing import Any

from pydantic import BaseModel

from release_audit.aggregates.closeness import Accuracy
from release_audit.forms.screening import Estimate
from release_audit.protections.utility import Utility
from release_audit.settings import Policy
from release_audit.usefulness import Usefulness

SUGGESTIONS = "suggestions"  # the record in the dossier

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
    """Traces have upper bounds on their risks, and a `utility`. Counts, flows and density have an `accuracy`."""

    purposes: list[str] = []
    summary: str
    release: dict[str, Any]
    policy_lines: str
    rows: int
    max_risk: float | None = None
    mean_risk: float | None = None
    utility: Utility | None = None
    accuracy: Accuracy | None = None
    usefulness: Usefulness | None = None
    kept: str | None = None  # such as "80% of trips"


class Suggestions(BaseModel):
    extract: str
    policy_sha256: str  # as `premises` gives it
    suggestions: list[Suggestion]  # the most useful first
    screened: list[Estimate]
    notes: list[str]


def premises(policy: Policy) -> str:
    """A digest of all that suggestions depend on: the policy, less the keys that they set."""
    keys = policy.release.model_dump(exclude_defaults=True) | policy.other_keys
    fixed = sorted((key, str(value)) for key, value in keys.items() if key not in _KEYS)
    return sha256(
        f"{fixed} {policy.digest('input', 'gate', 'budget', 'attributes', 'measures', 'inference')}".encode()
    ).hexdigest()
