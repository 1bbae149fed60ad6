"""A seeded synthetic city, for the demo and the benchmarks.

Commuters with a home, a workplace and a few haunts among venues of heavy-tailed popularity,
a daily and weekly rhythm, a heavy-tailed number of records, and about 4 m of GPS jitter.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

CENTRE = (48.8566, 2.3522)
HOURS = {
    "home": [5, 3, 2, 2, 2, 3, 6, 9, 6, 3, 2, 2, 2, 2, 2, 2, 3, 5, 8, 10, 11, 11, 10, 8],
    "work": [0, 0, 0, 0, 0, 0, 1, 3, 8, 11, 11, 11, 9, 10, 11, 11, 10, 8, 4, 2, 1, 0, 0, 0],
    "other": [2, 1, 1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 9, 8, 6, 6, 7, 9, 11, 11, 9, 7, 5, 3],
}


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
