"""Reads the tables that a policy names, such as the catalogue of the user's own places."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from release_audit.core.columns import ABOUT, END, Wanted
from release_audit.core.errors import InputError, blaming
from release_audit.core.text import read_file
from release_audit.core.values import as_degrees, as_text, publishable_ids
from release_audit.ingest.read import read_table
from release_audit.places import Locations, in_range
from release_audit.settings import Release

_KIND = "location_type"
_CATALOGUE = Wanted({"location_id": None}, optional=("lat", "lng"), details=("name",), if_named=(_KIND,))


def read_side_table(release: Release, key: str, wanted: Wanted) -> pl.DataFrame | None:
    """The table that a key of [release] names, if it names one."""
    if (path := release.files.get(key)) is None:
        return None
    with blaming(key, path):
        table = read_table(read_file(Path(path)), wanted)
        if ragged := table["ragged"].sum():
            raise InputError(f"{ragged:,} rows have the wrong number of fields.")
        if table.is_empty():
            raise InputError("It has no rows.")
    return table


def read_catalogue(release: Release) -> Locations | None:
    """The catalogue, with its ids as text."""
    wider = () if "zones" in release.files else tuple(getattr(release, "hierarchy", ()))
    table = read_side_table(release, "locations", replace(_CATALOGUE, attributes=wider))
    if table is None:
        return None
    if _KIND in table:  # In a GTFS stops.txt, nodes and boarding areas need no position, and nobody stops there.
        table = table.filter(~as_text(table[_KIND]).is_in(["3", "4"]).fill_null(False))
    with blaming("locations", release.files["locations"]):
        ids = publishable_ids(table["location_id"]).alias("place")
        positions = [as_degrees(table[name]) for name in ("lat", "lng") if name in table]
        locations = Locations(pl.DataFrame([ids, *positions]))
        details = [as_text(table[name]) for name in ("name", *wider) if name in table]
    locations.details = pl.DataFrame([ids, *{each.name: each for each in details}.values()]).sort("place")
    return locations


def catalogue_in(raw: pl.DataFrame) -> Locations:
    """The places that an extract's own rows name, each with the name and position that most of them give it."""
    about = {
        ABOUT + role: role for role in ("name", "lat", "lng") if {ABOUT + role, END + ABOUT + role} <= {*raw.columns}
    }
    ends = [
        raw.group_by(pl.col(end + own).alias(role) for own, role in ({"location_id": "place"} | about).items()).len()
        for end in ("", END)
        if end + "location_id" in raw
    ]
    said = pl.concat(pl.DataFrame([*map(_clean, end.drop("len")), end["len"]]) for end in ends).drop_nulls("place")
    if said.is_empty():
        raise InputError("The column of place ids is empty.")
    table = said.select(pl.col("place").unique().sort())
    for roles in (["name"], ["lat", "lng"]):
        if roles[0] in said:
            table = table.join(_usual(said, roles), "place", "left", maintain_order="left")
    return own_catalogue(table)


def own_catalogue(table: pl.DataFrame) -> Locations:
    """One that was taken from the data. It has positions only if every place has."""
    placed = {"lat", "lng"} <= {*table.columns} and not table["lat"].has_nulls()
    locations = Locations(table.select("place", *["lat", "lng"] * placed))
    locations.details, locations.public = table.drop("lat", "lng", strict=False), False
    return locations


def _clean(values: pl.Series) -> pl.Series:
    return {"place": publishable_ids, "name": as_text}.get(values.name, as_degrees)(values)


def _usual(said: pl.DataFrame, roles: list[str]) -> pl.DataFrame:
    """What one row says of a place may be about its rider, such as where they parked. What most say is not."""
    if roles == ["name"]:
        counted = said.group_by("place", "name").agg(pl.sum("len"))
        return counted.filter(2 * pl.col("len") > pl.sum("len").over("place")).drop("len")
    said = said.filter(in_range(pl.col("lat"), pl.col("lng")), (pl.col("lat") != 0) | (pl.col("lng") != 0))
    middle = (pl.col(role).repeat_by("len").list.explode().median().round(4) for role in roles)
    return said.group_by("place").agg(middle)
