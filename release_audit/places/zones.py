"""The user's own zones, such as census areas, from GeoJSON."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import cos, isqrt, radians
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import shapely
from scipy.sparse import csc_array
from shapely.geometry import mapping, shape

from release_audit.core.errors import InputError, blaming
from release_audit.core.text import read_text
from release_audit.core.values import as_text, publishable_ids
from release_audit.engine.compiled import Floats, Keys, Mask
from release_audit.places.catalogue import Locations
from release_audit.places.geography import EARTH_RADIUS_M, Geography
from release_audit.places.lookup import look_up

_OUTSIDE, _MIXED = -1, -2
_MOST_SQUARES = 512  # on a side
_BATCH = 500_000
_SCATTER_TRIES = 12
_NAME = re.compile(r"(?i).*name|zone|nombre|nom")
_ID_NAMES = (r"(?i)(zone|geo)?_?id", r"(?i).*(code|_id)", r"(?i).*name")


@dataclass(frozen=True)
class Zones(Geography):
    table: pl.DataFrame  # `place`, and a point inside as `lat` and `lng`
    shapes: Any
    details: pl.DataFrame
    locations: Locations | None = None  # where the visits are, unless they have positions

    def locate(self, visits: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
        own = self.locations is not None and "location" in visits
        return self._of_locations.gather(visits["location"]) if own else self._around(visits), self.table

    @cached_property
    def _of_locations(self) -> pl.Series:
        """Places with positions lie in zones. Those without are the zones themselves, by id."""
        assert self.locations is not None
        places = self.locations.table
        return look_up(places["place"], self.table["place"]) if places["lat"].has_nulls() else self._around(places)

    def holding(self, places: pl.DataFrame, location_id: str) -> Mask:
        assert self.locations is not None
        named = self._of_locations.filter(self.locations.table["place"] == location_id).drop_nulls()
        return places["place"].is_in(self.table["place"].gather(named).implode()).to_numpy()

    def near(self, places: pl.DataFrame, pin: Sequence[float], radius_m: float) -> Keys:
        def around_pin(degrees: Floats) -> Floats:
            east, north = (degrees[:, 0] - pin[1]) * cos(radians(pin[0])), degrees[:, 1] - pin[0]
            return np.asarray(np.radians(np.column_stack([east, north])) * EARTH_RADIUS_M)

        touched = shapely.distance(shapely.transform(self.shapes, around_pin), shapely.Point(0, 0)) <= radius_m
        return np.flatnonzero(places["place"].is_in(self.table["place"].filter(touched).implode()).to_numpy())

    def scatter(self, places: pl.Series, spot: Floats) -> pl.DataFrame:
        zone = look_up(places, self.table["place"]).to_numpy()
        (west, south, east, north), rng = shapely.bounds(self.shapes)[zone].T, np.random.default_rng(0)
        lat, lng = (self.table[name].to_numpy()[zone] for name in ("lat", "lng"))
        left = np.arange(len(zone))
        for _ in range(_SCATTER_TRIES):
            x, y = rng.uniform(west[left], east[left]), rng.uniform(south[left], north[left])
            inside = shapely.contains_xy(self.shapes[zone[left]], x, y)
            lat[left[inside]], lng[left[inside]], left = y[inside], x[inside], left[~inside]
        return pl.DataFrame({"lat": lat, "lng": lng})

    def describe(self, places: pl.Series) -> tuple[pl.DataFrame, list[Any]]:
        zone = look_up(places, self.table["place"])
        shapes = shapely.orient_polygons(self.shapes[zone.to_numpy()])
        return self.details.hstack(self.table["lat", "lng"])[zone], list(map(mapping, shapes))

    def _around(self, visits: pl.DataFrame) -> pl.Series:
        """Of several zones, a position is in the first by id."""
        lng, lat, tree = visits["lng"].to_numpy(), visits["lat"].to_numpy(), shapely.STRtree(self.shapes)
        # Most positions lie in a square that is wholly in one zone or none, and need no test of their own.
        side, (west, south, east, north) = (
            min(isqrt(len(lat)) // 8 + 1, _MOST_SQUARES),
            shapely.total_bounds(self.shapes),
        )
        xs, ys = np.linspace(west, east, side + 1), np.linspace(south, north, side + 1)
        squares = shapely.box(xs[:-1] - 1e-9, ys[:-1, None] - 1e-9, xs[1:] + 1e-9, ys[1:, None] + 1e-9).ravel()
        whole = _first_met(tree, squares)
        met = np.flatnonzero(whole != _OUTSIDE)
        whole[met[~shapely.covers(self.shapes[whole[met]], squares[met])]] = _MIXED
        column, row = (
            ((values - edges[0]) / (edges[1] - edges[0]) + 1).clip(0, side + 1).astype(np.int32)
            for values, edges in ((lng, xs), (lat, ys))
        )
        # The outer ring is mixed only for the sake of positions on the very edge.
        zone = np.pad(whole.reshape(side, side), 1, constant_values=_MIXED).astype(np.int32)[row, column]
        zone[(lng < west) | (lng > east) | (lat < south) | (lat > north)] = _OUTSIDE
        mixed = np.flatnonzero(zone == _MIXED)
        for some in np.array_split(mixed, len(mixed) // _BATCH + 1):
            zone[some] = _first_met(tree, shapely.points(lng[some], lat[some]))
        return pl.Series(zone).cast(pl.UInt32, strict=False)

    @property
    def name(self) -> str:
        return "own zones"

    @property
    def columns(self) -> dict[str, str]:
        inside = {"lat": "The latitude of a point in the zone.", "lng": "The longitude of that point."}
        return {"place": "One of the publisher's zones."} | inside

    def shares_of(self, towers: pl.DataFrame) -> Any:
        """Zones by towers: how each tower's Voronoi cell is shared among the zones.

        A tower in a zone gives all its count to the zones. One outside gives only their part of its cell.
        """
        lng, lat = towers.select("lng", "lat").row(0)

        def flatten(degrees: Floats) -> Floats:
            return np.column_stack([((degrees[:, 0] - lng + 180) % 360 - 180) * cos(radians(lat)), degrees[:, 1]])

        sites, site = np.unique(flatten(towers.select("lng", "lat").to_numpy()), axis=0, return_inverse=True)
        zones = shapely.make_valid(shapely.transform(self.shapes, flatten))
        tree, region = (
            shapely.STRtree(zones),
            shapely.geometrycollections([*zones, shapely.multipoints(sites)]).convex_hull,
        )
        cells = np.array([region])
        if len(sites) > 1:
            voronoi = shapely.voronoi_polygons(shapely.multipoints(sites), extend_to=region, ordered=True)
            cells = shapely.intersection(shapely.get_parts(voronoi), region)
        cell, zone = tree.query(cells, "intersects")
        overlap = shapely.area(shapely.intersection(cells[cell], zones[zone]))
        covered = np.bincount(cell, overlap, len(sites))
        outside = _first_met(tree, shapely.points(sites)) == _OUTSIDE
        whole = np.where(outside, np.maximum(shapely.area(cells), covered), covered).clip(1e-300)
        return csc_array((overlap / whole[cell], (zone, cell)), (len(zones), len(sites)))[:, site]


def _first_met(tree: Any, geometries: Any) -> Keys:
    geometry, zone = tree.query(geometries)
    meets = shapely.intersects(tree.geometries[zone], geometries[geometry])  # The zones are prepared.
    first = np.full(len(geometries), len(tree))
    np.minimum.at(first, geometry[meets], zone[meets])
    return np.where(first < len(tree), first, _OUTSIDE)


def read_zones(
    path: Path, id_property: str | None, locations: Locations | None = None, wider: Sequence[str] = ()
) -> Zones:
    with blaming("zones", path):
        features = _features(read_text(path))
        shapes = np.array([feature["shape"] for feature in features])
        if not (abs(shapely.get_coordinates(shapes)) <= [180, 90]).all():
            raise InputError("The coordinates are not longitude and latitude in degrees. Export them as WGS 84.")
        shapes = shapely.make_valid(shapes, method="structure")
        if flat := int((shapely.area(shapes) == 0).sum()):
            raise InputError(f"{flat:,} features have no area. Zones must be polygons.")
        ids, names = publishable_ids(_ids(features, id_property)), list(features[0]["properties"])
        if lacking := [name for name in wider if name not in names]:
            raise InputError(f"It has no property {lacking[0]!r} for the hierarchy, but {', '.join(map(repr, names))}.")
    named = dict(zip(["name"], filter(_NAME.fullmatch, names), strict=False)) | {name: name for name in wider}
    details = pl.DataFrame({"place": ids} | {key: _values(features, name) for key, name in named.items()})
    order = ids.arg_sort().to_numpy()
    lng, lat = shapely.get_coordinates(shapely.point_on_surface(shapes[order])).T
    shapely.prepare(shapes)
    return Zones(
        pl.DataFrame({"place": ids.gather(order), "lat": lat, "lng": lng}), shapes[order], details[order], locations
    )


def _values(features: list[dict[str, Any]], name: str) -> pl.Series:
    values = (feature["properties"].get(name) for feature in features)
    return as_text(pl.Series([None if value is None else str(value) for value in values], dtype=pl.String))


def _features(text: str) -> list[dict[str, Any]]:
    try:
        features = [
            {"shape": shape(each["geometry"]), "properties": {"id": each.get("id"), **(each.get("properties") or {})}}
            for each in json.loads(text)["features"]
        ]
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, shapely.errors.ShapelyError):
        raise InputError("It is not a GeoJSON FeatureCollection in which every feature has a geometry.") from None
    if not features:
        raise InputError("It has no features.")
    return features


def _ids(features: list[dict[str, Any]], given: str | None) -> pl.Series:
    names = list(features[0]["properties"])
    for name in [given] if given else [name for like in _ID_NAMES for name in names if re.fullmatch(like, name)]:
        if (ids := _values(features, name)).drop_nulls().n_unique() == len(features):
            return ids
    raise InputError(f"Set zone_id to a property that differs for every zone. It has {', '.join(map(repr, names))}.")
