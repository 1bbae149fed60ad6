"""What a form has to go on when `suggest` asks it for proposals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from release_audit.forms.screening import Estimate, screen
from release_audit.forms.values import Extract
from release_audit.protections.utility import Yardstick
from release_audit.settings import Policy

Lines = dict[str, Any]  # keys of [release]


class Proposal(NamedTuple):
    purpose: str
    tries: Sequence[Lines]  # the best first
    unless: str | None = None  # a purpose that makes this one needless, once it is met
    otherwise: str | None = None  # what to say if none passes


@dataclass(frozen=True, eq=False)
class Study:
    extract: Extract
    policy: Policy  # the steward's own
    progress: Callable[[str, float], None]

    @cached_property
    def yardstick(self) -> Yardstick:
        return Yardstick(self.extract.visits, self.extract.locations)

    @cached_property
    def screened(self) -> list[Estimate]:
        """Quick estimates for every distinct form of traces."""
        return list(screen(self.extract, self.policy, self.progress))
