"""Measures what can still be mined from cloaked rectangles: the dense-area query, against the raw data."""

from typing import Any, cast

import polars as pl
from markupsafe import Markup

from release_audit.attackers.candidate import Candidate
from release_audit.cloaking.grid import Grid
from release_audit.cloaking.query import beside_truth, best_min_prob, cell_figures, errors_of, exact_figures, is_dense
from release_audit.cloaking.settings import Cloaking
from release_audit.core.errors import InputError
from release_audit.engine.arrays import pair
from release_audit.engine.shards import Runner
from release_audit.places import EDGES, as_published, centres, has_rectangles
from release_audit.places.maps import Mark, draw_map
from release_audit.report.areas import every, fewest_on_map
from release_audit.report.plain import left_nothing
from release_audit.store.verdict import Verdict
from release_audit.suggest.findings import Suggestions

_MOST_CELLS = 1_200  # on the map
_ANSWERS = {
    (True, True): ("Found", "#1f5fa8"),
    (False, True): ("Wrongly found", "#e8b04a"),
    (True, False): ("Missed", "#b3261e"),
}


def context(candidate: Candidate, verdict: Verdict, _suggested: Suggestions | None, _runner: Runner) -> dict[str, Any]:
    visits, traces, grid = (
        candidate.extract.visits,
        candidate.traces,
        Grid(cast(Cloaking, candidate.policy.release).cell_m),
    )
    if has_rectangles(visits):
        return {"query": "The extract has no exact positions to compare the query with.", "guess": None}
    if left_nothing(verdict):
        return {"query": "Nothing is left to ask.", "guess": None}
    guess = _best_guess(candidate, grid, fewest_on_map(candidate.policy.gate))
    profiles, min_count = traces.visits.places, fewest_on_map(candidate.policy.gate)
    try:
        figures = cell_figures(grid, profiles.profile_of_items(), profiles.item, as_published(traces.places))
    except InputError as error:
        return {"query": str(error), "guess": guess}
    compared = beside_truth(figures, exact_figures(grid, visits), min_count)
    best, truth = best_min_prob(compared, min_count), compared["dense"].to_numpy()
    rules = {
        "It could be busy (min_prob = 0)": 0.0,
        f"It is likely enough (min_prob = {best:g}, the best)": best,
        "Its expected count is enough": None,
    }
    errors = {
        name: errors_of(compared.select(is_dense(min_count, p)).to_series().to_numpy(), truth)
        for name, p in rules.items()
    }
    wrong = {name: (each.false_positive_rate or 0) + (each.false_negative_rate or 0) for name, each in errors.items()}
    rule = min(errors, key=lambda name: wrong[name])
    shown = compared.with_columns(found=is_dense(min_count, rules[rule])).filter(pl.col("found") | pl.col("dense"))
    # A cell that is wrongly found rests on rectangles alone, which in a blocked table may be a few people's.
    drawn = _map(shown if verdict.passed else shown.filter("dense"))
    query = {"min_count": min_count, "dense": int(truth.sum()), "errors": errors, "map": drawn}
    return {"query": query, "guess": guess}


def _best_guess(candidate: Candidate, grid: Grid, fewest: int) -> tuple[float, float] | None:
    """The share of visits in their rectangle's busiest cell: of all, and at most. It counts large, busy rectangles."""
    source, some = candidate.source, every(len(candidate.extract.visits))
    visits = candidate.extract.visits[some]
    cell = pair(*grid.cells(visits["lat"].to_numpy(), visits["lng"].to_numpy()))
    visits = visits.select("person", place=source.place[some], cell=cell).drop_nulls("place")
    each = visits.group_by("place").agg(
        busiest=pl.col("cell").unique_counts().max(), visits=pl.len(), people=pl.n_unique("person")
    )
    each = each.filter(pl.col("people") >= fewest)
    if (each := each.filter(grid.size(as_published(source.places[each["place"]])) > 1)).is_empty():
        return None
    busiest, total = each["busiest"].to_numpy(), each["visits"].to_numpy()
    return busiest.sum() / total.sum(), (busiest / total).max()


def _map(cells: pl.DataFrame) -> Markup | None:
    """Cells by whether they are `dense`, and whether the query `found` them so."""
    marks, some = [], cells.sort("dense", descending=True, maintain_order=True).head(_MOST_CELLS)
    for south, west, north, east, lat, lng, dense, found in some.select(*EDGES, *centres(), "dense", "found").rows():
        outline = {"type": "Polygon", "coordinates": [[(west, south), (east, south), (east, north), (west, north)]]}
        marks.append(Mark(outline, lat, lng, 1, _ANSWERS[dense, found][1]))
    note = f"It has {len(some):,} of {len(cells):,} cells, the truly busy first." * (len(some) < len(cells))
    alternative = "A map of the busy cells that the query finds, misses and wrongly finds."
    return Markup(draw_map(marks[::-1], alternative, dict(_ANSWERS.values()), (), note)) if marks else None
