"""An extract's visits: its usable rows within the domain, with their attributes and without repeats."""

from collections.abc import Mapping
from datetime import datetime, time, timedelta
from typing import NamedTuple

import numpy as np
import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaError, SchemaErrors

from release_audit.core.clock import wall_clock
from release_audit.core.errors import GateError, InputError
from release_audit.core.values import as_degrees
from release_audit.ingest.attributes import read_attribute
from release_audit.ingest.rows import Rows, usable_rows
from release_audit.ingest.rules import Rules
from release_audit.places import EDGES, Locations, centres, has_rectangles, within
from release_audit.settings import Policy, Release


class Validated(NamedTuple):
    visits: pl.DataFrame  # `person` (numbered from 0), `datetime`, the position or `location`, and attributes
    ids: pl.DataFrame  # each person's `uid`
    quarantine: pl.DataFrame  # `part`, `row` and `reason`
    counts: dict[str, int]


def validate_rows(
    raw: pl.DataFrame, policy: Policy, locations: Locations | None, more_faults: Mapping[str, pl.Expr] | None = None
) -> Validated:
    if policy.release.bounds and locations is not None and locations.table["lat"].has_nulls():
        raise InputError("With bounds, each place needs a latitude and a longitude. Give them in [release] locations.")
    if has_rectangles(raw):  # A visit is at the centre of its rectangle.
        raw = raw.with_columns(as_degrees(raw[edge]) for edge in EDGES).with_columns(centres())
    usable = usable_rows(raw, Rules.of(policy.input, policy.release.time_precision), locations, more_faults)
    inside = in_domain(usable, policy.release, locations)
    visits = inside.table.drop("part", "row", "ragged", strict=False)
    attributes = (read_attribute(visits[name], visits["person"], how) for name, how in policy.attributes.items())
    visits = _without_repeats(visits.with_columns(attributes))
    _check_schema(visits, policy, locations)
    counts = {
        "rows": len(raw),
        "people": len(usable.ids),
        "quarantined": len(usable.rejected),
        "duplicates": len(inside.table) - len(visits),
        "outside_domain": len(usable.table) - len(inside.table),
    }
    return Validated(visits, inside.ids.to_frame(), usable.rejected, counts)


def in_domain(rows: Rows, release: Release, locations: Locations | None) -> Rows:
    """The rows within the bounds and the period."""
    table, inside = rows.table, pl.repeat(True, len(rows.table), eager=True)
    if release.bounds:
        positions = table if locations is None else locations.table[table["location"]]
        inside &= positions.select(within(release.bounds)).to_series()
    if release.start and release.days:
        start = datetime.combine(release.start, time())
        inside &= wall_clock(table["datetime"]).is_between(start, start + timedelta(release.days), closed="left")
    if not inside.any():
        raise InputError(
            "No row lies within the bounds and period under [release] in the policy. "
            "If it should, latitude and longitude may be swapped: set lat_col and lng_col under [input]."
        )
    return rows.only(inside)


def _without_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Compare in full only the few rows whose hashes repeat."""
    hashes = rows.lazy().select(pl.struct(pl.all()).hash()).collect().to_series()
    ordered = np.sort(hashes.to_numpy())
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return rows
    suspect = hashes.is_in(pl.Series(repeated).implode())
    return pl.concat([rows.filter(~suspect), rows.filter(suspect).unique(maintain_order=True)])


def _check_schema(visits: pl.DataFrame, policy: Policy, locations: Locations | None) -> None:
    """The contract that every later step relies on: these columns alone, typed, complete and in range."""
    columns = {"person": pa.Column(pl.UInt32), "datetime": pa.Column(pl.Datetime("us", policy.input.timezone))}
    columns |= {name: pa.Column(visits[name].dtype) for name in policy.attributes}
    columns |= {edge: pa.Column(pl.Float64) for edge in EDGES if edge in visits}
    if locations is None:
        columns["lat"] = pa.Column(pl.Float64, pa.Check.in_range(-90, 90))
        columns["lng"] = pa.Column(pl.Float64, pa.Check.in_range(-180, 180))
    else:
        columns["location"] = pa.Column(pl.UInt32, pa.Check.lt(len(locations)))
    try:
        pa.DataFrameSchema(columns, strict=True).validate(visits)
        return
    except (SchemaError, SchemaErrors):
        pass  # pandera's message quotes rows, so it is not even chained.
    raise GateError("The validated rows break their schema, which is a fault in release-audit.")
