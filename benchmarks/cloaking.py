"""The dense-area experiment on a street grid (after Gidófalvi et al. 2007), and the speed of cloaking."""

import resource
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from pyproj import Transformer

from benchmarks.timing import apart, header, row, timed
from release_audit.city import city
from release_audit.cloaking import adaptive_cloak, cloak, dense_areas, intersection_attack, query_errors
from release_audit.cloaking.grid import Grid
from release_audit.cloaking.partitions import as_table, private_boxes

SIDE_M, BLOCK_M, ARTERIAL_M, STEP_M = 6_400, 400, 1_600, 80
DEFAULTS = {"trips": 1_500, "cell_m": 200, "window": 50, "min_count": 20}
VARIED = {"min_count": (5, 40), "cell_m": (400, 100), "window": (10, 100), "trips": (600, 3_000)}
PARTITIONINGS = ("CRP 2x2", "CRP 4x4", "IRP", "IIP")

_EPOCH = np.datetime64("2026-03-02T00:00", "us")


def street_trips(trips: int, rng: np.random.Generator) -> pl.DataFrame:
    """Centre-weighted trips that go by an arterial, with a report at each step."""
    ends = (rng.normal(SIDE_M / 2, SIDE_M / 5, (trips, 2, 2)).clip(0, SIDE_M) / BLOCK_M).round() * BLOCK_M
    tables = []
    for uid, (start, end) in enumerate(ends):
        axis, corners = rng.integers(2), np.array([start, start, end, end])
        corners[1:3, axis] = round((start[axis] + end[axis]) / 2 / ARTERIAL_M) * ARTERIAL_M
        along = np.concatenate([[0], abs(np.diff(corners, axis=0)).sum(1).cumsum()])
        travelled = np.arange(0, along[-1] + 1, STEP_M)
        path = [np.interp(travelled, along, coordinate) for coordinate in corners.T]
        tables.append(np.column_stack([0 * travelled + uid, rng.integers(100) + travelled / STEP_M, *path]))
    uid, step, east, north = np.concatenate(tables).T
    # Streets run 50 m inside the cells' edges, on a grid corner at the equator.
    corner = Grid(400).edges(Grid(400).cover(pl.DataFrame({"south": 0.0, "west": 9.0, "north": 0.0, "east": 9.0}))[0])
    position = {"lat": (north + 50) / 110_574, "lng": corner["west"][0] + (east + 50) / 111_320}
    return pl.DataFrame({"uid": uid.astype(int), "datetime": _EPOCH + step.astype("timedelta64[s]"), **position})


def _partitions(name: str, rows: pl.DataFrame, cell_m: float, rng: np.random.Generator) -> pl.DataFrame:
    """Individual rectangles have sides of 1 to 4 cells: everywhere under IRP, and at a trip's two ends under IIP."""
    trips, none = rows["uid"].n_unique(), (np.zeros(0, int), np.zeros((0, 4), int))

    def random_tilings(count: int) -> Any:
        sides = rng.integers(1, 5, (count, 2))
        return np.hstack([sides, rng.integers(sides)])

    if name == "IRP":
        table = as_table(random_tilings(trips), *none)
    elif name == "IIP":
        ends = rows.filter(pl.col("uid").is_first_distinct() | pl.col("uid").is_last_distinct())
        private = private_boxes(Grid(cell_m), ends["uid"].to_numpy(writable=True), ends, random_tilings(len(ends)))
        table = as_table(np.tile([1, 1, 0, 0], (trips, 1)), *private)
    else:
        table = as_table(np.tile([int(name[-1])] * 2 + [0, 0], (trips, 1)), *none)
    return table.with_columns(uid=pl.int_range(trips).cast(str), cell_m=pl.lit(float(cell_m)))


def _errors(rules: list[float | None], trips: int, cell_m: float, window: int, min_count: int) -> Any:
    """By partitioning, rule and kind of error: the mean of three cities."""
    found = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        rows, start = street_trips(trips, rng), _EPOCH + np.timedelta64(40, "s")
        window_of = {"start": start.item(), "end": (start + np.timedelta64(window, "s")).item()}
        ask = partial(dense_areas, min_count=min_count, cell_m=cell_m, **window_of)
        truth = ask(cloak(rows, cell_m=cell_m, max_location_probability=1)[0])
        cloaked = [
            cloak(rows, cell_m=cell_m, max_location_probability=1, partitions=_partitions(name, rows, cell_m, rng))[0]
            for name in PARTITIONINGS
        ]
        found.append([[query_errors(ask(table, min_prob=rule), truth) for rule in rules] for table in cloaked])
    return np.nanmean(np.array(found, float), axis=0)


def streets() -> None:
    """False positive rates of the dense-area query under four partitionings, and adaptive cloaking's effective k."""
    header("False positives at min_prob 0", *PARTITIONINGS)
    rules: list[float | None] = [*np.arange(21) / 20, None]
    default = _errors(rules, **DEFAULTS)
    row("Defaults", *(f"{rate:.2f}" for rate in default[:, 0, 0]))
    for name, values in VARIED.items():
        first, last = (_errors([0], **DEFAULTS | {name: value})[:, 0, 0] for value in values)
        row(
            f"{name} {values[0]:,} to {values[1]:,}", *(f"{a:.2f} to {b:.2f}" for a, b in zip(first, last, strict=True))
        )
    best = default[:, :-1].sum(2).argmin(1)
    row(
        "Best min_prob: FPR / FNR",
        *("{}: {:.2f} / {:.2f}".format(rules[i], *errors[i]) for i, errors in zip(best, default, strict=True)),
    )
    row("Expected count: FPR / FNR", *("{:.2f} / {:.2f}".format(*errors[-1]) for errors in default))

    rows = street_trips(3_000, np.random.default_rng(0))
    rows = rows.filter(pl.col("datetime") == (_EPOCH + np.timedelta64(80, "s")).item())
    bounds = [*rows.select(pl.min("lat", "lng")).row(0), *rows.select(pl.max("lat", "lng")).row(0)]
    effective = adaptive_cloak(rows, k=5, bounds=bounds)["effective_k"]
    header("Adaptive cloaking, k=5: objects", "Effective k below 5", "Effective k of 1")
    row(f"{len(effective):,}", f"{(effective < 5).mean():.1%}", f"{(effective == 1).mean():.1%}")


def cloaking(points: int = 10_000_000, seed: int = 1) -> None:
    """Cloaking, the query and the attack through the Python API, in multiples of the time to project with pyproj."""
    header("Partitioning", "Points", "Project, s", "Cloak", "Query", "Intersect", "Peak GB")
    for partitioning in ("crp", "irp", "iip"):
        row(partitioning, *apart(_speed, partitioning, points, seed))


def _speed(partitioning: str, points: int, seed: int) -> list[object]:
    rows = pl.concat(
        city(points // 300, seed=10 * seed + part).with_columns(pl.col("uid") + part * points) for part in range(10)
    ).rechunk()
    project = Transformer.from_crs(4326, 32631).transform
    baseline = timed(lambda: len(project(rows["lat"].to_numpy(), rows["lng"].to_numpy())))[0]
    cloaking, (table, _) = timed(partial(cloak, rows, partitioning=partitioning), 2)
    others = [timed(partial(call, table), 2)[0] for call in (partial(dense_areas, min_count=20), intersection_attack)]
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return [f"{len(rows):,}", baseline, *(f"{seconds / baseline:.1f}" for seconds in (cloaking, *others)), peak_gb]
