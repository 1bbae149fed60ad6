"""Reads a published table as a plain recipient does: each row is spread evenly over its places and its time."""

from typing import NamedTuple

import numpy as np
import polars as pl

from release_audit.aggregates.released import FIGURE
from release_audit.aggregates.settings import Aggregate
from release_audit.core.clock import microseconds, wall_clock
from release_audit.core.precision import bucket_seconds
from release_audit.engine.arrays import offsets
from release_audit.engine.codes import number
from release_audit.engine.compiled import Floats, Keys
from release_audit.places import Geography, as_places, look_up
from release_audit.settings import Policy

DAY_US = 86_400_000_000

_SPOTS = 343  # in each place
# Multiples of these cover a square, a cube and so on far more evenly than random draws do.
_STRIDES = np.sqrt([2, 3, 5, 7, 11, 13]) % 1


class Reading(NamedTuple):
    """What a reader has."""

    table: pl.DataFrame
    policy: Policy
    geography: Geography
    members: pl.DataFrame | None = None  # the `place`s in each `label`, where rows have wider places of one's own


class Points(NamedTuple):
    """Each has a `place` or a position, a `time` by the local clock, and whether its row is `timed` within a day."""

    visits: pl.DataFrame
    ends: tuple[pl.DataFrame, pl.DataFrame] | None  # of trips, if the table has any


def as_points(reading: Reading, count: int, period: tuple[int, int], by_id: bool) -> Points:
    """About so many. `period` has the local times between which the reader knows the data to lie."""
    table = reading.table

    def points(rows: Keys, column: str, stride: int = 0) -> pl.DataFrame:
        some = as_places(table[rows])
        return _where(reading, some[column], _even(len(rows), stride), by_id).hstack(_when(reading, some, period))

    if "origin" in table:
        rows = _in_proportion(table, count)
        ends = points(rows, "origin"), points(rows, "destination", 1)
        return Points(pl.concat(ends), ends)
    rows = _in_proportion(table, count)
    visits = points(rows, "place")
    if "uid" not in table:
        return Points(visits, None)
    # A step is to the pseudonym's next row. Within a bucket the rows are in no order of time, and nor is the reader.
    rows = rows[rows + 1 < len(table)]
    here, there = as_places(table[rows]), as_places(table[rows + 1])
    rows = rows[((here["uid"] == there["uid"]) & (here["place"] != there["place"])).to_numpy()]
    return Points(visits, (points(rows, "place"), points(rows + 1, "place", 1)) if len(rows) else None)


def _even(count: int, stride: int) -> Floats:
    return np.asarray((np.arange(count) + 0.5) * _STRIDES[stride] % 1)


def _in_proportion(table: pl.DataFrame, count: int) -> Keys:
    """Rows, each about as often as its figure asks."""
    figures = np.ones(len(table)) if "uid" in table else table.select(FIGURE).to_series().to_numpy().clip(0)
    total = np.cumsum(figures)
    count = int(total[-1] * (count // total[-1])) or count if total[-1] else 0  # Whole multiples leave no remainder.
    return np.asarray(np.searchsorted(total, (np.arange(count) + 0.5) * total[-1] / max(count, 1)))


def _where(reading: Reading, places: pl.Series, spot: Floats, by_id: bool) -> pl.DataFrame:
    """Null for a wide place with no member that the reader knows."""
    if reading.members is not None:
        members = reading.members.sort("label", "place")
        labels, sizes = members["label"].rle().struct.unnest()["value", "len"]
        label = look_up(places, labels)
        pick, spot = np.divmod(spot * sizes.gather(label).fill_null(1).to_numpy(), 1)
        places = members["place"].gather(
            pl.Series(offsets(sizes.to_numpy())).gather(label) + pl.Series(pick).cast(pl.UInt32)
        )
    if by_id:
        return places.to_frame("place")
    known = places.is_not_null()
    slot = (spot * _SPOTS).astype(np.int64)[known.to_numpy()]
    if not len(slot):
        return pl.DataFrame(
            {name: pl.repeat(None, len(places), dtype=pl.Float64, eager=True) for name in ("lat", "lng")}
        )
    places = places.drop_nulls()
    code, _, rows = number(number(places.hash().to_numpy().view(np.int64)).codes, slot)
    positions = reading.geography.scatter(places.gather(rows), (slot[rows] + 0.5) / _SPOTS)[code]
    return positions[(known.cum_sum().cast(pl.Int64) - 1).set(~known, None)]


def _when(reading: Reading, rows: pl.DataFrame, period: tuple[int, int]) -> pl.DataFrame:
    release, start = reading.policy.release, microseconds(wall_clock(rows["datetime"]))
    until = (
        microseconds(wall_clock(rows["until"]))
        if "until" in rows
        else start + bucket_seconds(release.time_precision) * 10**6
    )
    timed = until - start < DAY_US
    if isinstance(release, Aggregate) and (days := release.days_in(reading.policy.input.timezone)) is not None:
        days = days.sort("stand_in", "date")
        kind = np.searchsorted(microseconds(days["stand_in"]), start // DAY_US * DAY_US)
        date = kind + (_even(len(rows), 3) * days["dates"].to_numpy()[kind]).astype(int)
        shift = (microseconds(days["date"]) - microseconds(days["stand_in"]))[date]
        start, until = start + shift, until + shift
    start, until = start.clip(*period), until.clip(*period)
    return pl.DataFrame({"time": start + ((until - start) * _even(len(rows), 2)).astype(np.int64), "timed": timed})
