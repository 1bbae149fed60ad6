"""Finds ids among others."""

import polars as pl


def number_among(values: pl.Series, among: pl.Series) -> pl.Series:
    """As `look_up`, but a value that is not there gets a number of its own, after those and in order."""
    found = look_up(values, among)
    return found.fill_null(values.set(found.is_not_null(), None).rank("dense") + len(among) - 1).cast(pl.UInt32)


def look_up(values: pl.Series, among: pl.Series) -> pl.Series:
    """Each value's position among distinct values, or null. The number 7 is not the text "7"."""
    if values.dtype.is_numeric() and among.dtype.is_numeric():
        cast = values.cast(among.dtype, strict=False)
        values = cast.set((cast.cast(values.dtype, strict=False) != values).fill_null(True), None)
    elif values.dtype != among.dtype:
        return pl.repeat(None, len(values), dtype=pl.UInt32, eager=True)
    return values.to_frame("id").join(among.to_frame("id").with_row_index(), "id", "left", maintain_order="left")[
        "index"
    ]
