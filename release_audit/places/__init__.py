"""Places: H3 cells, or the user's own stops and towers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import polars_h3

from release_audit.core.columns import Wanted
from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.engine.arrays import gather, number, rank
from release_audit.engine.compiled import Ids

EDGES = ("south", "west", "north", "east")  # of a rectangle. West exceeds east across the date line.
POSITION = ("lat", "lng", "location", *EDGES)  # the columns that may say where a validated visit was

_SAMPLE = 2_048
_EARTH_RADIUS_M = 6_371_008.8


def in_range(lat: pl.Expr, lng: pl.Expr) -> pl.Expr:
    """H3 would wrap latitude 95 to a valid cell, so every position passes this first."""
    return (lat.is_between(-90, 90) & lng.is_between(-180, 180)).fill_null(False)


def within(bounds: Sequence[float]) -> pl.Expr:
    """Whether `lat` and `lng` lie in [south, west, north, east]. West may exceed east, across the date line."""
    (south, west, north, east), lng = bounds, pl.col("lng")
    across = lng.is_between(west, east) if west <= east else (lng >= west) | (lng <= east)
    return pl.col("lat").is_between(south, north) & across


def is_rectangle() -> pl.Expr:
    south, west, north, east = map(pl.col, EDGES)
    return in_range(south, west) & in_range(north, east) & (south <= north).fill_null(False)


def contains(lat: pl.Expr, lng: pl.Expr) -> pl.Expr:
    """Whether each rectangle holds a position. Like a cell, it includes its south and west edges."""
    south, west, north, east = map(pl.col, EDGES)
    return lat.is_between(south, north, "left") & ((lng - west) % 360 < (east - west) + 360 * (west > east))


def centres() -> list[pl.Expr]:
    """The `lat` and `lng` in the middle of each rectangle."""
    south, west, north, east = map(pl.col, EDGES)
    middle = (west + east) / 2 + 180 * (west > east)
    return [((south + north) / 2).alias("lat"), (middle - 360 * (middle > 180)).alias("lng")]


def distance_m(lat: str, lng: str, other_lat: str, other_lng: str) -> pl.Expr:
    """The great-circle distance between two pairs of columns."""
    a, b, across = pl.col(lat).radians(), pl.col(other_lat).radians(), (pl.col(lng) - pl.col(other_lng)).radians()
    haversine = ((a - b) / 2).sin() ** 2 + a.cos() * b.cos() * (across / 2).sin() ** 2
    return 2 * _EARTH_RADIUS_M * haversine.clip(0, 1).sqrt().arcsin()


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


def index_cells(positions: pl.DataFrame, h3_resolution: int) -> tuple[Ids, pl.Series]:
    """Number the H3 cells of valid positions in ascending order. Returns each row's code and each code's cell.

    Cells always come from positions: a finer cell's parent is another cell for about 6% of points.
    """
    cell = polars_h3.latlng_to_cell("lat", "lng", h3_resolution, return_dtype=pl.Int64)
    repeated = _repeated_positions(positions)
    if repeated is not None:
        positions = positions.select("lat", "lng")[repeated[1]]
    codes, cells, _ = rank(positions.lazy().select(cell).collect().to_series().to_numpy())
    return codes if repeated is None else gather(codes, repeated[0]), pl.Series("place", cells)


def _repeated_positions(positions: pl.DataFrame) -> tuple[Ids, Ids] | None:
    """Where positions repeat, as venues and towers do: each row's position, and a row for each position."""
    sample = positions["lat"].gather_every(len(positions) // _SAMPLE + 1)
    if sample.n_unique() > 0.95 * len(sample):
        return None
    lat, lng = (positions[name].to_numpy().view(np.int64) for name in ("lat", "lng"))
    codes, _, rows = number(lat * 1_000_003 + lng)
    # Equal keys and equal latitudes imply equal longitudes.
    return (codes, rows) if np.array_equal(lat.take(rows).take(codes), lat) else None


def describe_cells(cells: pl.Series) -> pl.DataFrame:
    """Each cell's index as text, and its centre."""
    return (
        cells.cast(pl.UInt64)
        .to_frame("cell")
        .select(
            place=polars_h3.int_to_str("cell"), lat=polars_h3.cell_to_lat("cell"), lng=polars_h3.cell_to_lng("cell")
        )
    )


class Locations:
    """A catalogue of your own places, such as stops or towers, to use in place of H3 cells.

    `places` is an eager dataframe with one row for each place: an id of any type and, optionally,
    a latitude and a longitude. Columns are found by name when not given.
    """

    public = True  # False if it was taken from the visits, and so shows where somebody went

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

    def __len__(self) -> int:
        return len(self.table)

    def look_up(self, ids: pl.Series) -> pl.Series:
        """Each id's row in `table`, or null."""
        return look_up(ids, self.table["place"])


def index_places(
    visits: pl.DataFrame, h3_resolution: int, locations: Locations | None
) -> tuple[pl.Series, pl.DataFrame]:
    """Each validated visit's place number, and the table of those places: `place`, `lat` and `lng`."""
    if locations is not None:
        if "location" not in visits:
            raise InputError("These visits were read by position, so they have no places of your own.")
        return visits["location"].alias("place"), locations.table
    place, cells = index_cells(visits, h3_resolution)
    return pl.Series("place", place), describe_cells(cells)


def as_places(rectangles: pl.DataFrame) -> pl.DataFrame:
    """A table with the four edges as one `place`, and its centre."""
    return rectangles.select(pl.exclude(EDGES), pl.struct(EDGES).alias("place"), *centres())


def number_among(values: pl.Series, among: pl.Series) -> pl.Series:
    """As `look_up`, but a value that is not there gets a number of its own, after those and in order."""
    found = look_up(values, among)
    return found.fill_null(values.set(found.is_not_null(), None).rank("dense") + len(among) - 1).cast(pl.UInt32)


def look_up(values: pl.Series, among: pl.Series) -> pl.Series:
    """Each value's position among distinct values, or null. The number 7 is not the text "7"."""
    if values.dtype.is_numeric() and among.dtype.is_numeric():
        cast = values.cast(among.dtype, strict=False)
        values = cast.set((cast.cast(values.dtype, strict=False) != values).fill_null(True), None)
    elif values.dtype != among.dtype:
        return pl.repeat(None, len(values), dtype=pl.UInt32, eager=True)
    return values.to_frame("id").join(among.to_frame("id").with_row_index(), "id", "left", maintain_order="left")[
        "index"
    ]
