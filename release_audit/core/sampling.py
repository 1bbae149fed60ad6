"""Some rows of a table or a column, without the copy of it that Polars' own `gather_every` makes."""

from typing import TypeVar

import numpy as np
import polars as pl

T = TypeVar("T", pl.DataFrame, pl.Series)


def evenly(rows: T, most: int) -> T:
    return rows[np.arange(0, len(rows), len(rows) // most + 1)]


def at_random(rows: T, most: int) -> T:
    """In their own order, and the same each time."""
    return rows if len(rows) <= most else rows[np.sort(np.random.default_rng(0).choice(len(rows), most, False))]
