"""[release]: the form to publish, and its precision."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from release_audit.core.precision import parse_precision, start_of_bucket
from release_audit.forms import FORMS
from release_audit.settings.section import Delta, Risk, Section, nearest

if TYPE_CHECKING:
    import polars as pl


# Keys of [release] that name a file. Its path is relative to the policy, and its content is part of the policy.
FILE_KEYS = ("locations", "zones", "privacy_levels", "prior")


class Release(Section):
    form: str = "trajectories"
    h3_resolution: Annotated[int, Field(ge=0, le=15)] = 12
    locations: str | None = None
    time_precision: str = "hour"
    pseudonyms: Literal["per_release", "per_week", "per_day"] = "per_release"
    suppress: bool = False
    bounds: Annotated[list[float], Field(min_length=4, max_length=4)] | None = None
    start: Annotated[date, Field(strict=False, ge=date(1900, 1, 1), lt=date(2200, 1, 1))] | None = None
    days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    advance: Literal["name", "arrival"] | None = None

    min_count: Annotated[int, Field(ge=1, le=10**9)] | None = None
    sticky_noise: bool = False
    series: bool = False

    epsilon: Annotated[float, Field(ge=0.001, le=1_000)] = 0.3
    delta: Delta = 1e-7
    mechanism: Literal["auto", "fourier", "laplace"] = "auto"
    zones: str | None = None
    zone_id: str | None = None
    chosen_from_data: bool = False

    cell_m: Annotated[float, Field(ge=1, le=10_000)] = 200
    partitioning: Literal["crp", "irp", "iip"] = "crp"
    max_location_probability: Risk = 0.0625
    privacy_levels: str | None = None
    prior: str | None = None

    @field_validator("form")
    @classmethod
    def _known_form(cls, form: str) -> str:
        if form not in FORMS:
            raise ValueError(f"must be one of {', '.join(FORMS)}.{nearest(form.lower(), list(FORMS))}")
        return form

    @field_validator("time_precision")
    @classmethod
    def _known_precision(cls, precision: str) -> str:
        parse_precision(precision)
        return precision.strip().lower()

    @field_validator("bounds")
    @classmethod
    def _on_the_globe(cls, bounds: list[float] | None) -> list[float] | None:
        if bounds and not (-90 <= bounds[0] < bounds[2] <= 90 and abs(bounds[1]) <= 180 and abs(bounds[3]) <= 180):
            raise ValueError("must be [south, west, north, east] in degrees, with south below north.")
        return bounds

    @model_validator(mode="after")
    def _delta_for_gaussian_noise(self) -> Self:
        if self.delta < 1e-30 and self.mechanism != "laplace":
            raise ValueError('needs a delta of at least 1e-30, unless mechanism is "laplace".')
        return self

    @model_validator(mode="after")
    def _whole_period(self) -> Self:
        if self.advance == "name":
            if self.days is None:
                raise ValueError('needs days with advance = "name".')
        elif (self.start is None) != (self.days is None) or (self.advance and not self.days):
            raise ValueError("needs start and days together.")
        return self

    def buckets(self, times: "pl.Series") -> "pl.Series":
        """The start of each time's bucket."""
        return start_of_bucket(times, self.time_precision, self.start)
