"""How well a release of trips answers a recipient's six questions.

Each error is the share of trips that would have to shift to give the true picture, from 0 to 1.
The score is their mean.

True trips have `start_time`, `start_lat`, `start_lng`, `end_lat` and `end_lng`. A released table has
`origin` and `destination` (H3 cells of any resolution, as text), `trips`, and a window from `datetime`
until `until`. Like a plain recipient, the score spreads each row evenly over its cells and window.
Times are compared as the clock showed them.
"""

import numpy as np
import polars as pl
import polars_h3

KM_EDGES = [0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24]
QUESTIONS = {
    "where trips start and end (400 m)": [["start9"], ["end9"]],
    "flows (1 km)": [["start8", "end8"]],
    "flows by hour of day (3 km)": [["start7", "end7", "hour_of_day"]],
    "departures by hour (1 km)": [["start8", "hour"]],
    "load by hour": [["hour"]],
    "trip lengths": [["length"]],
}
POINTS = 1_000_000  # about so many points stand for a released table
_FINE = 11


def errors(true_trips: pl.DataFrame, released_trips: pl.DataFrame) -> dict[str, float]:
    """Both are trips between points. Use `spread` on a released table first."""
    true, released = _facts(true_trips), _facts(released_trips)
    found = {name: float(np.mean([_distance(true, released, by) for by in ways])) for name, ways in QUESTIONS.items()}
    return found | {"score": float(np.mean(list(found.values())))}


def spread(table: pl.DataFrame, seed: int = 0) -> pl.DataFrame:
    rng, trips = np.random.default_rng(seed), table["trips"].to_numpy().astype(float)
    copies = np.ceil(trips * POINTS / trips.sum()).astype(int)
    rows = table.with_columns(weight=trips / np.maximum(copies, 1))[np.repeat(np.arange(len(table)), copies)]
    start, until = (rows[name].dt.replace_time_zone(None).dt.epoch("s").to_numpy() for name in ("datetime", "until"))
    seconds = start + ((until - start) * rng.random(len(rows))).astype(int)
    return pl.DataFrame(
        {"start_time": pl.from_epoch(pl.Series(seconds)), "weight": rows["weight"]}
        | _point_in(rows["origin"], "start", rng)
        | _point_in(rows["destination"], "end", rng)
    )


def _point_in(cells: pl.Series, end: str, rng: np.random.Generator) -> dict[str, pl.Series]:
    """The centre of a random fine descendant of each cell."""
    index = cells.cast(pl.String).str.to_integer(base=16).to_numpy().copy()
    resolution = index >> 52 & 15
    for level in range(1, _FINE + 1):
        coarse, shift = resolution < level, 3 * (15 - level)
        index[coarse] = index[coarse] & ~(7 << shift) | rng.integers(0, 7, coarse.sum()) << shift
    index = index & ~(15 << 52) | np.maximum(resolution, _FINE) << 52
    fine = pl.DataFrame({"cell": index.astype(np.uint64)})
    centres = {f"{end}_lat": polars_h3.cell_to_lat("cell"), f"{end}_lng": polars_h3.cell_to_lng("cell")}
    return fine.select(**centres).to_dict()


def _facts(trips: pl.DataFrame) -> pl.DataFrame:
    north = (pl.col("end_lat") - pl.col("start_lat")) * 111.2
    east = (pl.col("end_lng") - pl.col("start_lng")) * 111.2 * pl.col("start_lat").radians().cos()
    time = pl.col("start_time").dt.replace_time_zone(None)
    facts = trips.select(
        *(
            polars_h3.latlng_to_cell(f"{end}_lat", f"{end}_lng", resolution).alias(f"{end}{resolution}")
            for end in ("start", "end")
            for resolution in (7, 8, 9)
        ),
        weight=pl.col("weight") if "weight" in trips else 1.0,
        hour=time.dt.epoch("s") // 3600,
        hour_of_day=time.dt.hour(),
        length=(north**2 + east**2).sqrt(),
    )
    return facts.with_columns(length=np.searchsorted(KM_EDGES, facts["length"].to_numpy()))


def _distance(true: pl.DataFrame, released: pl.DataFrame, by: list[str]) -> float:
    shares = [
        facts.select(*by, share=sign * pl.col("weight") / pl.col("weight").sum())
        for sign, facts in ((1, true), (-1, released))
    ]
    return pl.concat(shares).group_by(by).agg(pl.col("share").sum())["share"].abs().sum() / 2
