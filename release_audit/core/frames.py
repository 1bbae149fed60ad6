"""Takes any eager dataframe in, and gives the same kind back."""

import re
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from release_audit.core.errors import InputError

LOOKS_LIKE_DATA = re.compile(r"^\s*[-+]?[\d.,]+\s*$|\d[:/-]\d\d?[:/-]\d|\d:\d\d")

_MAY_BE_AN_ID = re.compile(r"\d{3}|@|\d[a-f]+\d")
_MOST_LISTED = 60


def list_columns(names: Sequence[str], header: bool = True) -> str:
    """A sentence for an error. A table that had no header is named after its first row, which is somebody's data."""
    shown = [name for name in names if not _MAY_BE_AN_ID.search(name)]
    if not header or not shown or len(names) > _MOST_LISTED or any(map(LOOKS_LIKE_DATA.search, names)):
        return f"The names of its {len(names):,} columns are not shown, since they may be data. Does it have a header?"
    more = f" and {len(names) - len(shown)} more" * (len(shown) < len(names))
    return f"The columns are {', '.join(map(repr, shown))}{more}."


class UserFrame:
    """A caller's Polars, pandas or PyArrow frame."""

    def __init__(self, native: Any, argument: str) -> None:
        frame = nw.from_native(native, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise InputError(
                f"{argument} must be an eager Polars, pandas or PyArrow frame, not {type(native).__name__}."
            )
        if frame.is_empty():
            raise InputError(f"{argument} has no rows.")
        self._frame, self._argument = frame, argument
        self.names = [name for name in frame.columns if isinstance(name, str)]

    def column(self, name: str) -> pl.Series:
        """One column, with NaN as null and categories as their values."""
        if name not in self.names:
            raise InputError(f"{self._argument} has no column {name!r}. {list_columns(self.names)}")
        given = self._frame.get_column(name)
        if re.search(r"[-+]\d\d:(?!00)", getattr(given.dtype, "time_zone", None) or ""):  # Polars has no such zones.
            raise InputError(
                f'Column {name!r} has a bare offset as its zone. Convert it to one such as "Asia/Kolkata".'
            )
        try:
            column = given.to_polars()
        except (ValueError, TypeError, OverflowError):
            raise InputError(f"Column {name!r} mixes types, or has one that Arrow lacks. Convert it to text.") from None
        if column.dtype.is_float() and np.isnan(column.to_numpy()).any():
            return column.fill_nan(None)
        return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column

    def complete_column(self, name: str) -> pl.Series:
        column = self.column(name)
        if column.null_count():
            raise InputError(f"Column {name!r} is empty in {column.null_count():,} rows. Fill or drop them.")
        return column

    def result(self, uid_col: str, rows: Any, others: pl.DataFrame) -> Any:
        """A frame of the caller's kind: `uid` from these rows, in its own type, and then the other columns."""
        uid = self._frame.get_column(uid_col).alias("uid")
        if uid.implementation.is_polars():
            return uid.to_native().gather(rows).to_frame().hstack(others)
        frame = nw.maybe_reset_index(uid[rows].to_frame())
        return nw.concat([frame, nw.from_native(self.alike(others))], how="horizontal").to_native()

    def alike(self, table: pl.DataFrame) -> Any:
        """A table as a frame of the caller's kind."""
        if self._frame.implementation.is_polars():
            return table
        arrow = table.to_arrow(compat_level=pl.CompatLevel.oldest())
        return nw.from_arrow(arrow, backend=self._frame.implementation).to_native()
