"""What is said of a table, in its folder and its report. It comes from that table and the policy alone."""

from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from release_audit.core.clock import wall_clock
from release_audit.core.precision import parse_precision
from release_audit.places import EDGES, Geography
from release_audit.places.panels import shortest_arc
from release_audit.settings import Policy


class Words(NamedTuple):
    summary: str
    columns: dict[str, str]
    holds: str
    found: str  # by its audit, if it passed
    biases: list[str]


class Period(NamedTuple):
    first: date
    last: date
    of_buckets: bool  # and not the policy's

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"


def period_of(table: pl.LazyFrame, policy: Policy) -> Period | None:
    """The policy's, or else the dates of the table's buckets. The extract's own would tell of its first visitor."""
    if period := policy.release.period:
        return Period(period[0].date(), period[1].date() - timedelta(1), False)
    ends = "until" if "until" in table.collect_schema() and "uid" not in table.collect_schema() else "datetime"
    first, last = map(wall_clock, table.select(first=pl.min("datetime"), last=pl.max(ends)).collect())
    if first.has_nulls():
        return None
    last = last if ends == "until" else last.dt.offset_by(parse_precision(policy.release.time_precision))
    return Period(first.dt.date()[0], last.dt.offset_by("-1us").dt.date()[0], True)


def extent_of(table: pl.LazyFrame, places: Geography) -> list[float] | None:
    """South, west, north and east of its rectangles, or of its places' centres. None if they have no positions."""
    columns = table.collect_schema()
    if EDGES[0] in columns:
        edges = table.select(EDGES).unique().collect()
        at = pl.concat([edges.select(lat="south", lng="west"), edges.select(lat="north", lng="east")])
    elif "lat" in columns:
        at = table.select("lat", "lng").unique().collect()
    else:
        labels = named_in(table)
        at = places.describe(labels.filter(places.has(labels)))[0]
    if (at := at.select("lat", "lng").drop_nulls()).is_empty():
        return None
    lat, (west, across) = at["lat"].to_numpy(), shortest_arc(at["lng"].to_numpy())
    east = west + across - 360 * (west + across > 180)
    outwards = np.array([-1e3, -1e3, 1e3, 1e3])
    return list((np.ceil(np.round(outwards * [lat.min(), west, lat.max(), east], 6)) / outwards + 0).tolist())


def named_in(table: pl.LazyFrame) -> pl.Series:
    """Its places."""
    ends = ["place"] if "place" in table.collect_schema() else ["origin", "destination"]
    return pl.concat(table.select(value=pl.col(end).unique()) for end in ends).unique().sort("value").collect()["value"]


def common_biases(policy: Policy) -> list[str]:
    biases = ["It has only what the publisher's source recorded, which may not be a fair sample of all travel."]
    if policy.release.bounds:
        biases.append("Travel outside the bounds is left out, so places near their edge may seem too quiet.")
    if "zones" in policy.release.files:
        biases.append("Travel outside the publisher's zones is left out.")
    if policy.inference.places and getattr(policy.release, "suppress", False):
        biases.append("Visits to some sensitive places are left out.")
    return biases
