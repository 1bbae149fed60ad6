"""Numbers the values of a column, so that kernels can work on them."""

import numpy as np
import polars as pl

from release_audit.engine.arrays import gather, invert
from release_audit.engine.codes import number, rank
from release_audit.engine.compiled import Ids
from release_audit.engine.threads import in_slices


def number_column(column: pl.Series) -> tuple[Ids, Ids]:
    """Number a column without nulls in ascending order. Returns each row's code and a row for each code."""
    if column.dtype == pl.Struct:
        return number_rows(column.struct.unnest())
    if column.dtype == pl.Float64:
        # A float's bits ascend as it does, once those of a negative one are turned over. Adding 0 unsigns a zero.
        bits = (column.to_numpy() + 0.0).view(np.int64)
        codes, _, rows = rank(bits ^ (bits >> 63 & 2**63 - 1))
        return codes, rows
    if column.dtype == pl.UInt32 and len(column) and column[-1] == len(column) - 1:  # Row numbers are their own.
        rows = np.arange(len(column), dtype=np.uint32)
        if np.array_equal(column.to_numpy(), rows):
            return rows, rows.copy()
    if column.dtype.is_integer() and column.dtype not in (pl.Int128, pl.UInt128):
        signed = column.reinterpret(signed=True) if column.dtype == pl.UInt64 else column
        codes, distinct, rows = rank(signed, by=pl.Series.to_numpy)
        if column.dtype != pl.UInt64 or distinct[0] >= 0:
            return codes, rows
    if column.dtype == pl.String:
        codes, _, rows = number(column, by=lambda some: some.hash().to_numpy().view(np.int64))
        values = column.gather(rows)
        # Two values might share a hash.
        if all(in_slices(len(column), lambda some: values.gather(codes[some]).equals(column[some]))):
            order = values.arg_sort().to_numpy()
            return gather(invert(order), codes, codes), rows[order]
    codes, _, rows = rank(column.rank("dense").to_numpy())
    return codes, rows


def number_nullable(column: pl.Series) -> tuple[Ids, Ids]:
    """As `number_column`, where null is one more value, the last."""
    if not column.has_nulls():
        return number_column(column)
    empty = column.is_null().to_numpy()
    known = np.flatnonzero(~empty).astype(np.uint32)
    some, rows = number_column(column.drop_nulls()) if len(known) else (known, known)
    codes = np.full(len(column), len(rows), np.uint32)
    codes[known] = some
    return codes, np.append(known[rows], np.uint32(empty.argmax()))


def number_rows(table: pl.DataFrame) -> tuple[Ids, Ids]:
    """As `number_column`, for a table's rows in the order of its columns."""
    codes, rows = number_column(table.to_series())
    for column in table.get_columns()[1:]:
        codes, _, rows = rank(codes, number_column(column)[0])
    return codes, rows
