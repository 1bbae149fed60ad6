"""Clocks and output that the benchmarks share."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple, TypeVar

import polars as pl
import polars_h3

from release_audit.store.home import Home

T = TypeVar("T")

logging.getLogger("release_audit.store.home").disabled = True  # Every run here has a new home.


def timed(action: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The best time of some runs, and the result."""
    times = []
    for _ in range(repeats):
        started = perf_counter()
        result = action()
        times.append(perf_counter() - started)
    return min(times), result


def apart(function: Callable[..., T], *arguments: object) -> T:
    """Call a function in another process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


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
    steps: dict[str, float]  # seconds for each step that the command announced
    table: pl.DataFrame | None  # what it published, if that is kept

    @property
    def slowest(self) -> str:
        return ", ".join(f"{step} {self.steps[step]:.1f}" for step in sorted(self.steps, key=self.steps.get)[:-6:-1])


def command(name: str, extract: Path, policy: str, keep: bool = False) -> Finished:
    """Run a release-audit command on an extract in a fresh home, with --json."""
    with TemporaryDirectory() as folder, (Path(folder) / "output").open("w+") as output:
        (Path(folder) / "policy.toml").write_text(policy)
        Home(Path(folder)).initialise()
        line = [sys.executable, "-m", "release_audit", name, str(extract), "--home", folder, "--json"]
        marks = [("start", perf_counter())]
        process = subprocess.Popen(line, stdout=output, stderr=subprocess.PIPE, text=True)
        marks += [(text[4:].strip(), perf_counter()) for text in process.stderr or () if text.startswith("... ")]
        _, status, usage = os.wait4(process.pid, 0)
        marks.append(("end", perf_counter()))
        if os.waitstatus_to_exitcode(status) not in (0, 3):
            sys.exit(f"release-audit {name} failed.")
        output.seek(0)
        steps = {step: end - begin for (step, begin), (_, end) in pairwise(marks)}
        table = next(map(pl.read_parquet, Path(folder).glob("published/*/data.parquet")), None) if keep else None
        return Finished(marks[-1][1] - marks[0][1], usage.ru_maxrss * 1024 / 1e9, output.read(), steps, table)


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names: str) -> None:
    print()
    row(*names)
    print("|" + "---|" * len(names))
