"""Measures what can still be mined from cloaked rectangles: the dense-area query, against the raw data."""

from typing import Any, cast

import polars as pl

from release_audit.attackers.candidate import Candidate
from release_audit.cloaking.grid import Grid
from release_audit.cloaking.query import beside_truth, best_min_prob, cell_figures, errors_of, exact_figures, is_dense
from release_audit.cloaking.settings import Cloaking
from release_audit.core.errors import InputError
from release_audit.engine.shards import Runner
from release_audit.places import as_published, has_rectangles
from release_audit.report import charts
from release_audit.report.traces import fewest_on_map
from release_audit.store.verdict import Verdict
from release_audit.suggest.findings import Suggestions


def context(candidate: Candidate, _verdict: Verdict, _suggested: Suggestions | None, _runner: Runner) -> dict[str, Any]:
    visits, traces, grid = (
        candidate.extract.visits,
        candidate.traces,
        Grid(cast(Cloaking, candidate.policy.release).cell_m),
    )
    if has_rectangles(visits):
        return {"query": "The extract has no exact positions to compare the query with."}
    profiles, min_count = traces.visits.places, fewest_on_map(candidate.policy.gate)
    try:
        figures = cell_figures(grid, profiles.profile_of_items(), profiles.item, as_published(traces.places))
    except InputError as error:
        return {"query": str(error)}
    compared = beside_truth(figures, exact_figures(grid, visits), min_count)
    best, truth = best_min_prob(compared, min_count), compared["dense"].to_numpy()
    rules = {"min_prob = 0": 0.0, f"min_prob = {best:g}, the best": best, "Expected count (min_prob = None)": None}
    errors = {
        name: errors_of(compared.select(is_dense(min_count, p)).to_series().to_numpy(), truth)
        for name, p in rules.items()
    }
    shown = compared.with_columns(found=is_dense(min_count, best)).filter(pl.col("found") | pl.col("dense"))
    drawn = charts.dense_map(shown) if len(shown) else None
    return {"query": {"min_count": min_count, "dense": int(truth.sum()), "errors": errors, "map": drawn}}
