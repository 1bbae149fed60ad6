"""Rectangles as GeoJSON (RFC 7946), with one feature for each row."""

from pathlib import Path

import polars as pl

from release_audit.places import EDGES


def write_geojson(table: pl.LazyFrame, path: Path) -> None:
    """The other columns become properties. A rectangle across the date line is cut in two there."""
    west, east = pl.col("west"), pl.col("east")
    whole = pl.concat_str(pl.lit('"Polygon","coordinates":'), _ring(west, east))
    parts = pl.format('"MultiPolygon","coordinates":[{},{}]', _ring(west, pl.lit(180)), _ring(pl.lit(-180), east))
    feature = pl.concat_str(
        pl.when(pl.int_range(pl.len()) > 0).then(pl.lit(",")).otherwise(pl.lit("")),
        pl.lit('{"type":"Feature","geometry":{"type":'),
        pl.when(west <= east).then(whole).otherwise(parts),
        pl.lit('},"properties":'),
        pl.struct(pl.exclude(EDGES)).struct.json_encode(),
        pl.lit("}"),
    )
    with path.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[\n')
        file.flush()
        table.select(feature).sink_csv(file, include_header=False, quote_style="never")
        file.write(b"]}\n")


def _ring(west: pl.Expr, east: pl.Expr) -> pl.Expr:
    south, north = pl.col("south"), pl.col("north")
    corners = (west, south, east, south, east, north, west, north, west, south)
    return pl.format("[[[{},{}],[{},{}],[{},{}],[{},{}],[{},{}]]]", *corners)
