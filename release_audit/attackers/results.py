"""What an attacker found, and whether the gate accepts it."""

from fractions import Fraction
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from release_audit.core.wording import against_limit
from release_audit.engine.compiled import Ids
from release_audit.settings import Gate, exactly

_BANDS = {"1": 1, "2": 2, "3-4": 3, "5-9": 5, "10-19": 10, "20-49": 20, "50-99": 50, "100+": 100}


class Result(BaseModel):
    """`value` is the `measure` that decided, and is None if the attacker did not finish.

    Each kind of attacker adds its own figures in a subclass.
    """

    model_config = ConfigDict(frozen=True)

    passed: bool
    finding: str
    measure: str | None = None
    value: float | None = None
    limit: float | None = None

    @classmethod
    def of(cls, passed: bool, finding: str, measure: str, value: float, limit: float | None, **figures: Any) -> Self:
        return cls(passed=passed, finding=finding, measure=measure, value=value, limit=limit, **figures)

    @staticmethod
    def read(stored: dict[str, Any]) -> "Result":
        """As the kind that has those figures."""
        kinds: list[type[Result]] = [Result, *Result.__subclasses__()]
        return next((kind for kind in kinds if stored.keys() <= kind.model_fields.keys()), Result)(**stored)

    @property
    def figures(self) -> dict[str, Any]:
        """For display."""
        own = self.model_dump(mode="json", exclude=set(Result.model_fields))
        return {name: figure for name, figure in own.items() if figure is not None}

    @property
    def outcome(self) -> str:
        return "failed" if not self.passed else "noted" if self.limit is None else "passed"

    @property
    def against_limit(self) -> str:
        """In plain words."""
        if self.value is None:
            return "not measured"
        return against_limit(self.measure or "", self.value, self.limit, self.passed)

    @property
    def severity(self) -> tuple[bool, float, float]:
        """Orders results so that the one that decides a verdict comes last."""
        ratio = float("inf") if self.value is None else -1 if self.limit is None else self.value / max(self.limit, 1e-9)
        return not self.passed, ratio, self.mean_risk if isinstance(self, Crowds) else 0


class Crowds(Result):
    people: int
    people_at_risk: int
    smallest_crowd: int
    max_risk: float
    mean_risk: float
    share_unique: float
    people_by_crowd: dict[str, int]


def judge_crowds(crowds: Ids, gate: Gate, knows: str, unit: str = "people") -> Crowds:
    """Judge each person's smallest crowd against an attacker who `knows` something about them."""
    people_by_crowd = np.bincount(crowds)
    sizes = np.flatnonzero(people_by_crowd)
    smallest, at_risk = int(sizes[0]), int(people_by_crowd[: gate.crowd].sum())
    mean_risk = float((people_by_crowd[sizes] / sizes).sum() / len(crowds))
    measure, value, limit, passed = "max_risk", 1 / smallest, gate.max_risk, not at_risk
    if at_risk:
        finding = f"narrows {at_risk:,} of {len(crowds):,} {unit} to a crowd of fewer than {gate.crowd}"
        finding += f", and singles out {people_by_crowd[1]:,}" if smallest == 1 else ""
    else:
        finding = f"narrows {'nobody' if unit == 'people' else 'none'} to a crowd of fewer than {smallest:,}"
    if passed and gate.max_mean_risk is not None:
        passed = mean_risk <= gate.max_mean_risk
        if abs(mean_risk - gate.max_mean_risk) < 1e-9:
            total = sum(Fraction(int(people_by_crowd[size]), int(size)) for size in sizes)
            passed = total <= exactly(gate.max_mean_risk) * len(crowds)
        if not passed:
            measure, value, limit = "mean_risk", mean_risk, gate.max_mean_risk
            finding = f"picks the right person {mean_risk:.1%} of the time"
    bands = np.histogram(sizes, [*_BANDS.values(), np.inf], weights=people_by_crowd[sizes])[0]
    return Crowds.of(
        passed,
        f"Someone who knows {knows} {finding}.",
        measure,
        value,
        limit,
        people=len(crowds),
        people_at_risk=at_risk,
        smallest_crowd=smallest,
        max_risk=1 / smallest,
        mean_risk=mean_risk,
        share_unique=float(people_by_crowd[1] / len(crowds)),
        people_by_crowd=dict(zip(_BANDS, bands.astype(int).tolist(), strict=True)),
    )


class Inference(Result):
    confidence: float | None = None
    distinct_l: int | None = None
    t: float | None = None
    fewest_holders: int | None = None
