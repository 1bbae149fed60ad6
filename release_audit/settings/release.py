"""[release]: the form to publish, and its precision."""

from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from release_audit.core.precision import parse_precision, start_of_bucket
from release_audit.settings.section import Section

if TYPE_CHECKING:
    import polars as pl

# A file's path is relative to the policy, and its content is part of the policy.
File = Annotated[str | None, "file"]
Day = Annotated[date, Field(strict=False, ge=date(1900, 1, 1), lt=date(2200, 1, 1))]


class Release(Section):
    """The keys that every form has. Each form adds its own in a subclass."""

    form: str = "trajectories"
    time_precision: str = "hour"
    bounds: Annotated[list[float], Field(min_length=4, max_length=4)] | None = None
    start: Day | None = None
    days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    months: Annotated[int, Field(ge=1, le=1_200)] | None = None
    advance: Literal["name", "arrival"] | None = None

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
    def _whole_period(self) -> Self:
        length = self.days or self.months
        if self.days and self.months:
            raise ValueError("takes days or months, not both.")
        if self.advance == "name":
            if length is None:
                raise ValueError('needs days or months with advance = "name".')
        elif (self.start is None) != (length is None) or (self.advance and not length):
            raise ValueError("needs start and days together, or start and months.")
        if self.months and self.start and self.start.day > 28:
            raise ValueError("needs a start on a day that every month has, with months.")
        return self

    def after(self, periods: int) -> date:
        """The first day of the period that comes so many after this one."""
        assert self.start
        years, month = divmod(self.start.month - 1 + periods * (self.months or 0), 12)
        return self.start.replace(self.start.year + years, month + 1) + timedelta(periods * (self.days or 0))

    @property
    def period(self) -> tuple[datetime, datetime] | None:
        """Its edges by the local clock, if it has one."""
        return (datetime.combine(self.start, time()), datetime.combine(self.after(1), time())) if self.start else None

    def buckets(self, times: "pl.Series") -> "pl.Series":
        """The start of each time's bucket."""
        return start_of_bucket(times, self.time_precision, self.start)

    @property
    def when(self) -> str:
        """Its times, in a few words."""
        return self.time_precision

    @property
    def files(self) -> dict[str, str]:
        """The keys that name a file."""
        return {key: name for key, name in self if name and "file" in type(self).model_fields[key].metadata}

    @property
    def resolution(self) -> int | None:
        """That of H3 cells about as large as its places; None for the user's own."""
        return None

    @property
    def grid(self) -> tuple[object, ...]:
        """What two releases must share to have the same places and buckets."""
        return self.resolution, self.time_precision

    @property
    def applied(self) -> dict[str, object]:
        """The keys that shape the table, for its readers. A file's name and content are private."""
        return self.model_dump(mode="json", exclude_none=True, exclude=set(self.files))


class Celled(Release):
    """Places are H3 cells, or the user's own."""

    h3_resolution: Annotated[int, Field(ge=0, le=15)] = 12
    locations: File = None

    @property
    def resolution(self) -> int | None:
        return None if self.locations else self.h3_resolution

    @property
    def applied(self) -> dict[str, object]:
        return {
            key: value
            for key, value in super().applied.items()
            if key != "h3_resolution" or self.resolution is not None
        }


class Pseudonymous(Release):
    pseudonyms: Literal["per_release", "per_week", "per_day"] = "per_release"
    suppress: bool = False
