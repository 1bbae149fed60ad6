"""Validates an extract's rows: bad ones are quarantined with a reason, repeats are dropped."""

from collections.abc import Mapping
from datetime import datetime, time, timedelta
from typing import NamedTuple

import numpy as np
import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaError, SchemaErrors

from release_audit.core.clock import wall_clock
from release_audit.core.errors import GateError, InputError
from release_audit.core.values import as_degrees, as_text
from release_audit.engine.numbering import number_column
from release_audit.ingest.attributes import read_attribute
from release_audit.ingest.dating import read_times
from release_audit.ingest.people import number_people
from release_audit.places import EDGES, Locations, centres, in_range, is_rectangle, within
from release_audit.settings import Policy, Release

_LAT, _LNG = pl.col("lat"), pl.col("lng")

# What makes a row bad, in the order in which reasons are given.
_FAULTS = {
    "wrong number of fields": pl.col("ragged"),
    "no person id": pl.col("uid").is_null(),
    "unreadable time": pl.col("datetime").is_null(),
}
_POSITION_FAULTS = {
    "no position": ~(_LAT.is_finite() & _LNG.is_finite()).fill_null(False),
    "position out of range": ~in_range(_LAT, _LNG),
    # Devices report (0, 0) when they have no fix. Kept, it would be a place where strangers form a crowd.
    "position (0, 0)": (_LAT == 0) & (_LNG == 0),
}
_CATALOGUE_FAULTS = {"place not in the catalogue": pl.col("location").is_null()}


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
    uid, ids = number_people(raw["uid"], policy.input.id_spelling)
    rows = _parse(raw.with_columns(uid=uid), policy, locations)
    faults = _FAULTS | ({"no rectangle": ~is_rectangle()} if "south" in raw else {})
    faults |= (_POSITION_FAULTS if locations is None else _CATALOGUE_FAULTS) | dict(more_faults or {})
    bad = rows.lazy().select(pl.any_horizontal(faults.values())).collect().to_series()
    reason = pl.coalesce(pl.when(fault).then(pl.lit(name)) for name, fault in faults.items())
    rejected = rows.filter(bad).with_columns(reason=reason)
    if len(rejected) == len(rows) or len(rejected) / len(rows) > policy.input.max_quarantined_share:
        raise InputError(_too_many_bad_rows(rejected, len(rows), policy))

    usable = rows.filter(~bad).drop("part", "row", "ragged")
    inside = usable.filter(_in_domain(policy.release, usable["datetime"]))
    if inside.is_empty():
        raise InputError(
            "No row lies within the bounds and period under [release] in the policy. "
            "If it should, latitude and longitude may be swapped: set lat_col and lng_col under [input]."
        )
    person, people = number_column(inside["uid"])
    visits = inside.select(pl.Series("person", person), pl.exclude("uid"))
    visits = visits.with_columns(
        read_attribute(visits[name], visits["person"], how) for name, how in policy.attributes.items()
    )
    visits = _without_repeats(visits if locations is None else visits.drop("lat", "lng"))
    _check_schema(visits, policy, locations)
    counts = {
        "rows": len(rows),
        "people": len(people) if len(inside) == len(usable) else usable["uid"].n_unique(),
        "quarantined": len(rejected),
        "duplicates": len(inside) - len(visits),
        "outside_domain": len(usable) - len(inside),
    }
    quarantine = rejected.select("part", "row", "reason").sort("part", "row")
    return Validated(
        visits,
        (inside["uid"][people] if ids is None else ids.gather(inside["uid"][people])).to_frame("uid"),
        quarantine,
        counts,
    )


def _parse(raw: pl.DataFrame, policy: Policy, locations: Locations | None) -> pl.DataFrame:
    rows = read_times(raw, policy.input)
    if "south" in raw:
        return rows.with_columns(as_degrees(raw[edge]) for edge in EDGES).with_columns(centres())
    if locations is None:
        return rows.with_columns(as_degrees(raw["lat"]), as_degrees(raw["lng"]))
    location = locations.look_up(as_text(raw["location_id"]))
    return rows.drop("location_id").with_columns(locations.table.select("lat", "lng")[location], location=location)


def _without_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Compare in full only the few rows whose hashes repeat."""
    hashes = rows.lazy().select(pl.struct(pl.all()).hash()).collect().to_series()
    ordered = np.sort(hashes.to_numpy())
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return rows
    suspect = hashes.is_in(pl.Series(repeated).implode())
    return pl.concat([rows.filter(~suspect), rows.filter(suspect).unique(maintain_order=True)])


def _in_domain(release: Release, times: pl.Series) -> pl.Expr:
    inside = pl.lit(True)
    if release.bounds:
        inside &= within(release.bounds)
    if release.start and release.days:
        start = datetime.combine(release.start, time())
        inside &= pl.lit(wall_clock(times)).is_between(start, start + timedelta(release.days), closed="left")
    return inside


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


def _too_many_bad_rows(rejected: pl.DataFrame, total: int, policy: Policy) -> str:
    lines = [
        f"{len(rejected):,} of {total:,} rows are unusable; "
        f"[input] max_quarantined_share allows {policy.input.max_quarantined_share:.0%}."
    ]
    found = rejected.sort("part", "row").group_by("reason").agg(pl.len(), pl.col("row").head(3))
    for reason, count, rows in found.sort("len", "reason", descending=True).iter_rows():
        lines.append(f"  {count:,} with {reason}: rows {', '.join(map(str, rows))}{', ...' if count > 3 else ''}")
    share = rejected.select(
        swapped=((_LAT.abs() > 90) & in_range(_LNG, _LAT)).sum(),
        projected=(((_LAT.abs() > 360) | (_LNG.abs() > 360)) & (_LAT + _LNG).is_finite()).sum(),
        nobody=(pl.col("reason") == "no person id").sum(),
        times=(pl.col("reason") == "unreadable time").sum(),
    ).row(0, named=True)
    hints = {
        "swapped": "Latitude and longitude look swapped. Set lat_col and lng_col under [input].",
        "projected": "The coordinates look projected, such as metres, or scaled, such as degrees times 10^7. "
        "Convert them to degrees (WGS 84).",
        "nobody": "A placeholder, such as all zeros or NULL, is no id: many people share it. To leave those rows out, "
        "raise max_quarantined_share.",
        "times": 'Set datetime_format under [input] to match the times, such as "%d/%m/%Y %H:%M".',
    }
    return "\n".join(lines + [hint for name, hint in hints.items() if 2 * share[name] > len(rejected)])
