"""Clocks and output that the benchmarks share."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple, TypeVar

import polars as pl
import polars_h3

T = TypeVar("T")


def timed(action: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The best time of some runs, and the result."""
    times = []
    for _ in range(repeats):
        started = perf_counter()
        result = action()
        times.append(perf_counter() - started)
    return min(times), result


def index(rows: pl.DataFrame, h3_resolution: int) -> pl.DataFrame:
    """The baseline: H3 cells for all rows, on every core."""
    return rows.lazy().select("uid", place=polars_h3.latlng_to_cell("lat", "lng", h3_resolution)).collect()


def read_gowalla(path: Path) -> pl.DataFrame:
    names = ["uid", "datetime", "lat", "lng", "venue"]
    return pl.read_csv(path, has_header=False, separator="\t", new_columns=names, try_parse_dates=True).drop("venue")


class Finished(NamedTuple):
    seconds: float
    peak_gb: float
    output: str


def command(name: str, extract: Path, policy: str) -> Finished:
    """Run a release-audit command on an extract in a fresh home, with --json."""
    with TemporaryDirectory() as folder:
        (Path(folder) / "policy.toml").write_text(policy)
        line = [sys.executable, "-m", "release_audit", name, str(extract), "--home", folder, "--json"]
        started = perf_counter()
        process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, 3):
            sys.exit(f"release-audit {name} failed.")
        return Finished(perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, output)


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names: str) -> None:
    print()
    row(*names)
    print("|" + "---|" * len(names))
