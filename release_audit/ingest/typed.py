"""Reads the formats that name their own columns: Parquet, GeoParquet and JSON Lines."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet

from release_audit.core.columns import Picked, Wanted, plausible_columns
from release_audit.core.errors import InputError
from release_audit.ingest.folders import MOST_BYTES

MOST_ROWS = 200_000_000

_BATCH = 500_000
_SMALL_BYTES = 1 << 24


def check_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"The extract has more than the limit of {MOST_ROWS:,} rows. Export a shorter period.")


def read_json_lines(text: bytes, wanted: Wanted) -> Picked:
    if b"NaN" in text or b"Infinity" in text:  # Python writes these, though JSON lacks them.
        text = re.sub(rb'(":\s*)-?(NaN|Infinity)\b', rb"\1null", text)
    keys = pl.scan_ndjson(text, infer_schema_length=1_000 if len(text) > _SMALL_BYTES else None).collect_schema()
    position = pl.Struct({"lat": pl.String, "lng": pl.String})
    table = pl.scan_ndjson(text, schema={key: position if _is_end(key, keys[key]) else pl.String for key in keys})
    # Keys are names of columns if they recur. Otherwise they may be people's ids.
    top = table.head(2).collect() if len(keys) < 100 else pl.DataFrame()
    recur = len(top) == 2 and not any(column.has_nulls() for column in top)
    return _pick(table, wanted, recur and _are_names(keys.dtypes()))


def read_parquet(content: bytes, wanted: Wanted) -> Picked:
    stored = pyarrow.parquet.read_metadata(pa.BufferReader(content))
    check_rows(stored.num_rows)
    if sum(stored.row_group(i).total_byte_size for i in range(stored.num_row_groups)) > 4 * MOST_BYTES:
        raise InputError(f"The file unpacks to more than {4 * MOST_BYTES >> 30} GiB. Export a shorter period.")
    if any(re.search(r"tz=[-+]|^extension<", str(field.type)) for field in stored.schema.to_arrow_schema()):
        # Polars panics on a zone such as +05:30. Without Arrow's note on types, it reads the same instants as UTC.
        footer = len(content) - 8 - stored.serialized_size
        content = content[:footer] + content[footer:].replace(b"ARROW:schema", b"ARROW:unread")
    table = pl.scan_parquet(content)
    header, geo = _are_names(table.collect_schema().dtypes()), (stored.metadata or {}).get(b"geo")
    if geo and "lat" in (*wanted.given, *wanted.optional):
        table = _with_points(table, geo, wanted)
    picked = _pick(table, wanted, header)
    # Parquet stores a repeated value once, however long it is.
    texts = (column.cast(pl.Binary) for column in picked.rows if column.dtype in (pl.String, pl.Binary))
    if sum(text.bin.size().cast(pl.Int64).sum() for text in texts) > MOST_BYTES:
        raise InputError(f"The file's text unpacks to more than {MOST_BYTES >> 30} GiB. Export a shorter period.")
    int96 = [column.path for column in stored.schema if column.physical_type == "INT96"]  # as Spark writes times
    return picked._replace(stored_as_utc=picked.columns.get("datetime", picked.columns.get("start_time")) in int96)


def _is_end(name: str, dtype: pl.DataType) -> bool:
    """The Mobility Data Specification has each end of a trip as a record."""
    return name in ("start_location", "end_location") and dtype == pl.Struct


def _are_names(types: Sequence[pl.DataType]) -> bool:
    """Whether columns of these types have real names. Those of words alone may be named after their first row."""
    return len(set(types)) > 1 and not any(dtype.is_nested() for dtype in types)


def _pick(table: pl.LazyFrame, wanted: Wanted, header: bool) -> Picked:
    ends = [name for name, dtype in table.collect_schema().items() if _is_end(name, dtype)]
    schema = (table := table.unnest(ends, separator=".") if ends else table).collect_schema()
    columns = wanted.find(names := schema.names(), header)
    own = {role: name for role, name in columns.items() if name in schema}
    for name in own.values():
        if schema[name].is_nested():
            raise InputError(f"Column {name!r} holds lists or records. It must hold one value in each row.")
    rows = table.select(
        *(pl.nth(names.index(name)).alias(role) for role, name in own.items()),
        row=pl.int_range(1, pl.len() + 1, dtype=pl.UInt32),
    )
    return Picked(rows.with_columns(ragged=False).collect(), columns, names)


def _with_points(table: pl.LazyFrame, geo: bytes, wanted: Wanted) -> pl.LazyFrame:
    """A GeoParquet table, with `lat` and `lng` from its geometry unless it has them as columns."""
    names = table.collect_schema().names()
    if wanted.given.get("lat") or set(plausible_columns(names, "lat")) - {"y", "Y"}:
        return table
    try:
        about: dict[str, Any] = json.loads(geo)
        geometry = table.select(pl.nth(names.index(about["primary_column"]))).collect().to_series()
        crs = about["columns"][geometry.name].get("crs", {"id": {"code": "CRS84"}})
        in_degrees = isinstance(crs, dict) and str(crs.get("id", {}).get("code")) in ("CRS84", "4326", "4979")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError("The file's GeoParquet metadata is damaged. Export it again.") from None
    if not in_degrees:
        raise InputError("The geometry is not in longitude and latitude. Export it in WGS 84 (EPSG:4326).")
    if geometry.dtype == pl.Struct:
        return table.with_columns(lng=geometry.struct.field("x"), lat=geometry.struct.field("y"))
    points = np.hstack([_points(geometry.slice(first, _BATCH)) for first in range(0, len(geometry) + 1, _BATCH)])
    return table.with_columns(lng=points[0], lat=points[1])


def _points(geometry: pl.Series) -> Any:
    import shapely

    shapes = shapely.from_wkb(geometry.to_numpy(), on_invalid="ignore") if geometry.dtype == pl.Binary else None
    if shapes is None or (shapely.get_type_id(shapes) > shapely.GeometryType.POINT).any():
        raise InputError("The geometry has lines or areas. It must have one point in each row.")
    return shapely.bounds(shapes).T[:2]
