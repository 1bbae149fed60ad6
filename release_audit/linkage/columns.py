"""The component for each type of column, and the blocks that join several."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist as text_distances

from release_audit.core.errors import InputError
from release_audit.engine.arrays import offsets
from release_audit.engine.compiled import Floats, Ids, Keys
from release_audit.engine.numbering import number_column, number_nullable
from release_audit.engine.profiles import Profiles
from release_audit.linkage.components import Component, Computed, Difference, shares
from release_audit.linkage.regions import RawValues, is_region

RARITY: dict[str, Callable[[Floats, int], Floats]] = {
    "idf": lambda count, rows: np.log(rows / count),
    "inv_log": lambda count, rows: 1 / np.log(count + 1),
    "inv": lambda count, rows: 1 / count,
    "none": lambda count, rows: np.ones_like(count),
}


class Column(NamedTuple):
    """One column of both tables."""

    raw: pl.Series
    released: pl.Series

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.released), len(self.raw)

    def error(self, problem: str) -> InputError:
        return InputError(f"Column {self.raw.name!r} {problem}.")

    def text(self) -> "Column":
        """As text, with 37.0 written as 37."""
        return Column(*(s.cast(pl.String).str.strip_suffix(".0" if s.dtype.is_float() else "") for s in self))

    def numbers(self) -> tuple[Floats, Floats]:
        if not all(side.dtype.is_numeric() or side.dtype == pl.Boolean for side in self):
            raise self.error("holds text, so it cannot be scored as numbers")
        raw, released = (side.cast(pl.Float64).to_numpy(writable=True) for side in self)
        if not (np.isfinite(raw).all() and np.isfinite(released).all()):
            raise self.error("has infinite values")
        return raw, released

    def tokens(self, split: str, allow_empty: bool = False) -> "Column":
        lists = [side.str.strip_suffix(split) for side in self.text()]
        if not allow_empty and any((side == "").any() for side in lists):
            raise self.error("has empty lists")
        return Column(*(side.str.split(split) for side in lists))

    def number_lists(self, split: str, allow_empty: bool = False) -> "Column":
        number = pl.element().str.strip_chars().cast(pl.Float64, strict=False)
        lists = [
            side.list.eval(pl.when((pl.element() == "") & (pl.len() == 1)).then(0.0).otherwise(number))
            for side in self.tokens(split, allow_empty)
        ]
        if not all(side.explode().is_finite().fill_null(False).all() for side in lists):
            raise self.error("has lists with something other than finite numbers")
        return Column(*lists)


def refuse_generalised(column: Column) -> None:
    """A region scored as a value matches nobody, and the release would look safe."""
    if column.released.dtype != pl.String:
        return
    raw, released = column.text()
    counts = released.drop_nulls().alias("value").value_counts()
    regions = [(value, count) for value, count in counts.rows() if is_region(value)]
    if regions and 5 * sum(count for _, count in regions) >= released.count():
        values = RawValues(raw.unique())
        if any((values.text.filter(values.covered_by(value)) != value).any() for value, _ in regions):
            raise column.error('is generalised to masks or intervals. Give it the type "containment"')


def _logarithms(column: Column, raw: Floats, released: Floats) -> Difference:
    if min(raw.min(), released.min()) < 0:
        raise column.error("has negative counts")
    return Difference(np.log1p(raw), np.log1p(released))


def _rank(column: Column, _split: str) -> Component:
    return Difference(*(pl.Series(side).rank("min").to_numpy().astype(float) for side in column.numbers()))


def _char(column: Column, _split: str) -> Component:
    raw, released = column.text()
    (codes, rows), texts = number_column(raw), released.to_numpy()
    distinct = raw.gather(rows).to_list()

    def compute(some: Keys) -> Floats:
        asked, which = np.unique(texts[some], return_inverse=True)
        distances: Floats = text_distances(asked, distinct, scorer=Levenshtein.distance, dtype=np.float64)
        return distances.take(codes, axis=1)[which]

    return Computed(column.shape, compute)


def _euclidean(raw: Floats, released: Floats, metric: str) -> Component:
    from scipy.spatial.distance import cdist

    return Computed((len(released), len(raw)), lambda rows: cdist(released[rows], raw, metric))


def _dist(column: Column, split: str) -> Component:
    quantiles = [pl.first().list.agg(pl.element().quantile(i / 9, "linear")).alias(str(i)) for i in range(10)]
    raw, released = (side.to_frame().select(quantiles).to_numpy() for side in column.number_lists(split))
    return _euclidean(raw, released, "sqeuclidean")


def _span(column: Column, split: str) -> Component:
    raw, released = ((side.list.max() - side.list.min()).to_numpy() for side in column.number_lists(split, True))
    return _logarithms(column, raw, released)


def _profile(column: Column, split: str) -> Component:
    lists = column.tokens(split)
    codes, rows = number_column(pl.concat([side.explode() for side in lists]))
    starts = [offsets(side.list.len().to_numpy()) for side in lists]
    raw, released = (
        Profiles(start, item, np.arange(len(start) - 1, dtype=np.uint32), len(rows))
        for start, item in zip(starts, np.split(codes, [starts[0][-1]]), strict=True)
    )
    return shares(raw, released)


SINGLE: dict[str, Callable[[Column, str], Component]] = {
    "num": lambda column, _: Difference(*column.numbers()),
    "rank": _rank,
    "count": lambda column, _: _logarithms(column, *column.numbers()),
    "char": _char,
    "dist": _dist,
    "span": _span,
    "profile": _profile,
}


def rows_from(source: str, raw: Floats | Ids, released: Floats | Ids) -> Floats | Ids:
    return {"raw": raw, "released": released, "pooled": np.concatenate([raw, released])}[source]


def idf(column: Column, source: str, weight: str) -> Component:
    codes, rows = number_column(pl.concat(column.text()))
    raw, released = np.split(codes, [len(column.raw)])
    counted = rows_from(source, raw, released).astype(np.int64)
    rarity = RARITY[weight](np.bincount(counted, minlength=len(rows)).clip(1).astype(float), len(counted))[released]
    return Computed(column.shape, lambda some: (raw != released[some, None]) * rarity[some, None])


class Containment(Component):
    """Raw records inside all of a released record's regions score 1 - 1 / their number, and others 1."""

    def __init__(
        self, columns: Sequence[Column], rules: Mapping[str, str], children: Mapping[str, Mapping[str, Sequence[str]]]
    ) -> None:
        self.shape, self._columns = columns[0].shape, []
        for raw, released in (column.text() for column in columns):
            codes, rows = number_nullable(raw)
            values = RawValues(raw.gather(rows), rules.get(raw.name, "auto"), children.get(raw.name))
            self._columns.append((values, codes, released))
        self.nobody_inside = sum(int((block.min(axis=1) == 1).sum()) for _, block in self.blocks())

    def block(self, rows: Keys) -> Floats:
        inside = np.ones((len(rows), self.shape[1]), np.bool_)
        for values, codes, released in self._columns:
            texts = released.gather(rows).to_list()
            covered = {text: values.covered_by(text).take(codes) for text in set(texts)}
            inside &= np.array([covered[text] for text in texts])
        scores: Floats = 1 - inside / inside.sum(axis=1, keepdims=True).clip(1)
        return scores


