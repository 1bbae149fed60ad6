"""Measures what the report shows of counts, flows and private forms."""

from typing import Any, cast

import numpy as np
import polars as pl

from release_audit.aggregates.closeness import accuracy_of
from release_audit.aggregates.released import FIGURE
from release_audit.aggregates.settings import Aggregate
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.membership import Membership, Planted
from release_audit.core import wording
from release_audit.engine.shards import Runner
from release_audit.forms.values import Shows
from release_audit.ingest.steps import START
from release_audit.places import Cells, describe_cells, look_up
from release_audit.places.cells import as_indexes, parents_of
from release_audit.report import charts, published
from release_audit.report.areas import MOST_VISITS, areas_of, every
from release_audit.report.plain import Kept
from release_audit.report.series import lines_of
from release_audit.store.verdict import Verdict
from release_audit.suggest.findings import Suggestions

_ENDS = ("origin", "destination")
_BUSIEST, _SHARE_IN_BUSIEST = 50, 0.15


def context(candidate: Candidate, verdict: Verdict, _suggested: Suggestions | None, _runner: Runner) -> dict[str, Any]:
    result = verdict.attackers.get("membership_risk")
    found: dict[str, Any] = {"membership": result, "targets": wording.targets, "accuracy": None, "roc": None}
    if isinstance(result, Membership):
        by_strength = sorted(result.attacks, key=lambda each: each.auc)
        found["roc"] = charts.roc(
            {f"{wording.targets(each.targets).capitalize()} {verdict.units}": each.roc for each in by_strength}
        )
    elif isinstance(result, Planted):
        found["roc"] = charts.roc({"A made-up person": result.roc})
    if "compared" not in candidate.private:
        return found
    cells, table, private = candidate.private["compared"], candidate.table, Shows.NOISY_COUNTS in candidate.shows
    of_flows, release = "origin" in table, cast(Aggregate, candidate.policy.release)
    series = "place" if not of_flows else "origin" if private else "flow"
    found |= {
        "accuracy": accuracy_of(cells),
        "buckets": cells["datetime"].n_unique(),
        "series": series,
        "lines": lines_of(cells, release, "trips" if "trips" in table else "people", series),
    }
    if published.may_be_drawn(candidate, verdict):
        found["busiest"] = _flows(candidate) if of_flows else published.of_places(table, candidate.source.geography)
    return found | (_shortfall if private else _losses)(candidate, "trips" if of_flows else "visits")


def _flows(candidate: Candidate) -> published.Busiest:
    flows = candidate.table.group_by("origin", "destination").agg(trips=FIGURE.sum())
    caption = "The table's flows, added up over time."
    if Shows.NOISY_COUNTS in candidate.shows and isinstance(cells := candidate.source.geography, Cells):
        flows, level = _widened(flows, cells.resolution)
        caption = f"The table's flows, added up over time and in cells of {wording.cell_width(level)}."
    if "people" in candidate.table:
        caption += " A person's trips on one route in one time bucket count as one."
    return published.of_flows(flows, candidate.source.geography, caption)


def _widened(flows: pl.DataFrame, level: int) -> tuple[pl.DataFrame, int]:
    """Made-up trips mean something only when added up, so cells widen until the busiest flows have many."""
    flows = flows.with_columns(**{end: as_indexes(flows[end]) for end in _ENDS})
    while level and flows["trips"].top_k(_BUSIEST).sum() < _SHARE_IN_BUSIEST * float(flows["trips"].sum()):
        level -= 1
        flows = flows.with_columns(**{end: parents_of(flows[end].to_numpy(), level) for end in _ENDS})
        flows = flows.group_by(_ENDS).agg(pl.sum("trips"))
    return flows.with_columns(**{end: describe_cells(flows[end])["place"] for end in _ENDS}), level


def _losses(candidate: Candidate, of: str) -> dict[str, Any]:
    """A visit is kept if it was counted, and the table has its row."""
    everyone, table, source = candidate.everyone, candidate.table, candidate.source
    cells = everyone.table(everyone.people)
    keys = [name for name in ("place", "origin", "destination", "datetime") if name in cells]
    has_row = cells.join(table.select(*keys, row=True), keys, "left", maintain_order="left")["row"].is_not_null()
    kept = has_row.to_numpy()[everyone.cell]
    if "counted" in candidate.private:
        kept &= candidate.private["counted"]["kept"].to_numpy()
    some = every(len(kept))
    places = source.places[look_up(cells[keys[0]].gather(everyone.cell[some]), source.places["place"])]
    visits = places.with_columns(person=everyone.person[some], lost=1.0 - kept[some])
    placed = 1 - source.place.null_count() / len(source.place)
    return {
        "kept": Kept(float(kept.mean()) * placed, f"{of}, with repeats merged", placed < 1),
        "areas": areas_of(visits, source.geography, candidate.policy.gate, of, len(kept) > MOST_VISITS),
    }


def _shortfall(candidate: Candidate, of: str) -> dict[str, Any]:
    """Noise loses no visit in particular, so each stands for how far its place's figures fall short."""
    source, travel = candidate.source, candidate.extract.travel
    rows = travel.trips[START].to_numpy() if of == "trips" else np.arange(len(travel.visits))
    sampled, rows = len(rows) > MOST_VISITS, rows[every(len(rows))]
    place, places = source.place.gather(rows), source.places
    if candidate.mechanism and candidate.mechanism.domain.zones:  # Towers were measured, and shared out among zones.
        place, places = source.geography.locate(travel.visits[rows])
    lost = candidate.private["compared"].group_by("series").agg(lost=1 - pl.sum("released") / pl.sum("true"))
    visits = pl.DataFrame({"person": travel.visits["person"].gather(rows), "series": place.cast(pl.Int64)})
    visits = visits.join(lost.filter(pl.col("lost").is_finite()).cast({"series": pl.Int64}), "series")
    visits = visits.hstack(places.select("place", "lat", "lng")[visits["series"]])
    return {"areas": areas_of(visits, source.geography, candidate.policy.gate, of, sampled) if len(visits) else None}
