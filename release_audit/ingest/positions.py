"""Completes positions from what stands beside them: a hemisphere, or a sign or scale in a column's name."""

import re

import polars as pl

from release_audit.core.columns import HEMISPHERE, Picked
from release_audit.core.errors import InputError
from release_audit.core.values import as_degrees, as_text

_SIDES = {"lat": (["N", "NORTH"], ["S", "SOUTH"]), "lng": (["E", "EAST"], ["W", "WEST"])}


def with_positions(picked: Picked) -> pl.DataFrame:
    """The rows, with `lat` and `lng` signed and in degrees if more than their own values says how."""
    rows = picked.rows
    columns = {role: rows[role] for role in rows.columns}
    hemispheres = [as_text(columns.pop(role)).str.to_uppercase() for role in rows.columns if HEMISPHERE in role]
    for role, (positive, negative) in _SIDES.items():
        if role not in rows:
            continue
        name, values = picked.columns[role].upper(), rows[role]
        unit = re.findall(r"[A-Z]+", "".join(re.findall(r"[(\[].*", name)))
        if {"RAD", "RADIANS"} & set(unit):
            raise InputError("The positions are in radians. Convert them to degrees (WGS 84).")
        if (scale := re.search(r"E([567])$", name)) and (as_degrees(values).abs() > 180).any():
            values = as_degrees(values) / 10 ** int(scale[1])
        if set(unit) & set(negative) and not set(unit) & set(positive) and not (as_degrees(values) < 0).any():
            values = -as_degrees(values)
        for side in hemispheres:
            if side.is_in(negative).any():
                values = as_degrees(values)
                values = (-values.abs()).zip_with(side.is_in(negative).fill_null(False), values)
                values = values.set(~side.is_in(positive + negative).fill_null(False), None)
        columns[role] = values
    return pl.DataFrame(columns)
