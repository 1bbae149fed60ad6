"""Numbers the values of a column, so that kernels can work on them."""

import numpy as np
import polars as pl

from release_audit.attacks.engine.arrays import rank
from release_audit.attacks.engine.compiled import Ids


def number_column(column: pl.Series) -> tuple[Ids, Ids]:
    """Number a column without nulls in ascending order. Returns each row's code and a row for each code."""
    if column.dtype.is_integer() and column.dtype.base_type() not in (pl.UInt64, pl.Int128, pl.UInt128):
        codes = rank(column.to_numpy())[0]
    else:
        # Extracts mostly keep a person's rows together, and then only the first of each run needs a look-up.
        runs = column.rle().struct.unnest()
        values = runs["value"]
        if values.dtype == pl.String:
            values = values.cast(pl.Enum(values.unique().sort())).to_physical()
        else:
            values = values.rank("dense") - 1
        codes = np.repeat(values.cast(pl.UInt32).to_numpy(), runs["len"].to_numpy())
    rows = np.empty(int(codes.max()) + 1, np.uint32)
    rows[codes] = np.arange(len(codes), dtype=np.uint32)
    return codes, rows
