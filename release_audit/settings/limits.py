"""[gate] and [budget]: what risk to accept."""

from math import ceil
from typing import Annotated

from pydantic import Field

from release_audit.settings.section import Delta, Reason, Risk, Section, Share, exactly


class Gate(Section):
    max_risk: Risk = 0.05
    max_mean_risk: Risk | None = None
    knowledge_length: Annotated[int, Field(ge=1)] = 4
    tolerance: Share = 0.0
    min_kept_share: Share = 0.1
    max_noise_share: Risk = 0.5
    max_linkage_rate: Risk | None = None
    max_relinking_rate: Risk | None = None
    max_membership_auc: Annotated[float, Field(gt=0.5, le=1)] = 0.6
    max_person_auc: Annotated[float, Field(gt=0.5, le=1)] | None = None
    allow_overlap: Reason | None = None

    @property
    def linkage_limit(self) -> float:
        return self.max_linkage_rate or self.max_mean_risk or self.max_risk

    @property
    def relinking_limit(self) -> float:
        return self.max_relinking_rate or self.max_mean_risk or self.max_risk

    @property
    def person_auc_limit(self) -> float:
        return self.max_person_auc or max(0.7, self.max_membership_auc)

    @property
    def crowd(self) -> int:
        """The smallest crowd that `max_risk` allows."""
        return ceil(1 / exactly(self.max_risk))


class Budget(Section):
    epsilon: Annotated[float, Field(gt=0)] | None = None
    delta: Delta = 1e-6
    reason: Reason | None = None
