"""Reads the needed columns of a file in any supported format. Other columns are never kept."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import fastexcel
import polars as pl
import pyarrow as pa

from release_audit.core.columns import Picked, Wanted
from release_audit.core.errors import InputError
from release_audit.core.text import decode
from release_audit.ingest.dating import completed
from release_audit.ingest.delimited import read_delimited
from release_audit.ingest.folders import folder_values
from release_audit.ingest.packing import GZIP, ZIP, check_format, files_in, gunzip, is_workbook
from release_audit.ingest.parts import Part, joined, naming
from release_audit.ingest.positions import with_positions
from release_audit.ingest.rules import Rules
from release_audit.ingest.typed import check_rows, read_json_lines, read_parquet
from release_audit.places import EDGES
from release_audit.settings import Policy
from release_audit.settings.input import FILE_NAME
from release_audit.settings.sensitive import DURATION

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
    settings, place = policy.input, ["location_id"] if own_places else ["lat", "lng"]
    roles, optional, details = (
        ["uid", "datetime", *place, *["tap"] * (settings.kind == "taps")],
        list[str](),
        ["serial"],
    )
    if is_trips := settings.kind == "trips":
        roles = ["uid"] * (settings.unit == "person") + ["start_time", *_at_both_ends(place)]
        (roles if settings.end_time_col else optional).append("end_time")
        details += _at_both_ends(["date", *["lat", "lng", "name"] * own_places])
    return Wanted(
        {role: getattr(settings, f"{role}_col") for role in roles},
        where,
        optional=tuple(optional),
        details=tuple(details) * is_trips,
        attributes=(*policy.attributes, *(name for name in policy.measures if name != DURATION)),
        extract=True,
        date_col=settings.date_col,
        one_end=settings.kind is not None,
    )


def _at_both_ends(roles: Sequence[str]) -> list[str]:
    return [f"{end}_{role}" for end in ("start", "end") for role in roles]


def read_extract(
    parts: Iterable[bytes], policy: Policy, or_rectangles: bool = False, paths: Sequence[str] = ()
) -> pl.DataFrame:
    """An extract's rows as they stand: a column for each role, `part`, `row` and `ragged`.

    `paths` are those of the parts within their folder.
    """
    wanted = wanted_columns(policy, policy.own_places, " under [input] in the policy")
    wanted, named = replace(wanted, or_position=EDGES if or_rectangles else ()), iter(paths)
    read, rows, rules = list[Part](), 0, Rules.of(policy.input, policy.release.time_precision)
    by_name = policy.input.uid_col == FILE_NAME  # Then no message may show a path.
    for content in parts:
        outer = next(named, "")
        with naming(len(read) + 1, "*" if by_name and outer else outer):
            files = files_in(outer, content)
        for path, file in files:
            values = folder_values(path) | ({FILE_NAME: _stem(path)} if by_name and path else {})
            with naming(len(read) + 1, "*" if by_name and path else path) as label:
                picked = _read_part(file, replace(wanted, folders=values), policy.input.columns)
                read.append(Part(label, completed(picked, rules)))
            check_rows(rows := rows + len(picked.rows))
    if not rows:
        raise InputError("The extract has a header but no rows.")
    return joined(read, policy.input)


def _stem(path: str) -> str:
    return PurePosixPath(path.removesuffix(".gz")).stem


def read_table(content: bytes, wanted: Wanted) -> pl.DataFrame:
    """The wanted columns of one file."""
    return with_positions(pick_from(content, wanted, None))


def _read_part(content: bytes, wanted: Wanted, names: Sequence[str] | None) -> Picked:
    """With the columns that only its folders give."""
    picked = pick_from(content, wanted, names)
    values = {role: wanted.folders[name] for role, name in picked.columns.items() if name not in picked.names}
    rows = picked.rows.with_columns(pl.lit(value, pl.String).alias(role) for role, value in values.items())
    return picked._replace(rows=rows, names=[*picked.names, *wanted.folders])


def pick_from(content: bytes, wanted: Wanted, names: Sequence[str] | None) -> Picked:
    """Its first bytes, not its name, say what it is."""
    kind = "text"
    try:
        if content.startswith(GZIP):
            kind = "gzip"
            content = gunzip(content)
        if content.startswith(b"PAR1"):
            kind = "Parquet"
            return read_parquet(content, wanted)
        if content.startswith(ZIP):
            kind = "Excel"
            if not is_workbook(content):
                raise InputError("The file is a zip archive. Unpack it.")
            return _read_workbook(content, wanted, names)
        check_format(content)
        check_format(text := _as_utf8(content))
        if re.match(rb'\s*\{\s*["}]', text):
            kind = "JSON Lines"
            return read_json_lines(text, wanted)
        return read_delimited(text, wanted, names)
    except _DAMAGE:
        pass  # The libraries' messages quote the data, so they are not even chained.
    strictly = " Each line must be one JSON object." if kind == "JSON Lines" else ""
    raise InputError(f"The file cannot be read as {kind}: it is cut short, damaged or of another format.{strictly}")


def _read_workbook(content: bytes, wanted: Wanted, names: Sequence[str] | None) -> Picked:
    """The one sheet that has the wanted columns."""
    workbook, tables, errors = fastexcel.read_excel(content), {}, []
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(name, header_row=None, dtypes="string", skip_rows=0).to_polars()
        try:
            tables[name] = read_delimited(_as_utf8(sheet.write_csv(include_header=False).encode()), wanted, names)
        except InputError as error:
            errors.append((len(sheet), error))
    if len(tables) > 1:
        raise InputError(f"The sheets {', '.join(map(repr, tables))} all have these columns. Save each as a file.")
    if not tables:
        raise max(errors, key=lambda each: each[0])[1]
    return tables.popitem()[1]


def _as_utf8(content: bytes) -> bytes:
    if (decoded := decode(content)) is None:
        raise InputError("The file is not CSV, Parquet, JSON Lines or xlsx. Save text as UTF-8.")
    if not decoded or decoded.isspace():
        raise InputError("The file is empty.")
    text = content if decoded.isascii() and len(decoded) == len(content) else decoded.encode()
    return text if text.endswith((b"\n", b"\r")) else text + b"\n"
