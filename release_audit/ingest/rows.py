"""The rules that every table of visits passes, be it a file or a frame: who, when, where, and which rows are bad."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from release_audit.core.columns import ABOUT, END
from release_audit.core.errors import InputError
from release_audit.core.values import as_degrees, as_text
from release_audit.engine.arrays import gather
from release_audit.engine.compiled import Ids
from release_audit.engine.numbering import number_column, number_nullable
from release_audit.ingest.dating import read_times
from release_audit.ingest.people import number_people
from release_audit.ingest.rules import Rules
from release_audit.ingest.taps import TAP_IN
from release_audit.places import EDGES, Locations, in_range, is_rectangle, look_up

_LAT, _LNG, _END_LAT, _END_LNG = map(pl.col, ("lat", "lng", END + "lat", END + "lng"))
_UNENDED = "<unended>"
_NONE_REJECTED = pl.DataFrame(schema={"part": pl.UInt32, "row": pl.UInt32, "reason": pl.String})

# What makes a row bad, in the order in which reasons are given. Each applies to tables that have its column.
_FAULTS = {
    "wrong number of fields": ("ragged", pl.col("ragged")),
    "no person id": ("person", pl.col("person").is_null()),
    "unreadable time": ("datetime", pl.col("datetime").is_null()),
    "no rectangle": ("south", ~is_rectangle()),
    "no position": ("lat", ~(_LAT.is_finite() & _LNG.is_finite()).fill_null(False)),
    "position out of range": ("lat", ~in_range(_LAT, _LNG)),
    # Devices report (0, 0) when they have no fix. Kept, it would be a place where strangers form a crowd.
    "position (0, 0)": ("lat", (_LAT == 0) & (_LNG == 0)),
    "place not in the catalogue": ("location", pl.col("location").is_null()),
    "no end": (END + "lat", ~(_END_LAT.is_finite() & _END_LNG.is_finite()).fill_null(False)),
    "end out of range": (END + "lat", ~in_range(_END_LAT, _END_LNG)),
    "end at (0, 0)": (END + "lat", (_END_LAT == 0) & (_END_LNG == 0)),
    "no end place": (_UNENDED, pl.col(_UNENDED)),
    "end not in the catalogue": (END + "location", pl.col(END + "location").is_null()),
    "no readable end time": (END + "datetime", pl.col(END + "datetime").is_null()),
    "end before the start": (END + "datetime", (pl.col(END + "datetime") < pl.col("datetime")).fill_null(False)),
    "neither in nor out": (TAP_IN, pl.col(TAP_IN).is_null()),
}

# What to say if most of the bad rows show a sign.
_HINTS = {
    "Latitude and longitude look swapped. Set lat_col and lng_col under [input].": (
        (_LAT.abs() > 90) & in_range(_LNG, _LAT)
    ),
    "The coordinates look projected, such as metres, or scaled, such as degrees times 10^7. "
    "Convert them to degrees (WGS 84).": ((_LAT.abs() > 360) | (_LNG.abs() > 360)) & (_LAT + _LNG).is_finite(),
    "A placeholder, such as all zeros or NULL, is no id: many people share it. To leave those rows out, "
    "raise max_quarantined_share under [input].": pl.col("reason") == "no person id",
    'Set tap_values under [input] to what the column says for in and for out, such as ["E", "S"].': (
        pl.col("reason") == "neither in nor out"
    ),
    'Set datetime_format under [input] to match the times, such as "%d/%m/%Y %H:%M".': (
        pl.col("reason") == "unreadable time"
    ),
}


class Rows(NamedTuple):
    """A table's usable rows, in its own order."""

    table: pl.DataFrame  # `person` (numbered from 0), any `datetime`, the position or `location`, and other columns
    ids: pl.Series  # each person's, in ascending order
    id_rows: Ids  # for each person, a row of the whole table that has their id
    rejected: pl.DataFrame  # the others, each with its `reason`

    def only(self, kept: pl.Series) -> "Rows":
        """Some of them, at least one, with their people numbered anew."""
        if kept.all():
            return self
        table = self.table.filter(kept)
        person, firsts = number_column(table["person"])
        left = table["person"].gather(firsts).to_numpy()
        return Rows(table.with_columns(person=person), self.ids.gather(left), self.id_rows[left], self.rejected)


def usable_rows(
    raw: pl.DataFrame, rules: Rules, locations: Locations | None, more_faults: Mapping[str, pl.Expr] | None = None
) -> Rows:
    """`raw` has a column for each role and, if it is from files, `part`, `row` and `ragged`."""
    person, ids, id_rows = number_people(raw["uid"], rules.id_spelling)
    columns = {"person": person} | {name: raw[name] for name in raw.columns if name != "uid" and ABOUT not in name}
    columns |= {name: as_degrees(raw[name]) for name in ("lat", "lng", END + "lat", END + "lng", *EDGES) if name in raw}
    for end in ("", END):
        if (named := columns.pop(end + "location_id", None)) is not None and locations is not None:
            columns[end + "location"] = _in_catalogue(named, locations)
    if END + "location" in columns and columns[END + "location"].has_nulls():
        columns[_UNENDED] = as_text(raw[END + "location_id"]).is_null()
    table = pl.DataFrame(columns)
    table = read_times(table, rules) if "datetime" in raw else table
    faults = {name: fault for name, (column, fault) in _FAULTS.items() if column in table} | dict(more_faults or {})
    bad = table.lazy().select(pl.any_horizontal(faults.values())).collect().to_series()
    if not bad.any():
        return Rows(table, ids, id_rows, _NONE_REJECTED)
    reason = pl.coalesce(pl.when(fault).then(pl.lit(name)) for name, fault in faults.items())
    numbered = table if "row" in table else table.with_row_index("row").with_columns(part=1)
    rejected = numbered.filter(bad).with_columns(reason=reason).sort("part", "row")
    if bad.all() or len(rejected) / len(table) > (rules.max_quarantined_share or 0):
        raise InputError(_too_many_bad_rows(rejected, len(table), rules.max_quarantined_share))
    return Rows(table.drop(_UNENDED, strict=False), ids, id_rows, rejected.select("part", "row", "reason")).only(~bad)


def _in_catalogue(places: pl.Series, locations: Locations) -> pl.Series:
    """Each place's row in the catalogue, or null. Ids that are not there as they stand are compared as text."""
    codes, rows = number_nullable(places)
    found = locations.look_up(distinct := places.gather(rows))
    if not found.has_nulls():
        return pl.Series(gather(found.to_numpy(writable=True), codes))
    names = as_text(locations.table["place"])
    return found.fill_null(look_up(as_text(distinct), names.set(names.is_duplicated(), None))).gather(codes)


def _too_many_bad_rows(rejected: pl.DataFrame, total: int, allowed: float | None) -> str:
    remedy = "correct or drop them" if allowed is None else f"[input] max_quarantined_share allows {allowed:.0%}"
    lines = [f"{len(rejected):,} of {total:,} rows are unusable; {remedy}."]
    found = rejected.group_by("reason").agg(pl.len(), pl.col("row").head(3))
    for reason, count, rows in found.sort("len", "reason", descending=True).iter_rows():
        lines.append(f"  {count:,} with {reason}: rows {', '.join(map(str, rows))}{', ...' if count > 3 else ''}")
    signs = {hint: sign for hint, sign in _HINTS.items() if set(sign.meta.root_names()) <= set(rejected.columns)}
    return "\n".join(lines + [hint for hint, sign in signs.items() if 2 * len(rejected.filter(sign)) > len(rejected)])
