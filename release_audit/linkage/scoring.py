"""Scores released records against raw ones over several columns."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any

import numpy as np
import polars as pl

from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.linkage import columns as kinds
from release_audit.linkage.columns import Column, Containment
from release_audit.linkage.components import MOST_HELD_PAIRS, Component, Computed, Parts, WeightedSum, check_pairs
from release_audit.linkage.regions import RULES, children_by_column
from release_audit.linkage.scores import Scores, axis_report, check_option, warn
from release_audit.linkage.screen import screen_axis
from release_audit.places import look_up

_SOURCES = ("released", "raw", "pooled")
_REPORT = {
    "axis": pl.String,
    "n_released": pl.Int64,
    **dict.fromkeys(["success", "baseline", "lift", "mean_rank_pct", "z", "p_value"], pl.Float64),
    "informative": pl.Boolean,
}


def score_multi(
    raw: Any,
    released: Any,
    targets: Mapping[str, str] | Sequence[str],
    id_column: str = "id",
    weights: Sequence[float] | None = None,
    normalize: str = "range",
    method: str = "weighted",
    split: str = ":",
    cov_from: str = "raw",
    ridge: float = 1e-6,
    source: str = "released",
    weight: str = "idf",
    hierarchy: Any = None,
    rules: Mapping[str, str] | None = None,
    screen: str = "warn",
    alpha: float = 0.05,
) -> Scores:
    """Score each record of `released` against each of `raw`, the attacker's knowledge. Lower is closer.

    Both have one row for each person. Equal ids mark the true pairs, which no score reads.
    `targets` maps columns to their types; in a plain list, all are "num".
    """
    check_option("normalize", normalize, ("range", "zscore", "rank", "none"))
    check_option("method", method, ("weighted", "mahalanobis"))
    check_option("cov_from", cov_from, _SOURCES)
    check_option("source", source, _SOURCES)
    check_option("weight", weight, tuple(kinds.RARITY))
    check_option("screen", screen, ("warn", "drop", "none"))
    if not (isinstance(split, str) and split and 0 <= ridge < inf and 0 < alpha < 1):
        raise InputError("split must be some text, ridge at least 0, and alpha between 0 and 1.")
    types, weight_of = _check_targets(targets, weights, id_column)
    ids, columns = _read(raw, released, id_column, types)
    truth = look_up(ids.released, ids.raw).cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
    contain = _containment(columns, types, rules or {}, hierarchy)
    raised: set[str] = set()

    def note(kind: str, message: str) -> None:
        raised.add(kind)
        warn(kind, message)

    builders: dict[str, Callable[[Column, str], Component]] = kinds.SINGLE | {
        "idf": lambda column, _: kinds.idf(column, source, weight),
        "containment": lambda column, _: contain([column.raw.name]),
    }
    alone = {name: builders[kind](columns[name], split) for name, kind in types.items()}
    report = None if screen == "none" else _screen(alone, truth, alpha, screen == "drop", note)
    kept = list(types) if report is None else report.filter("kept")["axis"].to_list()

    blocks: dict[str, Callable[[list[str]], Component]] = {
        "idf": lambda names: WeightedSum([(1.0, alone[name]) for name in names]),
        "containment": contain,
    }
    if method == "mahalanobis":
        if "num" not in map(types.get, kept):
            raise InputError('method="mahalanobis" needs a num column that passes the screen.')
        blocks["num"] = lambda names: kinds.mahalanobis([columns[name] for name in names], cov_from, ridge, note)
    parts = [(weight_of[name], alone[name]) for name in kept if types[name] not in blocks]
    for kind, join in blocks.items():
        if names := [name for name in kept if types[name] == kind]:
            parts.append((sum(weight_of[name] for name in names), join(names)))
    if not any(factor for factor, _ in parts):
        raise InputError("Every column that passed the screen has weight 0.")
    empty = next((part.nobody_inside for _, part in parts if isinstance(part, Containment)), None)
    if empty:
        note(
            "empty_candidate_set", f"{empty:,} released records contain no raw one. Check the rules and the hierarchy."
        )

    total = normalised(parts, normalize)
    sds = [sd for slope, part in total.parts if part.spread.high > part.spread.low and (sd := slope * part.spread.sd)]
    if sds and max(sds) > 10 * min(sds):
        note("scale", "One component varies over ten times as much as another, and drowns it. Check the weights.")
    scores = Scores(ids.raw, ids.released, total, truth, report, empty, raised)
    all_inform = report is not None and len(report) > 1 and report["informative"].fill_null(False).all()
    if all_inform and scores.standing().hit(1).mean() < axis_report(scores)["success"].to_numpy().max() - 1e-12:
        note("weaker_than_best_axis", 'One column alone links more than all together. Try normalize="rank".')
    return scores


def _check_targets(
    targets: Mapping[str, str] | Sequence[str], weights: Sequence[float] | None, id_column: str
) -> tuple[dict[str, str], dict[str, float]]:
    types = dict(targets) if isinstance(targets, Mapping) else dict.fromkeys(targets, "num")
    if isinstance(targets, str) or not types or len(types) < len(targets) or id_column in types:
        raise InputError("targets must be a list or mapping of distinct columns, other than the id.")
    for name, kind in types.items():
        check_option(f"The type of {name!r}", kind, (*kinds.SINGLE, "idf", "containment"))
    factors = [1.0] * len(types) if weights is None else [float(factor) for factor in weights]
    if len(factors) != len(types) or not any(factors) or not all(0 <= factor < inf for factor in factors):
        raise InputError("weights must be one number of 0 or more for each target, and not all 0.")
    return types, dict(zip(types, factors, strict=True))


def _read(raw: Any, released: Any, id_column: str, types: Mapping[str, str]) -> tuple[Column, dict[str, Column]]:
    """The ids and the target columns, with both tables sorted by id."""
    sides = []
    for argument, table in (("raw", raw), ("released", released)):
        frame = UserFrame(table, argument)
        read = [frame.complete_column(id_column)]
        read += [(frame.column if types[name] == "containment" else frame.complete_column)(name) for name in types]
        if repeats := len(read[0]) - read[0].n_unique():
            raise InputError(f"{argument} repeats {repeats:,} ids. It needs one row for each person.")
        order = read[0].arg_sort()
        sides.append([column.gather(order) for column in read])
    ids, *targets = map(Column, *sides)
    if ids.raw.dtype != ids.released.dtype and not all(side.dtype.is_numeric() for side in ids):
        raise ids.error(f"is of type {ids.raw.dtype} in raw but {ids.released.dtype} in released")
    for column, kind in zip(targets, types.values(), strict=True):
        if kind != "containment":
            kinds.refuse_generalised(column)
    return ids, dict(zip(types, targets, strict=True))


def _containment(
    columns: Mapping[str, Column], types: Mapping[str, str], rules: Mapping[str, str], hierarchy: Any
) -> Callable[[list[str]], Component]:
    block = [name for name, kind in types.items() if kind == "containment"]
    for name, rule in rules.items():
        if name not in block:
            raise InputError(f"rules names {name!r}, which is no containment column.")
        check_option(f"The rule of {name!r}", rule, RULES)
    children = {}
    if hierarchy is not None:
        frame = UserFrame(hierarchy, "hierarchy")
        rows = pl.DataFrame([frame.column(name) for name in ("attribute", "value", "parent")])
        children = children_by_column(rows, block)
    return lambda names: Containment([columns[name] for name in names], rules, children)


def _screen(
    alone: Mapping[str, Component], truth: Any, alpha: float, drop: bool, note: Callable[[str, str], None]
) -> pl.DataFrame:
    report = pl.DataFrame([{"axis": name, **screen_axis(part, truth, alpha)} for name, part in alone.items()], _REPORT)
    failed = report.filter(~pl.col("informative"))["axis"].to_list()
    if len(failed) == len(report):
        note(
            "all_axes_uninformative",
            "No column does better than chance, so a low success shows nothing. Check the ids.",
        )
    elif failed:
        note("axes_dropped" if drop else "axes_uninformative", f"These columns do no better than chance: {failed}.")
    return report.with_columns(kept=~pl.col("axis").is_in(failed if drop and len(failed) < len(report) else []))


def normalised(parts: Parts, normalize: str) -> WeightedSum:
    """Normalise each component over all its pairs, and sum them with their weights."""
    if normalize == "none":
        return WeightedSum(parts)
    scaled, offset = [], 0.0
    for factor, part in parts:
        part = _ranked(part) if normalize == "rank" else part
        low, high, mean, sd = part.spread
        shift, width = {"range": (low, high - low), "zscore": (mean, sd)}.get(normalize, (0, 1))
        slope = factor / width if high > low and width > 0 else 0.0
        scaled.append((slope, part))
        offset -= slope * shift
    return WeightedSum(scaled, offset)


def _ranked(part: Component) -> Component:
    from scipy.stats import rankdata

    check_pairs(part.shape, MOST_HELD_PAIRS, 'normalize="rank"', 'Give numeric columns the type "rank" instead.')
    ranks = rankdata(part.block(np.arange(part.shape[0]))).reshape(part.shape)
    ranks = (ranks - 1) / max(ranks.size - 1, 1)
    return Computed(part.shape, lambda rows: ranks[rows])
