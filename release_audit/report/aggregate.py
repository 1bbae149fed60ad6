"""Measures what the report shows of counts, flows and density."""

from typing import Any

import polars as pl

from release_audit.aggregates.closeness import accuracy_of
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.membership import Membership, Planted
from release_audit.core import wording
from release_audit.engine.shards import Runner
from release_audit.report import charts
from release_audit.store.verdict import Verdict
from release_audit.suggest.findings import Suggestions

_MOST_POINTS = 400  # of a plotted series; neighbouring buckets are added up beyond that


def context(candidate: Candidate, verdict: Verdict, _suggested: Suggestions | None, _runner: Runner) -> dict[str, Any]:
    result = verdict.attackers.get("membership_risk")
    found: dict[str, Any] = {"membership": result, "targets": wording.targets, "accuracy": None, "roc": None}
    if isinstance(result, Membership):
        by_strength = sorted(result.attacks, key=lambda each: each.auc)
        found["roc"] = charts.roc(
            {f"{wording.targets(each.targets).capitalize()} people": each.roc for each in by_strength}
        )
    elif isinstance(result, Planted):
        found["roc"] = charts.roc({"A planted person": result.roc})
    if "compared" in candidate.private:
        cells = candidate.private["compared"].set_sorted("series")
        accuracy = accuracy_of(cells)
        kept = f"{wording.share(accuracy.shown)} of visits, with a total error of {wording.share(accuracy.error)}"
        found |= {
            "accuracy": accuracy,
            "kept": kept,
            "series": {name: charts.series(each) for name, each in _series(cells).items()},
        }
    return found


def _series(cells: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The total, the busiest series, and the one at the middle visit if that is shown. None of them is named."""
    times = cells.select(pl.col("datetime").unique().sort())
    times = times.with_columns(
        point=pl.col("datetime").min().over(pl.int_range(pl.len()) // (pl.len() // _MOST_POINTS + 1))
    )
    sizes = cells.group_by("series").agg(pl.sum("true", "released")).sort("true", "series", descending=True)
    shown = sizes.filter(pl.col("released") > 0)
    chosen = {"All together": cells}
    if len(shown) > 1:
        middle = shown.filter(2 * pl.col("true").cum_sum() >= pl.sum("true"))["series"][0]
        chosen |= {
            name: cells.filter(series=series)
            for name, series in (("The busiest", shown["series"][0]), ("A typical one", middle))
        }
    return {
        name: times.join(some.group_by("datetime").agg(pl.sum("true", "released")), "datetime", "left")
        .group_by("point")
        .agg(pl.sum("true", "released"))
        .sort("point")
        for name, some in chosen.items()
    }
