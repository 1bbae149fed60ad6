"""Pairs each tap in with the tap out that follows it."""

from collections.abc import Sequence

import polars as pl

from release_audit.core.values import as_text
from release_audit.engine.numbering import number_nullable

TAP_IN = "<tap in>"

_BEFORE = r"^(tap|tag|touch|check|gate|card)"
_INS = ["in", "i", "on", "entry", "enter", "board", "boarding", "entrada", "entree", "entrée", "ein"]
_OUTS = ["out", "o", "off", "exit", "alight", "alighting", "salida", "sortie", "aus", "uit"]


def is_tap_in(values: pl.Series, given: Sequence[str] | None) -> pl.Series:
    """Null for a value that says neither in nor out."""
    codes, rows = number_nullable(values)
    words = as_text(values.gather(rows)).str.to_lowercase()
    if given:
        meaning = {given[0].strip().lower(): True, given[1].strip().lower(): False}
    else:
        words = words.str.replace_all(r"[\W_]", "").str.replace(_BEFORE, "")
        meaning = dict.fromkeys(_INS, True) | dict.fromkeys(_OUTS, False)
    return words.replace_strict(meaning, default=None, return_dtype=pl.Boolean).gather(codes).alias(TAP_IN)


def paired(steps: pl.DataFrame, tap_in: pl.Series) -> pl.DataFrame:
    """The steps that lead from a tap in to a tap out."""
    return steps.filter(tap_in.gather(steps.to_series(0)) & ~tap_in.gather(steps.to_series(1)))
