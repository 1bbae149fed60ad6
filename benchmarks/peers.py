"""The attackers beside fastmob and a DuckDB self-join. Answers must agree where the definitions do."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl

import release_audit as ra
from benchmarks.timing import header, index, read_gowalla, row, timed
from release_audit.city import city

ATTACKS = [name for name in ra.__all__ if name.endswith("_risk")]
DEFINED_DIFFERENTLY = {"home_work_risk", "location_proportion_risk"}

SELF_JOIN = """
WITH held AS (SELECT DISTINCT uid, place FROM visits),
sizes AS (SELECT uid, least(count(*), 3) AS k FROM held GROUP BY uid),
instances AS (
    SELECT uid, 1 AS k, place AS a, 0 AS b, 0 AS c FROM held
    UNION ALL SELECT x.uid, 2, x.place, y.place, 0 FROM held x JOIN held y ON x.uid = y.uid AND x.place < y.place
    UNION ALL SELECT x.uid, 3, x.place, y.place, z.place
    FROM held x JOIN held y ON x.uid = y.uid AND x.place < y.place JOIN held z ON x.uid = z.uid AND y.place < z.place
),
crowds AS (SELECT a, b, c, count(*) AS crowd FROM instances GROUP BY ALL)
SELECT uid, 1 / min(crowd) AS risk FROM instances JOIN sizes USING (uid, k) JOIN crowds USING (a, b, c)
GROUP BY uid ORDER BY uid
"""


def _agree(ours: pl.DataFrame, theirs: pl.DataFrame) -> str:
    if not np.allclose(ours["risk"], theirs.sort("uid")["risk"], rtol=1e-12):
        sys.exit("The answers differ.")
    return "same"


def _ours(name: str, rows: pl.DataFrame, h3_resolution: int) -> Any:
    # fastmob's sequence attack always allows gaps.
    gaps = {"consecutive": False} if name == "location_sequence_risk" else {}
    return getattr(ra, name)(rows, *[2] * (name != "home_work_risk"), h3_resolution=h3_resolution, **gaps)


def _both(name: str, rows: pl.DataFrame, h3_resolution: int) -> tuple[float, float, str, pl.DataFrame]:
    """Each call gets a new frame, so that it finds no cells from the last."""
    from fastmob import privacy

    arguments: list[Any] = [rows] if name == "home_work_risk" else [rows, 2]
    ours, result = timed(lambda: _ours(name, rows.clone(), h3_resolution), 15)
    theirs, expected = timed(partial(getattr(privacy, name), *arguments, h3_resolution=h3_resolution), 1)
    return ours, theirs, "defined differently" if name in DEFINED_DIFFERENTLY else _agree(result, expected), result


def _in_turn(rows: pl.DataFrame, h3_resolution: int) -> list[Any]:
    frame = rows.clone()
    return [_ours(name, frame, h3_resolution) for name in ATTACKS]


def fastmob(seed: int = 0) -> None:
    """All eight attackers on 1,000 people, k=2."""
    rows = city(1_000, seed=seed)
    header("Resolution", "Attack", "Ours, ms", "fastmob, s", "Ratio", "Answers")
    for resolution in (12, 7):
        total = np.zeros(2)
        for name in ATTACKS:
            ours, theirs, answers, _ = _both(name, rows, resolution)
            row(resolution, name, 1e3 * ours, theirs, round(theirs / ours), answers)
            total += ours, theirs
        for work, seconds in (
            ("all eight, each on a new frame", total[0]),
            ("all eight, in turn on one frame", timed(partial(_in_turn, rows, resolution), 15)[0]),
            ("polars-h3 alone, eight times", 8 * timed(partial(index, rows, resolution), 15)[0]),
        ):
            row(resolution, work, 1e3 * seconds, total[1], round(total[1] / seconds), "")


def gowalla(path: Path) -> None:
    """unique_location_risk on the Gowalla check-ins at PATH, k=2, resolution 8."""
    ours, theirs, answers, result = _both("unique_location_risk", read_gowalla(path), 8)
    header("People", "Unique", "Ours, ms", "fastmob, s", "Ratio", "Answers")
    row(len(result), (result["risk"] == 1).sum(), 1e3 * ours, theirs, round(theirs / ours), answers)


def self_join() -> None:
    """unique_location_risk on 100,000 people, k=3, from places at resolution 7."""
    visits = index(city(100_000), 7)
    places = ra.Locations(visits.select(pl.col("place").unique()))
    ours, result = timed(partial(ra.unique_location_risk, visits, 3, locations=places, location_id_col="place"), 7)
    with duckdb.connect() as db:
        db.register("visits", visits)
        theirs, expected = timed(lambda: db.sql(SELF_JOIN).pl(), 7)
    header("Ours, s", "DuckDB, s", "Ratio", "Answers")
    row(ours, theirs, theirs / ours, _agree(result, expected))
