"""Rectangles between meridians and parallels. In a table of places, a `place` has the four edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from release_audit.engine.compiled import Floats, Keys
from release_audit.engine.numbering import number_rows
from release_audit.places.geography import EDGES, GOLDEN, Geography, in_range, positions_near


@dataclass(frozen=True)
class Rectangles(Geography):
    described_as: str = "rectangles"

    def locate(self, visits: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
        """For visits that come with their rectangles."""
        codes, rows = number_rows(visits.select(EDGES))
        return pl.Series("place", codes), as_places(visits.select(EDGES)[rows])

    def near(self, places: pl.DataFrame, pin: Sequence[float], radius_m: float) -> Keys:
        south, west, north, east = map(pl.col, EDGES)
        past_west, width = (pin[1] - west) % 360, east - west + 360 * (west > east)
        nearer_edge = pl.when(past_west - width < 360 - past_west).then(east).otherwise(west)
        closest = (
            places["place"]
            .struct.unnest()
            .select(
                lat=pl.min_horizontal(pl.max_horizontal(south, pin[0]), north),
                lng=pl.when(past_west <= width).then(pin[1]).otherwise(nearer_edge),
            )
        )
        return positions_near(closest, pin, radius_m)

    def scatter(self, places: pl.Series, spot: Floats) -> pl.DataFrame:
        south, west, north, east = places.struct.unnest().select(EDGES).to_numpy().T
        lng = west + (east - west) % 360 * (spot * 1_000 * GOLDEN % 1)
        return pl.DataFrame({"lat": south + (north - south) * spot, "lng": (lng + 180) % 360 - 180})

    @property
    def name(self) -> str:
        return self.described_as

    @property
    def columns(self) -> dict[str, str]:
        columns = {edge: f"The rectangle's {edge} edge, in degrees." for edge in EDGES}
        return columns | {"east": f"{columns['east']} It is below west across the date line."}


def has_rectangles(table: pl.DataFrame) -> bool:
    return EDGES[0] in table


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


def as_places(table: pl.DataFrame) -> pl.DataFrame:
    """A table with any four edges as one `place`, and its centre."""
    return (
        table.select(pl.exclude(EDGES), pl.struct(EDGES).alias("place"), *centres()) if has_rectangles(table) else table
    )


def as_published(table: pl.DataFrame) -> pl.DataFrame:
    """The reverse of `as_places`."""
    return table.drop("lat", "lng").unnest("place") if table["place"].dtype == pl.Struct else table
