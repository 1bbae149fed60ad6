"""Reads ids and coordinates, however they are written. A value that cannot be read becomes null."""

from contextlib import suppress

import polars as pl

from release_audit.core.errors import InputError

FORMULA = r"^([=+@]|-.*[^\d.])"  # text that a spreadsheet would run


def as_text(values: pl.Series) -> pl.Series:
    """Ids as text, so that 007 is not 7. Space around an id is not part of it."""
    if values.dtype == pl.Binary:  # Some writers store text so.
        with suppress(pl.exceptions.ComputeError):
            if not (text := values.cast(pl.String)).str.contains(r"[\x00-\x08\x0e-\x1f]").any():
                return as_text(text)
        return values.bin.encode("hex")
    if values.dtype.is_float():
        whole = values.cast(pl.Int64, strict=False)  # Large floats would be written with an exponent.
        return whole.cast(pl.String).zip_with((whole == values).fill_null(False), values.fill_nan(None).cast(pl.String))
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
    text = as_text(values) if values.dtype == pl.Binary else values.cast(pl.String)
    degrees = text.to_frame().lazy().cast(pl.Float64, strict=False).collect().to_series()  # on every core
    if degrees.null_count() == text.null_count():
        return degrees
    marks = {",": ".", "\N{MINUS SIGN}": "-", "\N{DEGREE SIGN}": ""}
    return text.str.normalize("NFKC").str.strip_chars().str.replace_many(marks).cast(pl.Float64, strict=False)


def as_amounts(values: pl.Series) -> pl.Series:
    """As `as_degrees`, for numbers that may pass a thousand. An error if a mark could be grouping the thousands."""
    if values.dtype == pl.String:
        for mark in (",", "."):
            marked = values.filter(values.str.contains(mark, literal=True))
            if len(marked) and marked.str.contains(rf"^\s*[1-9]\d{{0,2}}(\{mark}\d{{3}})+\s*$").all():
                raise InputError(
                    f'In column {values.name!r}, "{mark}" could mark decimals or thousands. Write plain numbers.'
                )
    return as_degrees(values)
