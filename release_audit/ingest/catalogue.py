"""Reads the catalogue of the user's own places that a policy names."""

from pathlib import Path

import polars as pl

from release_audit.errors import InputError, PolicyError
from release_audit.ingest.columns import Wanted
from release_audit.ingest.read import read_table
from release_audit.ingest.values import as_degrees, as_text
from release_audit.places import Locations


def read_catalogue(path: Path) -> Locations:
    """The catalogue, with its ids as text."""
    try:
        table = read_table(path.read_bytes(), Wanted({"location_id": None}, optional=("lat", "lng")))
        ids = as_text(table["location_id"])
        # These ids are published, and a spreadsheet would run such text as a formula.
        if formulas := ids.str.contains(r"^([=+@]|-.*[^\d.])").sum():
            raise InputError(f"{formulas:,} ids start with =, +, - or @. Rename those places.")
        return Locations(pl.DataFrame([ids, *(as_degrees(table[name]) for name in ("lat", "lng") if name in table)]))
    except InputError as error:
        raise PolicyError(f"[release] locations, {path}: {error}") from None
