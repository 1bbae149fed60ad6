"""[input]: how to read an extract."""

from collections.abc import Iterable
from importlib.resources import files
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from release_audit.core.errors import InputError
from release_audit.core.precision import parse_precision
from release_audit.settings.section import Section, Share, nearest

Unit = Literal["person", "trip"]  # what crowds and epsilon are about

FILE_NAME = "file_name"  # as `uid_col`: each file is one person's

_OWN_KEYS = {
    "trips": ("start_", "end_"),
    "taps": ("tap_",),
    "gps": ("stay_minutes",),
}
_OF_VISITS = ("datetime_col", "lat_col", "lng_col", "location_id_col")


class Input(Section):
    uid_col: str | None = None
    datetime_col: str | None = None
    date_col: str | None = None
    lat_col: str | None = None
    lng_col: str | None = None
    location_id_col: str | None = None
    start_time_col: str | None = None
    end_time_col: str | None = None
    start_lat_col: str | None = None
    start_lng_col: str | None = None
    end_lat_col: str | None = None
    end_lng_col: str | None = None
    start_location_id_col: str | None = None
    end_location_id_col: str | None = None
    tap_col: str | None = None
    tap_values: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None
    columns: Annotated[list[str], Field(min_length=3)] | None = None
    shape: Literal["visits", "trips", "taps", "gps"] | None = None
    unit: Unit = "person"
    max_gap: str | None = None
    stay_m: Annotated[float, Field(ge=1, le=100_000)] = 100
    stay_minutes: Annotated[float, Field(gt=0, le=100_000)] = 5
    id_spelling: Literal["exact", "loose"] | None = None
    datetime_format: str | None = None
    datetime_timezone: str | None = None
    timezone: str = "UTC"
    max_quarantined_share: Share = 0.05

    @property
    def kind(self) -> str | None:
        """The `shape`, or the one that the keys imply."""
        keys = self.model_dump(exclude_defaults=True)
        return self.shape or next((shape for shape, own in _OWN_KEYS.items() if _any(keys, own)), None)

    @property
    def names_visits(self) -> bool:
        return any(getattr(self, key) for key in _OF_VISITS)

    @property
    def names_places(self) -> bool:
        return bool(self.location_id_col or self.start_location_id_col or self.end_location_id_col)

    @property
    def has_ends(self) -> bool:
        """Whether trips are in the data, rather than steps between visits."""
        return self.kind in _OWN_KEYS

    @model_validator(mode="after")
    def _keys_of_one_shape(self) -> Self:
        keys = self.model_dump(exclude_defaults=True)
        for shape, own in _OWN_KEYS.items():
            if shape != self.kind and (key := _any(keys, own)):
                raise ValueError(f'has {key}, which is for shape = "{shape}".')
        if self.kind == "trips" and (key := _any(keys, _OF_VISITS)):
            meant = key.replace("datetime", "time")
            raise ValueError(f"has {key}, but a trip has two ends: use start_{meant} and end_{meant}.")
        if self.kind == "gps" and self.location_id_col:
            raise ValueError('has location_id_col, but shape = "gps" needs positions.')
        return self

    @field_validator("max_gap")
    @classmethod
    def _known_length(cls, gap: str | None) -> str | None:
        try:
            return gap and parse_precision(gap)
        except InputError:
            raise ValueError('must be a length of time such as "30m", "2h" or "1d".') from None

    @field_validator("timezone", "datetime_timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone is None or zone == "UTC":
            return zone
        if zone not in (zones := files("tzdata").joinpath("zones").read_text().split()):
            raise ValueError(f'is not a time zone such as "Europe/Paris".{nearest(zone, sorted(zones))}')
        import polars as pl

        try:
            pl.Series(dtype=pl.Datetime).dt.replace_time_zone(zone)
        except pl.exceptions.ComputeError:
            raise ValueError("is a zone that Polars does not know. Name another with the same clock.") from None
        return zone


def _any(keys: Iterable[str], starts: tuple[str, ...]) -> str | None:
    return next((key for key in keys if key.startswith(starts)), None)
