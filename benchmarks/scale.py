"""Large inputs, against the time to index the same rows."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import release_audit as ra
from benchmarks.timing import apart, command, header, index, row, timed
from release_audit.attacks.models import MODELS
from release_audit.city import city, city_trips
from release_audit.engine.cluster import cluster_pool
from release_audit.engine.shards import Pool, Runner, Shard
from release_audit.settings import Gate, Release
from release_audit.traces.generalise import assign_places, generalise

DAILY = "[release]\nh3_resolution = 7\ntime_precision = 'day'\n"
CALLS: dict[str, Any] = {
    "location": partial(ra.location_risk, knowledge_length=4),
    "unique": partial(ra.unique_location_risk, knowledge_length=4),
    "sequence": partial(ra.location_sequence_risk, knowledge_length=4),
    "with gaps": partial(ra.location_sequence_risk, knowledge_length=4, consecutive=False),
    "time": partial(ra.location_time_risk, knowledge_length=4),
    **{
        f"{name}{' ±' if tolerance else ''}": partial(
            getattr(ra, f"location_{name}_risk"), knowledge_length=4, tolerance=tolerance
        )
        for name in ("frequency", "probability", "proportion")
        for tolerance in (0, 0.1)
    },
    "home, work": ra.home_work_risk,
}


def attacks(seed: int = 0) -> None:
    """Every attack at k=4 on 100,000 people and on dense traces, in multiples of the time to index."""
    header("Data", "Resolution", "Index, s", *CALLS)
    cases = (
        ("100,000", city(100_000, seed=seed), range(6, 13)),
        ("dense", city(2_000, days=60, records=1_500, seed=seed), [8]),
    )
    for name, rows, resolutions in cases:
        for resolution in resolutions:
            indexing = timed(partial(index, rows, resolution))[0]
            times = [timed(partial(_afresh, call, rows, resolution), 2)[0] for call in CALLS.values()]
            row(name, resolution, indexing, *(f"{seconds / indexing:.1f}" for seconds in times))


def _afresh(call: Any, rows: pl.DataFrame, h3_resolution: int) -> Any:
    """On a new frame, so that it finds no cells from the last call."""
    return call(rows.clone(), h3_resolution=h3_resolution)


def run(seed: int = 0) -> None:
    """`release-audit run` on up to 1,000,000 people: default gate, resolution 7, daily buckets."""
    header("People", "Rows", "Read and index, s", "Run, s", "Ratio", "Peak GB")
    steps = []
    with TemporaryDirectory() as folder:
        path = Path(folder) / "city.parquet"
        for people in (100, 100_000, 1_000_000):
            baseline, rows = apart(_write_and_index, path, people, seed)
            finished = min((command("run", path, DAILY) for _ in range(2)), key=lambda each: each.seconds)
            row(f"{people:,}", f"{rows:,}", baseline, finished.seconds, finished.seconds / baseline, finished.peak_gb)
            steps.append(finished.steps)
    header("Step", "100 people, s", "100,000, s", "1,000,000, s")
    for step in steps[-1]:
        row(step, *(f"{each[step]:.1f}" for each in steps))


def extremes(seed: int = 0) -> None:
    """A tiny run against the imports alone; and one id with 500,000 rows against the same rows spread evenly."""
    header("Work", "Seconds", "Against, s", "Ratio")
    with TemporaryDirectory() as folder:

        def seconds(rows: pl.DataFrame, policy: str) -> float:
            rows.write_parquet(path := Path(folder) / "city.parquet")
            return min(command("run", path, policy).seconds for _ in range(2))

        city(100, seed=seed).write_parquet(path := Path(folder) / "tiny.parquet")
        importing = partial(subprocess.run, [sys.executable, "-c", "import dagster, polars, numba"], check=True)
        turns = [(command("run", path, DAILY).seconds, timed(importing, 1)[0]) for _ in range(9)]
        tiny, imports = np.median(turns, axis=0).tolist()
        row("100 people", tiny, imports, tiny / imports)
        # The one id goes wherever the others do, so that it is in all their crowds.
        town, rng, count = city(1_000, seed=seed), np.random.default_rng(seed), 500_000
        more = town[rng.integers(len(town), size=count)].with_columns(
            *(pl.col(name) + rng.normal(0, 1e-4, count) for name in ("lat", "lng")),
            datetime=pl.datetime(2026, 3, 2) + pl.duration(seconds=pl.Series(rng.permutation(604_800)[:count])),
        )
        one, even = (
            seconds(pl.concat([town, more.with_columns(uid=uid)]), "")
            for uid in (np.full(count, 1_000), np.arange(count) % 1_000)
        )
        row("One id with 500,000 rows", one, even, one / even)


def largest(form: str = "trajectories", millions: int = 100, unit: str = "person") -> None:
    """Time and memory to a verdict on so many millions of rows of Parquet, as trajectories or trips."""
    header("Form", "Rows", "Run, s", "Peak GB", "Slowest steps")
    with TemporaryDirectory() as folder:
        rows = sum(apart(_write_part, Path(folder), form, part) for part in range(millions // 10))
        finished = command("run", Path(folder), DAILY if form == "trajectories" else f"[input]\nunit = '{unit}'")
        row(form, f"{rows:,}", finished.seconds, finished.peak_gb, finished.slowest)


def _write_part(folder: Path, form: str, part: int) -> int:
    """Ten million rows, of people of their own."""
    rows = city(328_000, seed=part) if form == "trajectories" else city_trips(2_505_000, seed=part)
    rows.with_columns(pl.first() + part * 10**7).write_parquet(folder / f"{part}.parquet")
    return len(rows)


def _write_and_index(path: Path, people: int, seed: int) -> tuple[float, int]:
    city(people, seed=seed).write_parquet(path)
    return timed(lambda: len(index(pl.read_parquet(path), 7)))


def cluster(people: int = 300_000) -> None:
    """The eight attackers on two local worker processes, beside two threads, and what each worker is sent."""
    from distributed import LocalCluster

    rows = city(people).rename({"uid": "person"})
    header("Attack", "Threads, s", "Cluster, s", "Index sent to each worker, MB", "Shards in all, MB")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local,
        cluster_pool(local.scheduler_address) as pool,
    ):
        for model in MODELS:
            sent = [0.0, 0.0]

            def measured(search: Any, sent: list[float] = sent) -> Any:
                sent[0] += len(pickle.dumps(search, protocol=5)) / 1e6
                return _counting(pool(search), sent)

            results = []
            for runner in (Runner(), Runner(measured)):
                visits = generalise(*assign_places(rows, 7, None), Release(time_precision="day")).visits
                results.append(timed(partial(model.person_crowds, visits, Gate(), runner), 1))
            if (results[0][1] != results[1][1]).any():
                raise SystemExit("The answers differ.")
            row(model.name, results[0][0], results[1][0], *sent)


@contextmanager
def _counting(opening: Any, sent: list[float]) -> Iterator[Pool]:
    with opening as pool:

        def submit(shard: Shard) -> Any:
            sent[1] += shard.crowds.nbytes / 1e6
            return pool.submit(shard)

        yield Pool(pool.width, submit)