def mahalanobis(columns: Sequence[Column], cov_from: str, ridge: float, warn: Callable[[str, str], None]) -> Component:
    raw, released = (np.column_stack(side) for side in zip(*(column.numbers() for column in columns), strict=True))
    sample = rows_from(cov_from, raw, released)
    varies = np.ptp(sample, axis=0) > 0
    if not varies.any():
        raise InputError(f"The Mahalanobis distance needs a num column that varies over at least two {cov_from} rows.")
    if not varies.all():
        names = [column.raw.name for column, kept in zip(columns, varies, strict=True) if not kept]
        warn("constant_column", f"Constant columns are left out of the Mahalanobis distance: {names}.")
    covariance = np.atleast_2d(np.cov(sample[:, varies], rowvar=False))
    variances, axes = np.linalg.eigh(covariance + ridge * np.diag(covariance).mean() * np.eye(len(covariance)))
    if variances[0] <= variances[-1] * len(variances) * np.finfo(float).eps:
        raise InputError("The num columns' covariance is singular. Drop a redundant column, or raise ridge.")
    if variances[-1] > 100 * variances[0]:
        warn("ill_conditioned", "The covariance is ill-conditioned, so the result depends on ridge and on the units.")
    whiten, centre = axes / np.sqrt(variances), sample.mean(axis=0)[varies]
    return _euclidean((raw[:, varies] - centre) @ whiten, (released[:, varies] - centre) @ whiten, "euclidean")
