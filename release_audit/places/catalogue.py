"""The user's own stops or towers."""

from typing import Any

import polars as pl

from release_audit.core.columns import Wanted
from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.engine.compiled import Floats
from release_audit.places.geography import Geography, checked_positions
from release_audit.places.lookup import look_up


class Locations(Geography):
    """A catalogue of your own places, such as stops or towers, to use in place of H3 cells.

    `places` is an eager dataframe with one row for each place: an id of any type and, optionally,
    a latitude and a longitude. Columns are found by name when not given.
    """

    def __init__(
        self, places: Any, *, location_id_col: str | None = None, lat_col: str | None = None, lng_col: str | None = None
    ) -> None:
        frame = UserFrame(places, "The catalogue of places")
        given = {"location_id": location_id_col} | ({"lat": lat_col, "lng": lng_col} if lat_col or lng_col else {})
        columns = Wanted(given, optional=("lat", "lng")).find(frame.names)
        table = frame.complete_column(columns["location_id"]).to_frame("place")
        if repeats := len(table) - table["place"].n_unique():
            raise InputError(f"The catalogue of places repeats {repeats:,} ids. Give each place one row.")
        if "lat" in columns:
            table = table.hstack(checked_positions(frame, columns["lat"], columns["lng"]))
        else:
            table = table.with_columns(lat=pl.lit(None, pl.Float64), lng=pl.lit(None, pl.Float64))
        self.table = table.sort("place")
        self.details = self.table.select("place")

    def __len__(self) -> int:
        return len(self.table)

    def look_up(self, ids: pl.Series) -> pl.Series:
        """Each id's row in `table`, or null."""
        return look_up(ids, self.table["place"])

    def scatter(self, places: pl.Series, spot: Floats) -> pl.DataFrame:
        return self.table["lat", "lng"][self.look_up(places)]

    def describe(self, places: pl.Series) -> tuple[pl.DataFrame, list[Any]]:
        table = self.details.hstack(self.table["lat", "lng"])[self.look_up(places)]
        points = ({"type": "Point", "coordinates": at} for at in table["lng", "lat"].iter_rows())
        return table, [None if None in point["coordinates"] else point for point in points]

    def locate(self, visits: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
        if "location" not in visits:
            raise InputError("These visits were read by position, so they have no places of your own.")
        return visits["location"].alias("place"), self.table
