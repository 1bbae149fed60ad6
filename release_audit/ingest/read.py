"""Reads the needed columns of a file in any supported format. Other columns are never kept."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import fastexcel
import polars as pl
import pyarrow as pa
import pyarrow.parquet
from charset_normalizer import from_bytes

from release_audit.errors import InputError
from release_audit.ingest.columns import Wanted
from release_audit.ingest.delimited import read_delimited
from release_audit.ingest.extracts import MOST_BYTES
from release_audit.places import EDGES
from release_audit.policy import Policy

MOST_ROWS = 200_000_000
MOST_EXPANSION = 200

_DAMAGE = (
    pl.exceptions.PolarsError,
    pa.ArrowException,
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    EOFError,
    OSError,
    zlib.error,
)


def wanted_columns(policy: Policy, own_places: bool, where: str = "") -> Wanted:
    roles = ["uid", "datetime", *(["location_id"] if own_places else ["lat", "lng"])]
    given = {role: getattr(policy.input, f"{role}_col") for role in roles}
    return Wanted(given, where, attributes=tuple(policy.attributes), with_date=True)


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
    if len({"south" in table for table in tables}) > 1:
        raise InputError("Some parts of the extract have positions, and others have rectangles.")
    rows = pl.concat(tables, how="diagonal")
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
            return _read_parquet(content, wanted)
        if content.startswith(b"PK\x03\x04"):
            kind = "Excel"
            return _read_workbook(content, wanted, names)
        text = _decode(content)
        if re.match(rb"\s*\[\s*\{", text):
            raise InputError("The file is one JSON array. Save it as JSON Lines, with one object on each line.")
        if re.match(rb"\s*\{", text):
            kind = "JSON Lines"
            if b"NaN" in text or b"Infinity" in text:  # Python writes these, though JSON lacks them.
                text = re.sub(rb'(":\s*)-?(NaN|Infinity)\b', rb"\1null", text)
            keys = pl.scan_ndjson(text, infer_schema_length=1_000).collect_schema()
            return _pick(pl.scan_ndjson(text, schema=dict.fromkeys(keys, pl.String)), wanted)
        return read_delimited(text, wanted, names)
    except _DAMAGE:
        pass  # The libraries' messages quote the data, so they are not even chained.
    strictly = " Each line must be one JSON object." if kind == "JSON Lines" else ""
    raise InputError(f"The file cannot be read as {kind}: it is cut short, damaged or of another format.{strictly}")


def _gunzip(content: bytes) -> bytes:
    with gzip.open(io.BytesIO(content)) as file:
        _check_unpacked(file.seek(_most_unpacked(content) + 1), content)  # Seeking keeps nothing in memory.
    return gzip.decompress(content)


def _most_unpacked(content: bytes) -> int:
    return min(MOST_BYTES, max(MOST_EXPANSION * len(content), 1 << 26))


def _check_unpacked(size: int, content: bytes) -> None:
    if size > _most_unpacked(content):
        raise InputError(f"The file unpacks to more than {MOST_BYTES >> 30} GiB, or {MOST_EXPANSION} times its size.")


def _read_workbook(content: bytes, wanted: Wanted, names: Sequence[str] | None) -> pl.DataFrame:
    """The one sheet that has the wanted columns."""
    _check_unpacked(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()), content)
    workbook, tables, errors = fastexcel.read_excel(content), {}, []
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(name, header_row=None, dtypes="string", skip_rows=0).to_polars()
        try:
            tables[name] = read_delimited(_decode(sheet.write_csv(include_header=False).encode()), wanted, names)
        except InputError as error:
            errors.append((len(sheet), error))
    if len(tables) > 1:
        raise InputError(f"The sheets {', '.join(map(repr, tables))} all have these columns. Save each as a file.")
    if not tables:
        raise max(errors, key=lambda each: each[0])[1]
    return tables.popitem()[1]


def _decode(content: bytes) -> bytes:
    decoded = from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1, preemptive_behaviour=False
    ).best()
    if decoded is None:
        raise InputError("The file is not CSV, Parquet, JSON Lines or xlsx. Save text as UTF-8.")
    text = content if decoded.encoding == "utf_8" and not decoded.bom else str(decoded).encode()
    if not text or text.isspace():
        raise InputError("The file is empty.")
    return text if text.endswith((b"\n", b"\r")) else text + b"\n"


def _read_parquet(content: bytes, wanted: Wanted) -> pl.DataFrame:
    stored = pyarrow.parquet.read_metadata(pa.BufferReader(content))
    _check_size(stored.num_rows)
    if sum(stored.row_group(i).total_byte_size for i in range(stored.num_row_groups)) > 4 * MOST_BYTES:
        raise InputError(f"The file unpacks to more than {4 * MOST_BYTES >> 30} GiB. Export a shorter period.")
    table = _pick(pl.scan_parquet(content), wanted)
    # Parquet stores a repeated value once, however long it is.
    if sum(column.str.len_bytes().cast(pl.Int64).sum() for column in table if column.dtype == pl.String) > MOST_BYTES:
        raise InputError(f"The file's text unpacks to more than {MOST_BYTES >> 30} GiB. Export a shorter period.")
    return table


def _pick(table: pl.LazyFrame, wanted: Wanted) -> pl.DataFrame:
    schema = table.collect_schema()
    columns = wanted.find(schema.names())
    for name in columns.values():
        if schema[name].is_nested():
            raise InputError(f"Column {name!r} holds lists or records. It must hold one value in each row.")
    picked = table.select(pl.nth(schema.names().index(name)).alias(role) for role, name in columns.items())
    return picked.with_columns(row=pl.int_range(1, pl.len() + 1, dtype=pl.UInt32), ragged=False).collect()


def _check_size(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"The extract has more than the limit of {MOST_ROWS:,} rows. Export a shorter period.")
