"""Reads the needed columns of a file in any supported format. Other columns are never kept."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import fastexcel
import polars as pl
import pyarrow as pa
from charset_normalizer import from_bytes

from release_audit.errors import InputError
from release_audit.ingest.columns import Wanted
from release_audit.ingest.delimited import read_delimited
from release_audit.ingest.extracts import MOST_BYTES
from release_audit.places import EDGES
from release_audit.policy import Policy

MOST_ROWS = 200_000_000
MOST_EXPANSION = 200

_DAMAGE = (pl.exceptions.PolarsError, pa.ArrowException, fastexcel.FastExcelError, EOFError, OSError, zlib.error)


def wanted_columns(policy: Policy, own_places: bool, where: str = "") -> Wanted:
    roles = ["uid", "datetime", *(["location_id"] if own_places else ["lat", "lng"])]
    given = {role: getattr(policy.input, f"{role}_col") for role in roles}
    return Wanted(given, where, attributes=tuple(policy.attributes))


def read_extract(parts: Iterable[bytes], policy: Policy, or_rectangles: bool = False) -> pl.DataFrame:
    """An extract's rows as they stand: a column for each role, `part`, `row` and `ragged`."""
    wanted = wanted_columns(policy, bool(policy.release.locations), " under [input] in the policy")
    wanted = replace(wanted, or_position=EDGES if or_rectangles else ())
    tables = [
        read_table(content, wanted, policy.input.columns).with_columns(part=pl.lit(part, pl.UInt32))
        for part, content in enumerate(parts, start=1)
    ]
    if any(table.schema != tables[0].schema for table in tables):
        tables = [table.with_columns(pl.exclude("part", "row", "ragged").cast(pl.String)) for table in tables]
    if any(table.columns != tables[0].columns for table in tables):
        raise InputError("Some parts of the extract have positions, and others have rectangles.")
    rows = pl.concat(tables)
    if rows.is_empty():
        raise InputError("The extract has a header but no rows.")
    _check_size(len(rows))
    return rows


def read_table(content: bytes, wanted: Wanted, names: Sequence[str] | None = None) -> pl.DataFrame:
    """The wanted columns of one file. Its first bytes, not its name, say what it is."""
    kind = "text"
    try:
        if content.startswith(b"\x1f\x8b"):
            kind = "gzip"
            content = _gunzip(content)
        if content.startswith(b"PAR1"):
            kind = "Parquet"
            return _pick(pl.scan_parquet(content), wanted)
        if content.startswith(b"PK\x03\x04"):
            kind = "Excel"
            sheet = pl.read_excel(content, has_header=False, infer_schema_length=0, drop_empty_rows=False)
            try:
                return read_delimited(sheet.write_csv(include_header=False).encode(), wanted, names)
            except InputError as error:
                raise InputError(f"{error}\nOnly a workbook's first sheet is read.") from None
        text = _decode(content)
        if re.match(rb"\s*\[\s*\{", text):
            raise InputError("The file is one JSON array. Save it as JSON Lines, with one object on each line.")
        if re.match(rb"\s*\{", text):
            kind = "JSON Lines"
            keys = pl.scan_ndjson(text, infer_schema_length=1_000).collect_schema()
            return _pick(pl.scan_ndjson(text, schema=dict.fromkeys(keys, pl.String)), wanted)
        return read_delimited(text, wanted, names)
    except _DAMAGE:
        pass  # The libraries' messages quote the data, so they are not even chained.
    strictly = " Each line must be strict JSON, with null in place of NaN." if kind == "JSON Lines" else ""
    raise InputError(f"The file cannot be read as {kind}: it is cut short, damaged or of another format.{strictly}")


def _gunzip(content: bytes) -> bytes:
    limit = min(MOST_BYTES, max(MOST_EXPANSION * len(content), 1 << 26))
    with gzip.open(io.BytesIO(content)) as file:
        unpacked = file.read(limit + 1)
    if len(unpacked) > limit:
        raise InputError(f"The file unpacks to more than {MOST_BYTES >> 30} GiB, or {MOST_EXPANSION} times its size.")
    return unpacked


def _decode(content: bytes) -> bytes:
    decoded = from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1, preemptive_behaviour=False
    ).best()
    if decoded is None:
        raise InputError("The file is not CSV, Parquet, JSON Lines or xlsx. Save text as UTF-8.")
    if not (text := str(decoded).encode()) or text.isspace():
        raise InputError("The file is empty.")
    return text if text.endswith((b"\n", b"\r")) else text + b"\n"


def _pick(table: pl.LazyFrame, wanted: Wanted) -> pl.DataFrame:
    schema = table.collect_schema()
    columns = wanted.find(schema.names())
    for name in columns.values():
        if schema[name].is_nested():
            raise InputError(f"Column {name!r} holds lists or records. It must hold one value in each row.")
    _check_size(table.select(pl.len()).collect().item())
    picked = table.select(pl.nth(schema.names().index(name)).alias(role) for role, name in columns.items())
    return picked.with_columns(row=pl.int_range(1, pl.len() + 1, dtype=pl.UInt32), ragged=False).collect()


def _check_size(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"The extract has more than the limit of {MOST_ROWS:,} rows. Export a shorter period.")
