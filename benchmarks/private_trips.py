"""Synthetic trips beside PipelineDP, at epsilon 1 and delta 1e-7."""

from datetime import timedelta
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Annotated

import numpy as np
import polars as pl
import polars_h3
import typer

from benchmarks.timing import header, row
from benchmarks.trip_scores import errors, spread
from release_audit.aggregates import synthetic_trips
from release_audit.aggregates.private.bands import ROW, Estimate, bands_of
from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.settings import Private, SyntheticSettings
from release_audit.aggregates.synthetic.fitting import BETWEEN, DURING, FROM, TO
from release_audit.aggregates.synthetic.journeys import Journeys
from release_audit.aggregates.synthetic.mechanism import synthetic_mechanism
from release_audit.city import city_trips
from release_audit.core.columns import END
from release_audit.forms.accurate_density import missing_bounds
from release_audit.ingest.calls import read_call
from release_audit.ingest.steps import START

EPSILON, DELTA = 1.0, 1e-7


def private_trips(
    path: Annotated[Path | None, typer.Argument(help="Parquet or CSV. By default, the city's trips.")] = None,
    key: Annotated[list[str] | None, typer.Option(help="A key of [input], as name=value.")] = None,
    draws: int = 3,
    peer: bool = True,
) -> None:
    """Mean scores. PipelineDP gets the best of its settings, chosen by the score itself."""
    keys = dict(each.split("=") for each in key or ())
    true = _trips(city_trips(30_000) if path is None else _read(path), keys)
    first, last = (true["start_time"].min().date(), true["start_time"].max().date())
    domain = {"start": first, "days": (last - first).days + 1}
    domain |= missing_bounds(Private(), true.select(lat="start_lat", lng="start_lng"))
    header(
        "Unit", "Trips", "Ours", "Noise share", "Coverage", "PipelineDP", "Its best resolution, hours and trips a rider"
    )
    for unit in ["trip"] + ["person"] * (keys.get("unit") != "trip"):
        trips = true.drop("rider_id") if unit == "trip" else true
        tables = (synthetic_trips(trips, epsilon=EPSILON, delta=DELTA, unit=unit, **domain) for _ in range(draws))
        ours, theirs = mean(_score(true, table) for table in tables), ["", ""]
        if peer:
            trips = true.with_columns(rider_id=pl.int_range(pl.len())) if unit == "trip" else true
            settings = product((8, 7, 6), (24 * domain["days"], 6, 1), (1,) if unit == "trip" else (1, 2, 4))
            best = min(settings, key=lambda each: _score(true, _pipeline_dp(trips, *each)))
            theirs = [mean(_score(true, _pipeline_dp(trips, *best)) for _ in range(draws)), best]
        row(
            unit,
            f"{len(true):,}",
            ours,
            _covering(true.drop(["rider_id"] * (unit == "trip")), domain | {"unit": unit}),
            *theirs,
        )


def coverage(estimate: Estimate, data: Journeys) -> dict[str, float]:
    """For each kind of figure: the share of those above zero that have the true one within their band."""
    keys = ["origin", "destination", "bucket"]
    true = pl.DataFrame({key: getattr(data, key) for key in keys}).cast(pl.Int64)
    shown, bands, found = pl.DataFrame(estimate.figures, [*keys, "trips"], orient="row"), bands_of(estimate.errors), {}
    for kind, by in {FROM: keys[:1], TO: keys[1:2], DURING: keys[2:], BETWEEN: keys[:2], ROW: keys}.items():
        both = shown.group_by(by).agg(pl.sum("trips")).join(true.group_by(by).len(), by, "left").fill_null(0)
        found[kind] = covered(bands, kind, both["trips"].to_numpy(), both["len"].to_numpy())
    return found


def covered(bands: pl.DataFrame, kind: str, published: np.ndarray, true: np.ndarray) -> float:
    own = bands.filter(figure=kind)
    margin = own["margin"].to_numpy()[np.searchsorted(own["from"].to_numpy(), published, "right") - 1]
    return float((abs(published - true) <= margin).mean())


def _covering(trips: pl.DataFrame, keys: dict[str, object]) -> str:
    call = read_call(trips, keys, SyntheticSettings)
    mechanism = synthetic_mechanism(call.policy, None)
    data = mechanism.data(call.travel, mechanism.domain.locate(call.visits))
    estimate = mechanism.run(data, Curator(EPSILON, DELTA))
    return f"{estimate.noise_share:.2f} | " + ", ".join(f"{share:.0%}" for share in coverage(estimate, data).values())


def _read(path: Path) -> pl.DataFrame:
    return pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path, infer_schema=False)


def _trips(frame: pl.DataFrame, keys: dict[str, str]) -> pl.DataFrame:
    """As the product reads them."""
    travel = read_call(frame, keys | {"max_quarantined_share": 0.05}, Private).travel
    start, end = (travel.visits[travel.trips[each]] for each in (START, END))
    table = start.select(rider_id="person", start_lat="lat", start_lng="lng", start_time="datetime")
    return table.hstack(end.select(end_lat="lat", end_lng="lng")).with_columns(
        pl.col("start_time").dt.replace_time_zone(None)
    )


def _score(true: pl.DataFrame, table: pl.DataFrame) -> float:
    return errors(true, spread(table))["score"] if len(table) else 1.0


def _pipeline_dp(trips: pl.DataFrame, h3_resolution: int, hours: int, most: int) -> pl.DataFrame:
    """Noisy counts of the pairs and windows that pass its private selection."""
    import pipeline_dp as dp

    first = trips["start_time"].dt.truncate("1d").min()
    cells = (polars_h3.latlng_to_cell(f"{end}_lat", f"{end}_lng", h3_resolution).alias(end) for end in ("start", "end"))
    rows = trips.select("rider_id", *cells, window=(pl.col("start_time") - first).dt.total_hours() // hours).rows()
    budget = dp.NaiveBudgetAccountant(total_epsilon=EPSILON, total_delta=DELTA)
    limits = {"max_partitions_contributed": most, "max_contributions_per_partition": 1}
    counts = dp.DPEngine(budget, dp.LocalBackend()).aggregate(
        rows,
        dp.AggregateParams(metrics=[dp.Metrics.COUNT], **limits),
        dp.DataExtractors(lambda trip: trip[0], lambda trip: trip[1:], lambda _: 1),
    )
    budget.compute_budgets()
    table = [
        (f"{origin:x}", f"{destination:x}", *(first + timedelta(hours=hours * n) for n in (at, at + 1)), noisy.count)
        for (origin, destination, at), noisy in counts
        if noisy.count > 0
    ]
    return pl.DataFrame(table, ["origin", "destination", "datetime", "until", "trips"], orient="row")
