"""A seeded synthetic city, for the demo and the benchmarks.

Commuters with a home, a workplace and a few haunts among venues of heavy-tailed popularity,
a daily and weekly rhythm, a heavy-tailed number of records, and about 4 m of GPS jitter.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

CENTRE = (48.8566, 2.3522)
HOURS = {
    "home": [5, 3, 2, 2, 2, 3, 6, 9, 6, 3, 2, 2, 2, 2, 2, 2, 3, 5, 8, 10, 11, 11, 10, 8],
    "work": [0, 0, 0, 0, 0, 0, 1, 3, 8, 11, 11, 11, 9, 10, 11, 11, 10, 8, 4, 2, 1, 0, 0, 0],
    "other": [2, 1, 1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 9, 8, 6, 6, 7, 9, 11, 11, 9, 7, 5, 3],
}

# By hour of the day: trips to work, trips home from it, and others
DEPARTURES = [
    [0, 0, 0, 0, 1, 3, 10, 28, 34, 14, 4, 2, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0],
    [0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 2, 3, 3, 6, 15, 28, 24, 10, 4, 2, 1, 0],
    HOURS["other"],
]


def city(people: int, *, days: int = 7, records: float = 30, seed: int = 0) -> pl.DataFrame:
    """About `records` rows a person: uid, datetime, lat, lng, sorted by uid and time."""
    rng = np.random.default_rng(seed)
    venues = rng.normal(0, 2_500, (20_000, 2))
    popularity = 1 / np.arange(5, len(venues) + 5)
    popularity /= popularity.sum()

    def venue(size: int | tuple[int, int]) -> NDArray[np.int64]:
        return rng.choice(len(venues), size, p=popularity)

    homes, works, haunts = rng.normal(0, 4_000, (people, 2)), venue(people), venue((people, 4))
    uid = np.repeat(np.arange(people), np.ceil(rng.lognormal(np.log(records) - 0.32, 0.8, people)).astype(int))
    day = rng.integers(0, days, len(uid))
    draw = rng.random(len(uid))
    kind = np.where(draw < 0.4, 0, np.where((draw < 0.7) & (day % 7 < 5), 1, 2))
    outing = np.where(rng.random(len(uid)) < 0.7, haunts[uid, rng.integers(0, 4, len(uid))], venue(len(uid)))
    metres = np.where((kind == 0)[:, None], homes[uid], venues[np.where(kind == 1, works[uid], outing)])
    metres = metres + rng.normal(0, 4, metres.shape)
    hour = np.empty(len(uid), int)
    for index, weights in enumerate(HOURS.values()):
        hour[kind == index] = rng.choice(24, (kind == index).sum(), p=np.divide(weights, sum(weights)))
    seconds = (day * 24 + hour) * 3600 + rng.integers(0, 3600, len(uid))
    return pl.DataFrame(
        {
            "uid": uid,
            "datetime": (np.datetime64("2026-03-02") + seconds.astype("timedelta64[s]")).astype("datetime64[us]"),
            "lat": CENTRE[0] + metres[:, 0] / 111_200,
            "lng": CENTRE[1] + metres[:, 1] / 73_200,
        }
    ).sort("uid", "datetime")


def city_trips(riders: int, *, days: int = 7, trips: float = 4, seed: int = 0) -> pl.DataFrame:
    """About so many `trips` a rider, between a dozen neighbourhoods and a few centres, in order of time."""
    rng = np.random.default_rng(seed)
    town = np.random.default_rng(0)  # The same in every week.
    neighbourhoods, centres = town.normal(0, 2_600, (12, 2)), town.normal(0, 1_300, (5, 2))

    def around(spots: NDArray[np.float64], spread_m: float, size: int) -> NDArray[np.float64]:
        weights = 1 / np.arange(2, len(spots) + 2)
        return spots[rng.choice(len(spots), size, p=weights / weights.sum())] + rng.normal(0, spread_m, (size, 2))

    homes, works = around(neighbourhoods, 450, riders), around(centres, 250, riders)
    rider = np.repeat(np.arange(riders), np.ceil(rng.lognormal(np.log(trips - 0.5) - 0.32, 0.8, riders)).astype(int))
    day, count = rng.integers(0, days, len(rider)), len(rider)
    commutes, back = (rng.random(count) < 0.6) & (day % 7 < 5), rng.random(count) < 0.5
    away = np.where(commutes[:, None], works[rider], around(np.vstack([centres, neighbourhoods]), 400, count))
    start, end = (np.where(way[:, None], away, homes[rider]) + rng.normal(0, 15, (count, 2)) for way in (back, ~back))
    kind, hour = np.where(commutes, back, 2), np.empty(count, int)
    for index, weights in enumerate(DEPARTURES):
        hour[kind == index] = rng.choice(24, (kind == index).sum(), p=np.divide(weights, sum(weights)))
    seconds = (day * 24 + hour) * 3600 + rng.integers(0, 3600, count)
    lasting = (90 + np.linalg.norm(end - start, axis=1) / rng.lognormal(1.3, 0.2, count)).astype(int)
    columns: dict[str, Any] = {"rider_id": rider}
    for name, time, metres in (("start", seconds, start), ("end", seconds + lasting, end)):
        columns[f"{name}_time"] = (np.datetime64("2026-03-02") + time.astype("timedelta64[s]")).astype("datetime64[us]")
        columns |= {f"{name}_lat": CENTRE[0] + metres[:, 0] / 111_200, f"{name}_lng": CENTRE[1] + metres[:, 1] / 73_200}
    return pl.DataFrame(columns).sort("start_time", "rider_id")
