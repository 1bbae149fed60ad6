"""Reads the tables that a policy names, such as the catalogue of the user's own places."""

from pathlib import Path

import polars as pl

from release_audit.core.columns import Wanted
from release_audit.core.errors import InputError, blaming
from release_audit.core.text import read_file
from release_audit.core.values import as_degrees, as_text, publishable_ids
from release_audit.ingest.read import read_table
from release_audit.places import Locations
from release_audit.settings import Release

_KIND = "location_type"
_CATALOGUE = Wanted({"location_id": None}, optional=("lat", "lng"), if_named=(_KIND,))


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
    table = read_side_table(release, "locations", _CATALOGUE)
    if table is None:
        return None
    if _KIND in table:  # In a GTFS stops.txt, nodes and boarding areas need no position, and nobody stops there.
        table = table.filter(~as_text(table[_KIND]).is_in(["3", "4"]).fill_null(False))
    with blaming("locations", release.files["locations"]):
        ids = publishable_ids(table["location_id"])
        return Locations(pl.DataFrame([ids, *(as_degrees(table[name]) for name in ("lat", "lng") if name in table)]))


def catalogue_in(raw: pl.DataFrame) -> Locations:
    """The places that an extract's own rows name."""
    ids = publishable_ids(raw["location_id"].unique()).drop_nulls().unique()
    if ids.is_empty():
        raise InputError("The column that location_id_col names is empty.")
    locations = Locations(ids.to_frame())
    locations.public = False
    return locations
