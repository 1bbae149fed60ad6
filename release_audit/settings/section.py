"""What the policy's sections share."""

from difflib import get_close_matches
from fractions import Fraction
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]
Risk = Annotated[float, Field(ge=1e-9, le=1)]  # No extract has a billion people.
Delta = Annotated[float, Field(ge=0, le=1e-3)]
Reason = Annotated[str, Field(pattern=r"\w")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


def exactly(threshold: float) -> Fraction:
    """A threshold as it was typed: 0.05 is 1/20, not the nearest binary fraction."""
    return Fraction(str(threshold))


def nearest(word: str, choices: list[str]) -> str:
    return "".join(f' Did you mean "{match}"?' for match in get_close_matches(word, choices, n=1))
