"""Declared attributes, such as an age band: one coarsened value for each person, or trip."""

from itertools import pairwise
from unicodedata import normalize

import polars as pl

from release_audit.core.values import FORMULA, as_degrees, as_text
from release_audit.engine.arrays import counts
from release_audit.engine.numbering import number_nullable
from release_audit.settings import Attribute

UNKNOWN, OTHER = "unknown", "other"
_NO_VALUE = [UNKNOWN, "na", "n/a", "#n/a", "nan", "null", "\\n", "-", "?"]  # as programs and people write it


def meanings(values: pl.Series) -> pl.Series:
    """What published values tell a reader: the same in any case, and nothing (null) where they stand for a blank."""
    text = values.str.to_lowercase()
    return text.set(text.is_in(_NO_VALUE), None)


def coarsened(values: pl.Series, attribute: Attribute) -> pl.Series:
    """Each row's value as it would be published."""
    codes, rows = number_nullable(values)
    values = values.gather(rows)
    text = as_text(values).str.normalize("NFC")
    if attribute.bands:
        edges = ["", *(f"{edge:.12g}" for edge in attribute.bands), ""]
        labels = pl.Series([f"{'[' if low else '('}{low},{high})" for low, high in pairwise(edges)])
        number = as_degrees(text).fill_nan(None)
        text = labels.gather(pl.Series(attribute.bands).search_sorted(number, "right").set(number.is_null(), None))
    elif attribute.hierarchy:
        exact = {normalize("NFC", value): group for value, group in attribute.hierarchy.items()}
        loose = text.str.to_lowercase().replace_strict({value.lower(): exact[value] for value in exact}, default=OTHER)
        text = text.replace_strict(exact, default=loose).set(text.is_null(), None)
    else:  # Spellings that differ only in case are one value, and the commonest stands for it.
        spellings = pl.DataFrame({"text": text, "rows": counts(codes)}).with_columns(pl.sum("rows").over("text"))
        commonest = pl.col("text").sort_by("rows", "text", descending=[True, False]).first()
        text = spellings.select(commonest.over(pl.col("text").str.to_lowercase())).to_series()
    # A spreadsheet would run a published value such as =SUM(A1); the apostrophe keeps it text.
    published = text.str.replace(FORMULA, "'${1}")
    return published.cast(pl.Enum(published.drop_nulls().unique().sort())).gather(codes).alias(values.name)


def of_people(values: pl.Series, person: pl.Series) -> pl.Series:
    """For each row, its person's one value. Someone with none, or with several, is "unknown"."""
    value = pl.col("value").drop_nulls()
    each = (
        pl.DataFrame({"person": person, "value": values})
        .group_by("person")
        .agg(pl.when(value.n_unique() == 1).then(value.first()))
    )
    return or_unknown(each.sort("person")["value"]).gather(person).alias(values.name)


def or_unknown(values: pl.Series) -> pl.Series:
    text = values.cast(pl.String).fill_null(UNKNOWN)
    return text.cast(pl.Enum(text.unique().sort()))
