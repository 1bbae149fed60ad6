"""The public domain of a private release: its places and time buckets, which never come from the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from math import ceil, radians, sin, tau
from pathlib import Path

import h3.api.numpy_int as h3
import numpy as np
import polars as pl

from release_audit.aggregates.settings import Aggregate, Private
from release_audit.core.buckets import buckets_within
from release_audit.core.clock import in_zone, wall_clock, zone_of
from release_audit.core.errors import InputError, PolicyError
from release_audit.core.precision import bucket_seconds
from release_audit.engine.codes import Numbered, rank
from release_audit.engine.compiled import Floats, Mask
from release_audit.engine.visits import Visits, index_visits
from release_audit.ingest.validate import in_period
from release_audit.places import Locations, describe_cells, index_cells, look_up, within
from release_audit.settings import Policy

MOST_CELLS = 5_000_000  # places times buckets
MOST_PLACES = 250_000

_EARTH_RADIUS_KM = 6_371
_MOST_PEOPLE, _DENSEST_PER_KM2 = 100_000_000, 200_000


@dataclass(frozen=True)
class Domain:
    """`places` (with `place`, `lat` and `lng`) are measured. They are published too, unless `zones` share them out."""

    places: pl.DataFrame
    times: pl.Series  # the start of each bucket
    locate: Callable[[pl.DataFrame], pl.Series]  # each validated visit's row in `places`, or null
    zones: tuple[pl.DataFrame, Callable[[Floats], Floats]] | None = None
    release: Aggregate = field(default_factory=Aggregate)

    @cached_property
    def points(self) -> Floats:
        """Distinct coordinates for the places, in which neighbours are near."""
        lat, lng = (np.radians(self.places[name].fill_null(0).to_numpy()) for name in ("lat", "lng"))
        apart = np.arange(len(lat)) * 1e-14
        return np.column_stack([np.cos(lat) * np.cos(lng), np.cos(lat) * np.sin(lng), np.sin(lat), apart])

    @cached_property
    def time_of_day(self) -> Floats:
        return np.asarray(wall_clock(self.times).dt.time().to_physical().to_numpy() / 86_400e9)

    @cached_property
    def weekend(self) -> Mask:
        return (wall_clock(self.times).dt.weekday() > 5).to_numpy()

    @cached_property
    def untils(self) -> pl.Series:
        """The end of each bucket, or of the period."""
        assert self.release.period
        zone, day = zone_of(self.times) or "UTC", wall_clock(self.times).dt.truncate("1d")
        last = pl.Series(self.release.period[1:]).extend_constant(self.release.period[1], len(day) - 1)
        end = in_zone(day + timedelta(1) if self.release.typical else last, zone)
        return pl.select(pl.min_horizontal(self.times.shift(-1), end)).to_series()

    def bucket_of(self, times: pl.Series) -> pl.Series:
        """Of times within the period."""
        return self.times.to_physical().search_sorted(self.release.pooled(times).to_physical(), "right").clip(1) - 1

    def visits(self, rows: pl.DataFrame) -> Visits:
        """The distinct visits of validated rows within the period. Their `place` is located, unless it is there."""
        placed = rows if "place" in rows else rows.with_columns(place=self.locate(rows))
        inside = placed.select("person", "datetime", "place").drop_nulls("place")
        inside = inside.filter(in_period(inside["datetime"], self.release))  # A trip may end after it.
        if inside.is_empty():
            raise InputError("No row lies in the release's zones or places. Latitude and longitude may be swapped.")
        bucket = self.bucket_of(inside["datetime"]).to_numpy(writable=True)
        profile, people, _ = rank(inside["person"].to_numpy())
        return index_visits(
            profile,
            np.arange(len(people), dtype=np.uint32),
            inside["place"].to_numpy(writable=True),
            len(self.places),
            Numbered(bucket, self.times.to_physical().to_numpy(), bucket[:0]),
        ).distinct()

    def exact(self, visits: Visits) -> Floats:
        """The true people by place and bucket."""
        cell = visits.places.item * np.int64(len(self.times)) + visits.time
        return (
            np.bincount(cell, minlength=len(self.places) * len(self.times)).reshape(len(self.places), -1).astype(float)
        )

    def table(self, people: Floats) -> pl.DataFrame:
        """A figure for each measured place and bucket, as the table to publish."""
        places, share_out = self.zones or (self.places, np.asarray)
        cells = places.join(self.times.to_frame("datetime"), how="cross", maintain_order="left_right")
        return cells.select(
            "place", "datetime", "lat", "lng", people=np.rint(share_out(people)).astype(np.int64).ravel()
        )


def public_domain(policy: Policy[Private], locations: Locations | None, every_cell: bool = True) -> Domain:
    """If `every_cell` is published, there is a limit to them, and towers are shared out among zones."""
    release = policy.release
    name = release.form.replace("_", " ").capitalize() if release.form != Aggregate().form else "Density"
    if policy.own_places and not (release.zones or (locations and locations.public)):
        raise PolicyError(
            f"{name} needs a public list of places, and the ids in the data would give away lone visitors. Name a "
            "catalogue as [release] locations, or remove [input] location_id_col to read positions."
        )
    if not (release.bounds or release.zones or locations) or not release.start:
        raise PolicyError(
            f"{name} needs a public domain under [release]: start and days, and bounds, zones or locations. "
            "A domain taken from the data would give away lone visitors."
        )
    first, end = public_period(policy)
    _check_size(1, (end - first).total_seconds() / bucket_seconds(release.time_precision))
    times = buckets_within(_edges(policy), release.time_precision, release.start)
    times = release.buckets(times).unique().sort() if release.typical else times
    buckets = len(times) if every_cell else 1
    own = locations or release.zones
    domain = _own_places(release, locations, times, every_cell) if own else _cells(release, times, buckets)
    _check_size(max(len(domain.places), len(domain.zones[0]) if domain.zones else 0), buckets)
    return replace(domain, release=release)


def made_up_domain(places: int) -> Domain:
    """A week by the hour, and places in a line."""
    times = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 1, 7, 23), "1h", eager=True)
    table = pl.DataFrame({"place": np.arange(places).astype(str), "lat": np.arange(places) / 100, "lng": 0.0})
    return Domain(table, times, lambda visits: visits["place"])


def most_people(release: Private) -> float:
    """More than any extract of its domain could have."""
    return min(_MOST_PEOPLE, _DENSEST_PER_KM2 * max(_area_km2(release.bounds), 1) if release.bounds else _MOST_PEOPLE)


def public_period(policy: Policy) -> tuple[datetime, datetime]:
    """The edges of the public period, in UTC."""
    start, end = _edges(policy).dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return start, end


def _edges(policy: Policy) -> pl.Series:
    return in_zone(pl.Series(policy.release.period), policy.input.timezone)


def _check_size(places: float, buckets: float) -> None:
    if places * buckets > MOST_CELLS or places > MOST_PLACES:
        raise PolicyError(
            f"The domain has about {places:,.0f} places and {places * buckets:,.0f} cells. The limit is "
            f"{MOST_PLACES:,} places, and {MOST_CELLS:,} cells. Lower h3_resolution, or coarsen time_precision."
        )


def _cells(release: Private, times: pl.Series, buckets: int) -> Domain:
    cells = pl.Series(covering_cells(release.bounds or [], release.h3_resolution, buckets), dtype=pl.Int64)

    def locate(visits: pl.DataFrame) -> pl.Series:
        codes, found = index_cells(visits, release.h3_resolution)
        return look_up(found, cells).gather(codes)

    return Domain(describe_cells(cells), times, locate)


def _area_km2(bounds: Sequence[float]) -> float:
    south, west, north, east = map(radians, bounds)
    return _EARTH_RADIUS_KM**2 * (east - west + tau * (west > east)) * (sin(north) - sin(south))


def covering_cells(bounds: Sequence[float], h3_resolution: int, buckets: int) -> list[int]:
    """Every H3 cell that meets the bounds, in ascending order."""
    south, west, north, east = bounds
    width = east - west if west <= east else east - west + 360
    _check_size(_area_km2(bounds) / h3.average_hexagon_area(h3_resolution), buckets)
    cells: set[int] = set()
    # H3 takes a polygon wider than half the globe for its complement, so this goes strip by strip.
    for left, right in pairwise((np.linspace(west, west + width, ceil(width / 90) + 1) + 180) % 360 - 180):
        strip = h3.LatLngPoly([(south, left), (south, right), (north, right), (north, left)])
        cells.update(h3.h3shape_to_cells_experimental(strip, h3_resolution, "overlap").tolist())
    return sorted(
        cells | {h3.latlng_to_cell(lat, lng, h3_resolution) for lat in (south, north) for lng in (west, east)}
    )


def _own_places(release: Private, locations: Locations | None, times: pl.Series, towers: bool) -> Domain:
    from release_audit.places.zones import read_zones

    zones = read_zones(Path(release.zones), release.zone_id, locations) if release.zones else None
    if zones and not (locations and locations.public and towers):
        if locations and not locations.public:
            # Where the data puts a place depends on everyone, so only its id may count.
            zones = replace(zones, locations=Locations(locations.table.select("place")))
        locate = zones.locate
        return Domain(zones.table, times, lambda visits: locate(visits)[0])
    assert locations is not None
    if locations.table["lat"].has_nulls() and (zones or release.bounds):
        raise PolicyError("With zones or bounds, each place in [release] locations needs a latitude and a longitude.")
    measured = locations.table.with_row_index().filter(within(release.bounds) if release.bounds else True)
    if measured.is_empty():
        raise PolicyError("No place in [release] locations lies within the bounds.")
    row = look_up(pl.int_range(len(locations), dtype=pl.UInt32, eager=True), measured["index"])
    shared_out = (zones.table, zones.shares_of(locations.table)[:, measured["index"].to_numpy()].dot) if zones else None
    return Domain(measured.drop("index"), times, lambda visits: row.gather(visits["location"]), shared_out)
