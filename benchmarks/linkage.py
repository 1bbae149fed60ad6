"""Linkage on small mixed tables, and on large numeric ones beside SciPy."""

import resource
from time import process_time

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist

from benchmarks.timing import header, row, timed
from release_audit.linkage import match_greedy, score_multi


def linkage() -> None:
    """Score, screen and match 1,000 people on three columns, and 100,000 on five numeric ones."""
    rng = np.random.default_rng(0)
    raw = pl.DataFrame(
        {
            "id": range(1_000),
            "age": rng.integers(18, 90, 1_000),
            "km": rng.lognormal(2, 1, 1_000),
            "zip": rng.integers(10_000, 99_999, 1_000).astype(str),
        }
    )
    released = raw.with_columns(pl.col("age") + rng.integers(-2, 3, 1_000), pl.col("km") * rng.lognormal(0, 0.1, 1_000))
    spent = []
    for _ in range(4):
        started = process_time()
        match_greedy(score_multi(raw, released, {"age": "num", "km": "num", "zip": "char"}))
        spent.append(process_time() - started)
    header("People", "CPU seconds, first call", "CPU seconds, later calls")
    row("1,000", spent[0], min(spent))

    x = rng.normal(size=(100_000, 5))
    y = x + rng.normal(0, 0.05, x.shape)
    raw, released = (pl.DataFrame(side, list("abcde")).with_row_index("id") for side in (x, y))
    ours, matches = timed(lambda: match_greedy(score_multi(raw, released, list("abcde"))), 1)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    width = np.maximum(x.max(axis=0) - y.min(axis=0), y.max(axis=0) - x.min(axis=0))
    x, y = x / width, y / width
    theirs, nearest = timed(
        lambda: np.concatenate([cdist(part, x, "cityblock").argmin(axis=1) for part in np.split(y, 5_000)]), 1
    )
    header("People", "Ours, s", "Chunked cdist, s", "Ratio", "Peak GB", "Same matches")
    row("100,000", ours, theirs, theirs / ours, peak_gb, f"{(matches['raw_id'].to_numpy() == nearest).mean():.3%}")
