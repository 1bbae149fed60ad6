"""[input]: how to read an extract."""

from typing import Annotated
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from release_audit.policy.section import Section, Share, nearest


class Input(Section):
    uid_col: str | None = None
    datetime_col: str | None = None
    lat_col: str | None = None
    lng_col: str | None = None
    location_id_col: str | None = None
    columns: Annotated[list[str], Field(min_length=3)] | None = None
    datetime_format: str | None = None
    timezone: str = "UTC"
    max_quarantined_share: Share = 0.05

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in (zones := available_timezones()):
            raise ValueError(f'is not a time zone such as "Europe/Paris".{nearest(zone, sorted(zones))}')
        return zone
