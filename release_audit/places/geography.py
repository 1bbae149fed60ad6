"""Positions, and the one interface to the kinds of place that they can be put in."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import degrees, radians
from typing import Any

import numpy as np
import polars as pl

from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.core.sampling import evenly
from release_audit.engine.compiled import Floats, Keys, Mask

EDGES = ("south", "west", "north", "east")  # of a rectangle. West exceeds east across the date line.
POSITION = ("lat", "lng", "location", *EDGES)  # the columns that may say where a validated visit was
EARTH_RADIUS_M = 6_371_008.8
DEGREE_M = radians(EARTH_RADIUS_M)  # of latitude
GOLDEN = (5**0.5 - 1) / 2  # Its multiples cover the range from 0 to 1 more evenly than any other's.


class Geography(ABC):
    """A kind of place. A *table of places* has each one's `place`, and its centre as `lat` and `lng`."""

    public = True  # False if its places were taken from the visits, and so show where somebody went
    # Of one's own places: the table of them all; and each `place` with any `name`, and the wider places that it lies in
    table: pl.DataFrame
    details: pl.DataFrame

    @abstractmethod
    def locate(self, visits: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
        """Each validated visit's row, or null, in a table of places; and that table."""

    def near(self, places: pl.DataFrame, pin: Sequence[float], radius_m: float) -> Keys:
        """The rows of the places that come so close to a position."""
        return positions_near(places, pin, radius_m)

    def holding(self, places: pl.DataFrame, location_id: str) -> Mask:
        """Which rows are, or hold, one of the user's own places."""
        return (places["place"] == location_id).to_numpy()

    @abstractmethod
    def scatter(self, places: pl.Series, spot: Floats) -> pl.DataFrame:
        """A position in each of some places. Even `spot`s, from 0 to 1, cover a place evenly."""

    def has(self, places: pl.Series) -> pl.Series:
        """Which of some labels are its own places, and not wider ones."""
        return places.is_in(self.table["place"].implode())

    def describe(self, places: pl.Series) -> tuple[pl.DataFrame, list[Any]]:
        """For a release's readers: a table of these places with their names, and each one's GeoJSON geometry."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return "own places"

    @property
    def columns(self) -> dict[str, str]:
        """How its places are published."""
        return {
            "place": "One of the publisher's own places.",
            "lat": "The latitude of the place's centre, in degrees.",
            "lng": "The longitude of the place's centre, in degrees.",
        }


def in_range(lat: pl.Expr, lng: pl.Expr) -> pl.Expr:
    """H3 would wrap latitude 95 to a valid cell, so every position passes this first."""
    return (lat.is_between(-90, 90) & lng.is_between(-180, 180)).fill_null(False)


def within(bounds: Sequence[float]) -> pl.Expr:
    """Whether `lat` and `lng` lie in [south, west, north, east]. West may exceed east, across the date line."""
    (south, west, north, east), lng = bounds, pl.col("lng")
    across = lng.is_between(west, east) if west <= east else (lng >= west) | (lng <= east)
    return pl.col("lat").is_between(south, north) & across


def distance_m(lat: str, lng: str, other_lat: str, other_lng: str) -> pl.Expr:
    """The great-circle distance between two pairs of columns."""
    a, b, across = pl.col(lat).radians(), pl.col(other_lat).radians(), (pl.col(lng) - pl.col(other_lng)).radians()
    haversine = ((a - b) / 2).sin() ** 2 + a.cos() * b.cos() * (across / 2).sin() ** 2
    return 2 * EARTH_RADIUS_M * haversine.clip(0, 1).sqrt().arcsin()


def width_m(positions: pl.DataFrame) -> float:
    """How far across most of some positions lie. Infinite if they are not known."""
    some = evenly(positions.select("lat", "lng"), 20_000)
    if some["lat"].has_nulls():
        return float("inf")
    around = (pl.col("lng") - pl.first("lng") + 180) % 360 - 180
    middle = some.with_columns(to_lat=pl.median("lat"), to_lng=around.median() + pl.first("lng"))
    return 2 * float(middle.select(distance_m("lat", "lng", "to_lat", "to_lng").quantile(0.99, "higher")).item())


def checked_positions(frame: UserFrame, lat_col: str, lng_col: str) -> pl.DataFrame:
    """The `lat` and `lng` of a caller's frame; an error if any is missing or out of range."""
    positions = pl.DataFrame({"lat": frame.column(lat_col), "lng": frame.column(lng_col)}).cast(
        pl.Float64, strict=False
    )
    if bad := positions.select((~in_range(pl.col("lat"), pl.col("lng"))).sum()).item():
        raise InputError(
            f"Columns {lat_col!r} and {lng_col!r} are empty or out of range in {bad:,} rows. "
            "They must be degrees: latitude from -90 to 90, longitude from -180 to 180."
        )
    return positions


def positions_near(positions: pl.DataFrame, pin: Sequence[float], radius_m: float) -> Keys:
    # Latitude alone rules out nearly every row, without trigonometry.
    band = ((positions["lat"] - pin[0]).abs() <= degrees(radius_m / EARTH_RADIUS_M)).arg_true()
    near = positions.select("lat", "lng")[band].with_columns(pin_lat=pin[0], pin_lng=pin[1])
    within = near.select(distance_m("lat", "lng", "pin_lat", "pin_lng") <= radius_m).to_series()
    return band.filter(within).to_numpy().astype(np.int64)
