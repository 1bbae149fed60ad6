"""Reads ids and coordinates, however they are written. A value that cannot be read becomes null."""

import polars as pl

from release_audit.errors import InputError

FORMULA = r"^([=+@]|-.*[^\d.])"  # text that a spreadsheet would run


def as_text(values: pl.Series) -> pl.Series:
    """Ids as text, so that 007 is not 7. Space around an id is not part of it."""
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    # One person under two spellings would count twice in a crowd.
    text = values.cast(pl.String).str.replace_many(["\N{NO-BREAK SPACE}", "\0"], [" ", ""]).str.strip_chars()
    return text.set(text == "", None)


def publishable_ids(values: pl.Series) -> pl.Series:
    ids = as_text(values)
    if formulas := ids.str.contains(FORMULA).sum():
        raise InputError(f"{formulas:,} ids start with =, +, - or @. Rename those places.")
    return ids


def as_degrees(values: pl.Series) -> pl.Series:
    if values.dtype.is_numeric():
        return values.cast(pl.Float64)
    text = values.cast(pl.String)
    degrees = text.cast(pl.Float64, strict=False)
    if degrees.null_count() == text.null_count():
        return degrees
    plain = text.str.strip_chars().str.replace_many([",", "\N{MINUS SIGN}", "\N{DEGREE SIGN}"], [".", "-", ""])
    return plain.cast(pl.Float64, strict=False)
