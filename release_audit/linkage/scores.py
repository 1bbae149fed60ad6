"""The result of `score_multi`."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from release_audit.core.errors import InputError
from release_audit.engine.compiled import Floats, Keys
from release_audit.linkage.components import MOST_HELD_PAIRS, Component, check_pairs
from release_audit.linkage.standing import TOLERANCE, Standing, stand


class LinkageWarning(UserWarning):
    """A reason to think that an attack under-reports the risk. `kind` names it."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def warn(kind: str, message: str) -> None:
    warnings.warn(LinkageWarning(kind, message), stacklevel=3)


@dataclass(frozen=True, eq=False)
class Scores:
    """Every released record's score against every raw one, computed when needed. Both are sorted by id."""

    raw_ids: pl.Series
    released_ids: pl.Series
    total: Component
    truth: Keys  # each released record's raw one, or -1
    report: pl.DataFrame | None
    n_zero_candidate: int | None
    warnings: set[str]
    _standings: dict[float, Standing] = field(default_factory=dict, repr=False)

    def pairs(self) -> pl.DataFrame:
        """`released_id`, `raw_id` and `score` for every pair."""
        scores = self.matrix()
        released, raw = np.indices(scores.shape, np.uint32).reshape(2, -1)
        ids = {"released_id": self.released_ids.gather(released), "raw_id": self.raw_ids.gather(raw)}
        return pl.DataFrame(ids).with_columns(score=scores.ravel())

    def matrix(self) -> Floats:
        check_pairs(self.total.shape, MOST_HELD_PAIRS, "Listing scores", "match_greedy and reid_evaluate need no list.")
        return self.total.block(np.arange(len(self.released_ids)))

    def standing(self, tolerance: float = TOLERANCE) -> Standing:
        if not 0 <= tolerance < 1:
            raise InputError("tolerance must be at least 0, and below 1.")
        if tolerance not in self._standings:
            self._standings[tolerance] = stand(self.total, self.truth, tolerance)
        return self._standings[tolerance]


def axis_report(scores: Scores) -> pl.DataFrame:
    """What each target column achieves alone, and whether it was kept."""
    if scores.report is None:
        raise InputError('There is no axis report under screen="none".')
    return scores.report


def check_option(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}.")
