"""Finds the stays in dense positions, after Li et al. (2008).

A person stays from one point for as long as the next ones are within a radius of it. If that lasts long enough, it is
a stay, which ends at the time of the first point beyond. Either way, that point is the next to be tried.
"""

from math import cos, radians, sin

import numpy as np
import polars as pl

from release_audit.engine.compiled import Floats, Ids, Keys, kernel
from release_audit.ingest.steps import in_order
from release_audit.places.geography import EARTH_RADIUS_M

_COLUMNS = ("person", "datetime", "lat", "lng")


def stays_in(points: pl.DataFrame, stay_m: float, stay_minutes: float) -> pl.DataFrame:
    """By person and time: the rows of each stay's `first` and `last` time, and its mean `lat` and `lng`."""
    order = in_order(points)
    person, time, lat, lng = (points[name].to_physical().to_numpy().take(order) for name in _COLUMNS)
    first, last, lat, lng = _stays(person, time, lat, lng, stay_m / EARTH_RADIUS_M, round(stay_minutes * 60e6))
    return pl.DataFrame({"first": order[first], "last": order[last], "lat": lat, "lng": lng})


@kernel
def _stays(
    person: Ids, time: Keys, lat: Floats, lng: Floats, reach: float, least: int
) -> tuple[Keys, Keys, Floats, Floats]:
    count, found, first = len(person), 0, 0
    firsts, lasts, lats, lngs = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count), np.empty(count)
    north = east = 0.0  # The sums of the offsets from the first point, which hold across the date line.
    for at in range(1, count + 1):
        ended = at == count or person[at] != person[first]
        if not ended:
            up, across = lat[at] - lat[first], (lng[at] - lng[first] + 180) % 360 - 180
            if abs(radians(up)) < reach:
                narrowing = cos(radians(lat[at])) * cos(radians(lat[first]))
                if sin(radians(up) / 2) ** 2 + narrowing * sin(radians(across) / 2) ** 2 < sin(reach / 2) ** 2:
                    north, east = north + up, east + across
                    continue
        if time[at - ended] - time[first] >= least:
            firsts[found], lasts[found] = first, at - ended
            lats[found] = lat[first] + north / (at - first)
            lngs[found] = (lng[first] + east / (at - first) + 180) % 360 - 180
            found += 1
        first, north, east = at, 0.0, 0.0
    return firsts[:found], lasts[:found], lats[:found], lngs[:found]
