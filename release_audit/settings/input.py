"""[input]: how to read an extract."""

from importlib.resources import files
from typing import Annotated, Literal

from pydantic import Field, field_validator

from release_audit.settings.section import Section, Share, nearest


class Input(Section):
    uid_col: str | None = None
    datetime_col: str | None = None
    date_col: str | None = None
    lat_col: str | None = None
    lng_col: str | None = None
    location_id_col: str | None = None
    columns: Annotated[list[str], Field(min_length=3)] | None = None
    shape: Literal["visits"] | None = None
    id_spelling: Literal["exact", "loose"] | None = None
    datetime_format: str | None = None
    datetime_timezone: str | None = None
    timezone: str = "UTC"
    max_quarantined_share: Share = 0.05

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
