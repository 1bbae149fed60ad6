"""How far a private table's figures may be off. All of it follows from noisy values, and so costs no privacy."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from release_audit.engine.compiled import Floats

ROW = "a row"

_SIGMAS = 1.645  # on each side, to cover 9 figures in 10
_SIZES = np.array([0, *(step * 10**power for power in range(10) for step in (1, 3))])


class Error(NamedTuple):
    """Of some figures of one kind, such as the totals of each place."""

    figures: Floats
    noise: Any  # the variance that the noise leaves in each
    other: Any = 0.0  # and that from chance, and from limiting what one person adds


class Estimate(NamedTuple):
    figures: Any  # an array, which the mechanism lays out as a table
    errors: Mapping[str, Error]  # by kind of figure
    tested: Sequence[str]  # the kinds that must stand out from the noise

    @property
    def noise_share(self) -> float:
        return max(_noise_share(self.errors[kind]) for kind in self.tested)


def bands_of(errors: Mapping[str, Error]) -> pl.DataFrame:
    """For each kind of `figure`, `from` one size up to the next: the `margin` on either side of it."""
    tables = []
    for kind, (figures, noise, other) in errors.items():
        size = np.searchsorted(_SIZES, np.rint(figures.ravel()), "right") - 1
        counts = np.bincount(size)
        found, variances = np.flatnonzero(counts), np.broadcast_to(noise + other, figures.shape).ravel()
        margin = np.ceil(_SIGMAS * np.sqrt(np.bincount(size, variances)[found] / counts[found])).astype(np.int64)
        tables.append(pl.DataFrame({"figure": kind, "from": [0, *_SIZES[found[1:]]], "margin": margin}))
    return pl.concat(tables)


def _noise_share(error: Error) -> float:
    """The share of some figures' total that their noise alone could account for."""
    figures = np.rint(error.figures)
    return float(np.minimum(figures, _SIGMAS * np.sqrt(error.noise)).sum() / figures.sum()) if figures.any() else 1.0
