"""Reads a caller's frame by the rules for files."""

from typing import Any

import polars as pl

from release_audit.core.clock import zone_of
from release_audit.core.columns import Picked, Wanted
from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.ingest.dating import completed
from release_audit.ingest.positions import with_positions
from release_audit.ingest.rows import Rows, usable_rows
from release_audit.ingest.rules import Rules
from release_audit.places import Locations

_NO_KEYS = (
    "This function reads no policy. Where it has no such argument, correct the frame instead: drop, rename or convert "
    "columns, or number the people."
)


def pick(frame: UserFrame, wanted: Wanted) -> Picked:
    """The wanted columns as they stand."""
    columns = wanted.find(frame.names)
    return Picked(pl.DataFrame({role: frame.column(name) for role, name in columns.items()}), columns, frame.names)


def read_frame(frame: UserFrame, wanted: Wanted, rules: Rules, locations: Locations | None) -> tuple[Picked, Rows]:
    """For a function that takes no keys of [input]: no row may be bad, and times stay on their own clock."""
    try:
        picked = pick(frame, wanted)
        if "datetime" in picked.rows:
            zone = zone_of(picked.rows["datetime"]) or "UTC"
            rules = rules._replace(datetime_col=wanted.given["datetime"], timezone=zone, datetime_timezone=zone)
        return picked, usable_rows(completed(picked, rules), rules, locations)
    except InputError as error:
        if "[input]" not in str(error) and "shape =" not in str(error):
            raise
        raise InputError(f"{error}\n{_NO_KEYS}") from None


def columns_of(table: Any, argument: str, wanted: Wanted) -> pl.DataFrame | None:
    """The wanted columns of a further frame, if one was given."""
    return None if table is None else with_positions(pick(UserFrame(table, argument), wanted))
