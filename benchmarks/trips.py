"""Tables of trips: how useful they are, what their layout gives away, and how quick they are. Also stays."""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import polars_h3

import release_audit as ra
from benchmarks.timing import apart, command, header, row, timed
from benchmarks.trip_scores import QUESTIONS, errors, spread
from benchmarks.workloads import MONDAY
from release_audit.aggregates.membership.exposure import leverage_at
from release_audit.aggregates.settings import TripSettings
from release_audit.aggregates.trips.layout import NO_ROW, lay_out
from release_audit.aggregates.trips.reading import rows_of
from release_audit.aggregates.trips.space import space_of
from release_audit.city import city_trips
from release_audit.ingest.calls import read_call
from release_audit.ingest.packing import files_in
from release_audit.places import Cells
from release_audit.places.cells import as_indexes, resolution_of

CITY_BOUNDS = [48.74, 2.18, 48.97, 2.53]

_UNITS = {"trip": "[input]\nunit = 'trip'\n", "person": ""}


def trip_scores(path: Path) -> None:
    """What `run` publishes under the default gate, of the Parquet table of trips at PATH, which has a rider_id."""
    true = pl.read_parquet(path)
    header("Unit", "Rows", "Trips shown", "AUC", *QUESTIONS, "Score")
    with TemporaryDirectory() as folder:
        for unit, policy in _UNITS.items():
            true.drop(["rider_id"] * (unit == "trip")).write_parquet(extract := Path(folder, "trips.parquet"))
            finished = command("run", extract, policy, keep=True)
            table, auc = finished.table, json.loads(finished.output)["attackers"]["membership_risk"]["auc"]
            if table is None:
                sys.exit("It was blocked.")
            row(unit, len(table), table["trips"].sum() / len(true), auc, *errors(true, spread(table)).values())


def layout(draws: int = 200, targets: int = 2_000) -> None:
    """Attacks which rows exist as well as their figures, and compares that with what the gate models of the figures."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.metrics import roc_auc_score

    call, rng = read_call(city_trips(8_000), {}, TripSettings), np.random.default_rng(0)
    space = space_of(call.travel, Cells(9), *Cells(9).locate(call.visits), call.policy)

    def of(trips):
        own = {name: getattr(space, name)[trips] for name in ("origin", "destination", "kind", "bucket")}
        return replace(space, **own, person=np.arange(len(trips), dtype=np.uint32))

    header("Rows of", "AUC", "Leverage that this implies", "Leverage of the figures", "Gain")
    known = rng.choice(len(space), targets, replace=False)
    for least in (20, 50):
        member, seen = rng.random((draws, targets)) < 0.5, []
        for inside in member:
            others = np.repeat(np.arange(len(space)), rng.poisson(1, len(space)))
            trips = of(np.append(others, known[inside]))
            table, own = lay_out(trips, np.ones(len(trips), bool), least)
            width = sum(-resolution_of(as_indexes(table[end])) * np.log(7) for end in ("origin", "destination"))
            width += np.log((table["until"] - table["datetime"]).dt.total_hours().to_numpy())
            facts = np.vstack([np.column_stack([width, np.bincount(own[own != NO_ROW])]), [0, least]])
            seen.append(facts[rows_of(of(known), table).clip(0, len(table))])
        width, count = np.moveaxis(np.array(seen), 2, 0)
        alike = np.isclose(width[:, None], width[None])  # the draws in which a target has a row of the same size
        usual = (alike * count[None]).sum(1) / alike.sum(1)
        features = [count, count - usual, width - width.mean(0), (width[None] < width[:, None]).mean(1), alike.mean(1)]
        features, half = np.stack(features, -1).reshape(draws * targets, -1), draws * targets // 2
        model = HistGradientBoostingClassifier(max_depth=4, random_state=0).fit(features[:half], member.ravel()[:half])
        auc = roc_auc_score(member.ravel()[half:], model.predict_proba(features[half:])[:, 1])
        modelled = float((1 / count)[member].mean())
        row(least, auc, float(leverage_at(auc)), modelled, float(leverage_at(auc)) / modelled)


def stays(path: Path) -> None:
    """Beside trackintel, on the archive at PATH: a file for each cab, of latitude, longitude, a flag and Unix time."""
    import geopandas
    import trackintel

    names = ["lat", "lng", "occupied", "time"]
    points = pl.concat(
        pl.read_csv(content, has_header=False, separator=" ", new_columns=names).with_columns(uid=number)
        for number, (_, content) in enumerate(files_in("", path.read_bytes()))
    )
    points = points.select("uid", "lat", "lng", datetime=pl.from_epoch("time").dt.replace_time_zone("UTC"))
    frame = points.select(user_id="uid", tracked_at="datetime").to_pandas()
    where = geopandas.points_from_xy(points["lng"], points["lat"], crs="EPSG:4326")
    fixes = trackintel.Positionfixes(geopandas.GeoDataFrame(frame, geometry=where))
    ours, found = timed(partial(ra.find_stays, points), 7)
    definition = {"dist_threshold": 100, "time_threshold": 5, "gap_threshold": 1e7, "include_last": True}
    theirs, (_, expected) = timed(partial(fixes.generate_staypoints, **definition), 2)
    same = found["uid", "datetime", "until"].rows() == list(
        expected[["user_id", "started_at", "finished_at"]].itertuples(index=False, name=None)
    )
    header("Points", "Stays", "Ours, ms", "trackintel, s", "Ratio", "Answers")
    row(f"{len(points):,}", len(found), 1e3 * ours, theirs, round(theirs / ours), "same" if same else "differ")


def trip_runs(trips: int = 10_000_000, seed: int = 1) -> None:
    """`release-audit run` on the city's trips, against reading them and indexing both ends."""
    private = f"form = 'synthetic_trips'\nbounds = {CITY_BOUNDS}\nstart = {MONDAY}\ndays = 7\n[budget]\nepsilon = 1"
    header("Unit", "Trips", "Read and index, s", "Form", "Outcome", "Run, s", "Ratio", "Peak GB", "Slowest steps")
    with TemporaryDirectory() as folder:
        for unit, policy in _UNITS.items():
            baseline, rows = apart(_write_and_index, path := Path(folder, "trips.parquet"), trips, unit, seed)
            for form, lines in (("trips", ""), ("synthetic_trips", private)):
                run = command("run", path, f"{policy}[release]\n{lines}")
                outcome = "passed" if json.loads(run.output)["passed"] else "blocked"
                row(
                    unit,
                    f"{rows:,}",
                    baseline,
                    form,
                    outcome,
                    run.seconds,
                    run.seconds / baseline,
                    run.peak_gb,
                    run.slowest,
                )


def _write_and_index(path: Path, trips: int, unit: str, seed: int) -> tuple[float, int]:
    city_trips(trips // 4, seed=seed).drop(["rider_id"] * (unit == "trip")).write_parquet(path)
    cells = {end: polars_h3.latlng_to_cell(f"{end}_lat", f"{end}_lng", 9) for end in ("start", "end")}
    return timed(lambda: len(pl.read_parquet(path).lazy().select(**cells).collect()))
