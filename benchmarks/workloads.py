"""The made-up cities of the benchmarks on aggregates and cloaking, in the shapes that those need."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl

from benchmarks.density_city import HOURS, SIDE, DensityCity
from release_audit.aggregates.presence import Presence
from release_audit.aggregates.private.domain import Domain
from release_audit.engine.visits import Visits
from release_audit.settings import Release
from release_audit.traces.generalise import generalise

MONDAY = date(2026, 3, 2)

_TIMES = pl.Series("datetime", [datetime(2026, 3, 2, tzinfo=UTC)] * HOURS) + pl.Series(
    np.arange(HOURS) * np.timedelta64(3_600_000_000, "us")
)


def _placed(city: DensityCity, week: int, merge: int = 1) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`merge` joins so many cells on a side into one place."""
    (person, cell, hour), side = city.week(week), SIDE // merge
    place = cell // SIDE // merge * side + cell % SIDE // merge
    placed = pl.DataFrame(
        {"person": person.astype(np.uint32), "datetime": _TIMES.gather(hour), "place": place.astype(np.uint32)}
    )
    north, east = np.divmod(np.arange(side**2), side)
    return placed, pl.DataFrame({"place": np.arange(side**2).astype(str), "lat": north / 200, "lng": east / 200})


def presence_in(city: DensityCity, week: int) -> Presence:
    return Presence(generalise(*_placed(city, week), Release()))


def domain_and_visits(city: DensityCity, merge: int = 1) -> tuple[Domain, Visits]:
    placed, places = _placed(city, 0, merge)
    domain = Domain(places, _TIMES, lambda visits: visits["place"])
    return domain, domain.visits(placed)
