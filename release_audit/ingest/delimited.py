"""Reads delimited text: finds the header, keeps every field as text, and notes ragged rows."""

import csv
import io
import json
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.csv

from release_audit.core.columns import Picked, Wanted, plausible_columns
from release_audit.core.errors import InputError
from release_audit.core.frames import LOOKS_LIKE_DATA

_SEPARATORS = ",\t;| "
_TOP_LINES = 50


class _Layout(NamedTuple):
    separator: str
    names: Sequence[str]
    lines_before: int


def read_delimited(text: bytes, wanted: Wanted, names: Sequence[str] | None) -> Picked:
    """The wanted columns of UTF-8 text, with each `row`'s number in the file and whether it is `ragged`."""
    separator, names, lines_before = _find_layout(text, wanted, names)
    columns = wanted.find(names)
    positions = {role: str(names.index(name)) for role, name in columns.items() if name in names}
    ragged: list[pyarrow.csv.InvalidRow] = []

    def note(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row._replace(text="\n" if "\n" in row.text else row.text.strip(f"{separator} \t")[:1]))
        return "skip"

    def parse(use_threads: bool) -> pa.Table:
        ragged.clear()
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=use_threads,
                block_size=1 << 24,
                skip_rows=lines_before,
                column_names=[str(i) for i in range(len(names))],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=note
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(positions.values()), column_types=dict.fromkeys(positions.values(), pa.string())
            ),
        )

    table = parse(use_threads=True)
    if ragged:
        table = parse(use_threads=False)  # Only one thread knows the rows' numbers.
    rows = lines_before + len(table) + len(ragged)
    unpaired = b'"' in text and (text.count(b'"') % 2 or any(row.text == "\n" for row in ragged))
    if unpaired and rows < text.count(b"\n"):
        raise InputError("A field opens a quotation mark that never closes, so rows run together. Export it again.")
    numbers = pl.int_range(lines_before + 1, rows + 1, dtype=pl.UInt32, eager=True)
    frame = pl.DataFrame(table).select(pl.col(position).alias(role) for role, position in positions.items())
    frame = frame.with_columns(row=numbers.filter(~numbers.is_in([row.number for row in ragged])), ragged=False)
    frame = frame.filter(pl.any_horizontal(pl.col(*positions) != ""))
    broken = pl.Series("row", [row.number for row in ragged if row.text], pl.UInt32).to_frame()
    return Picked(pl.concat([frame, broken.with_columns(ragged=True)], how="diagonal"), columns, names)


def _find_layout(text: bytes, wanted: Wanted, names: Sequence[str] | None) -> _Layout:
    top = islice(io.StringIO(text[: 1 << 20].decode(errors="replace"), newline=None), _TOP_LINES)
    readings = [
        _Layout(separator, next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), []), number + 1)
        for number, line in enumerate(top)
        for separator in _SEPARATORS
    ]

    def roles_named(reading: _Layout) -> int:
        return sum(bool(plausible_columns(reading.names, role, given)) for role, given in wanted.given.items())

    def is_complete(reading: _Layout) -> bool:
        return all(wanted.matches(reading.names, role, given) for role, given in wanted.given.items())

    def has_data(reading: _Layout) -> bool:
        return any(map(LOOKS_LIKE_DATA.search, reading.names))

    widest = max(readings, key=lambda each: (each.separator != " " and len(each.names) > 1, len(each.names)))
    alike = [reading for reading in readings if reading.separator == widest.separator]
    header = max(readings, key=lambda reading: (roles_named(reading), reading.separator != " "))
    if roles_named(header) and is_complete(header):
        return header
    if names is not None:
        fits = [reading.separator for reading in readings if len(reading.names) == len(names)]
        if not fits:
            raise InputError(f"[input] columns names {len(names)} columns, but the file has {len(widest.names)}.")
        return _Layout(max(_SEPARATORS, key=fits.count), names, 0)
    # The caller lists these names in its error, so they must not be somebody's data.
    first = next(reading for reading in alike if 2 * sum(map(bool, reading.names)) > sum(map(bool, widest.names)))
    if roles_named(header) >= 2 and header.separator != " " and not has_data(header):
        return header
    fewest = max(len(wanted.given), 3 if "uid" in wanted.given else 0)  # A bare list of ids looks like a header.
    # So does a line of words, unless the lines below it differ in kind.
    differs = any(map(has_data, alike[first.lines_before : first.lines_before + 1]))
    if len(first.names) >= fewest and first.separator != " " and not has_data(first) and differs:
        return first
    others = [f"other{number}" for number in range(1, min(len(widest.names), 20) - len(wanted.given) + 1)]
    raise InputError(
        "The file has no header that names its columns. Add one, or list them in order under [input] in the "
        f"policy, such as columns = {json.dumps([*wanted.given, *others])}."
    )
