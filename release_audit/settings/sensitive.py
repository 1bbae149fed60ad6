"""[attributes], [measures] and [inference]: further columns, and what must not be inferred."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from release_audit.settings.section import Risk, Section, Share

DURATION = "duration"  # the measure that comes from a trip's two times, in minutes

_RESERVED = {
    "uid",
    "datetime",
    "place",
    "lat",
    "lng",
    "person",
    "location",
    "location_id",
    "part",
    "row",
    "ragged",
    "reason",
    "promised",
    "south",
    "west",
    "north",
    "east",
}


class Attribute(Section):
    bands: list[float] | None = None
    hierarchy: dict[str, str] | None = None
    sensitive: bool = False

    @model_validator(mode="after")
    def _one_coarsening(self) -> Self:
        if self.bands and (self.hierarchy or self.bands != sorted(set(self.bands))):
            raise ValueError("takes either ascending bands or a hierarchy.")
        return self


class Measure(Section):
    round_to: Annotated[float, Field(ge=1e-6)] = 1


class Inference(Section):
    places: list[str | Annotated[list[float], Field(min_length=2, max_length=2)]] = []
    radius_m: Annotated[float, Field(ge=1, le=10_000)] = 100
    max_confidence: Risk = 0.75
    min_l: Annotated[int, Field(ge=1)] = 2
    max_t: Share | None = None


def check_attributes(attributes: dict[str, Attribute]) -> dict[str, Attribute]:
    if bad := [name for name in attributes if name.lower() in _RESERVED or not re.fullmatch(r"\w[\w ()./-]*", name)]:
        raise ValueError(f"cannot have columns named {bad}. Rename them in the extract.")
    if sum(attribute.sensitive for attribute in attributes.values()) > 1:
        raise ValueError("may mark only one column as sensitive.")
    return attributes


def check_places(inference: Inference, own_places: bool) -> Inference:
    for place in inference.places:
        if isinstance(place, str) != own_places or not (
            isinstance(place, str) or (abs(place[0]) <= 90 and abs(place[1]) <= 180)
        ):
            raise ValueError("places must be [latitude, longitude] pairs or, with [release] locations, ids as text.")
    return inference
