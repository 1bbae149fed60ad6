"""Every feature through each interface, on data that nothing was tuned on: text ids, in order of time."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil

import release_audit as ra
from benchmarks.timing import apart, command, header, index, row, timed
from release_audit import aggregates, anonymity, cloaking
from release_audit.city import city
from release_audit.defs.instance import open_instance
from release_audit.store.home import Home

SIZES = (100, 40_000, 400_000)
DOMAIN = {"bounds": [48.7, 2.1, 49.0, 2.6], "start": "2026-03-02", "days": 14, "h3_resolution": 8}
DAILY = "h3_resolution = 7\ntime_precision = 'day'\n"
RUNS = {
    "trajectories": DAILY,
    "with suppression": DAILY + "suppress = true",
    "cloaked, crp, suppression": "time_precision = 'day'\nform = 'cloaked'\ncell_m = 800\nsuppress = true",
    "cloaked, irp": "time_precision = 'day'\nform = 'cloaked'\npartitioning = 'irp'",
    "cloaked, iip": "time_precision = 'day'\nform = 'cloaked'\npartitioning = 'iip'",
    "counts": DAILY + "form = 'counts'\nsticky_noise = true",
    "flows": DAILY + "form = 'flows'",
    "density": "form = 'density'\n"
    + "".join(f"{key} = {value!r}\n" for key, value in DOMAIN.items())
    + "[budget]\nepsilon = 1",
}


def _town(people: int) -> pl.DataFrame:
    rows = city(people, days=14, records=24, seed=11)
    return rows.with_columns(uid="card-" + pl.col("uid").hash().cast(str)).sort("datetime")


def _write(path: Path, people: int) -> tuple[float, int]:
    (rows := _town(people)).write_parquet(path)
    rows.write_csv(path.with_suffix(".csv"))
    return timed(lambda: len(index(pl.read_parquet(path), 7)))


def commands() -> None:
    """Seconds, and peak GB, of `run` in each form."""
    with TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{people}.parquet" for people in SIZES]
        written = [apart(_write, path, people) for path, people in zip(paths, SIZES, strict=True)]
        header("Command", *(f"{rows:,} rows" for _, rows in written), "Slowest steps")
        row("Read and index", *(seconds for seconds, _ in written), "")
        cases = {name: (".parquet", lines) for name, lines in RUNS.items()} | {"from CSV": (".csv", DAILY)}
        for label, (suffix, lines) in cases.items():
            done = [command("run", path.with_suffix(suffix), f"[release]\n{lines}") for path in paths]
            row(label, *(f"{each.seconds:.1f} ({each.peak_gb:.1f})" for each in done), done[-1].slowest)


def calls() -> None:
    """Seconds of each call of the Python API, once its kernels are loaded."""
    towns = [_town(people) for people in SIZES]
    cloaked = [cloaking.cloak(rows, partitioning="irp")[0] for rows in towns]
    daily = {"h3_resolution": 7, "time_precision": "day"}
    header("Call", *(f"{len(rows):,} rows" for rows in towns))
    for call, tables in (
        (partial(index, h3_resolution=7), towns),
        (partial(ra.location_time_risk, knowledge_length=4, **daily), towns),
        (partial(anonymity.unicity, **daily), towns),
        (partial(aggregates.count_people, **daily), towns),
        (partial(aggregates.count_flows, **daily), towns),
        (partial(aggregates.private_density, epsilon=0.3, **DOMAIN), towns),
        (partial(aggregates.membership_inference, defence=aggregates.Defence(20), **daily), towns),
        (partial(cloaking.cloak, partitioning="iip"), towns),
        (partial(cloaking.adaptive_cloak, k=5, bounds=DOMAIN["bounds"], time_precision="minute"), towns),
        (partial(cloaking.intersection_attack), cloaked),
        (partial(cloaking.dense_areas, min_count=20), cloaked),
    ):
        row(
            call.func.__name__,
            *(f"{timed(lambda call=call, table=table: call(table.clone()), 2)[0]:.2g}" for table in tables),
        )


def inbox(extracts: int = 20, people: int = 40_000) -> None:
    """Drops extracts, one of them cut short, into the inbox of a real `release-audit ui`, and waits for them all."""
    with TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as probe:
        home, port, rows = Home(Path(folder)).create(), probe.getsockname()[1], _town(people)
        probe.close()
        home.policy.write_text(
            f"[release]\n{DAILY}suppress = true\n[gate]\nmax_relinking_rate = 1\n[inbox]\nsettle_seconds = 1"
        )
        for number in range(extracts):
            rows.with_columns(pl.col("datetime") + timedelta(14 * number)).write_parquet(
                home.inbox / f"{number:02}.parquet"
            )
        os.truncate(home.inbox / "00.parquet", 1_000)
        line, started, peak = (
            [sys.executable, "-m", "release_audit", "ui", "--home", folder, "--port", str(port)],
            time.time(),
            0,
        )
        with (
            open_instance(home) as instance,
            subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
        ):
            while len(runs := [run for run in instance.get_run_records() if run.dagster_run.is_finished]) < extracts:
                with suppress(psutil.NoSuchProcess):
                    peak = max(
                        peak, sum(child.memory_info().rss for child in psutil.Process(server.pid).children(True))
                    )
                time.sleep(0.5)
            seconds = time.time() - started
            server.send_signal(signal.SIGINT)
        header("Extracts", "Rows in each", "Published", "Seconds", "Median run, s", "Peak GB of all processes")
        median = pl.Series([run.end_time - run.start_time for run in runs]).median()
        row(extracts, f"{len(rows):,}", len(list(home.published.iterdir())), f"{seconds:.0f}", median, peak / 1e9)
