"""Where the policy's sensitive places are. Each is an id, or a *pin*: all within `radius_m` of a position."""

from collections.abc import Iterator, Sequence
from math import degrees

import h3
import numpy as np
import polars as pl

from release_audit.core.errors import PolicyError
from release_audit.engine.compiled import Floats, Keys, Mask
from release_audit.places import EDGES, Locations, distance_m
from release_audit.settings import Policy
from release_audit.settings.section import nearest

_EARTH_RADIUS_M = 6_371_008.8
_SLACK = 1.001  # so that rounding never parts a visit on a pin's rim from its place


def check_ids(policy: Policy, locations: Locations | None) -> None:
    """Refuse ids that the policy's catalogue lacks."""
    if locations is None or not policy.release.locations:
        return
    known = locations.table["place"].to_list()
    if unknown := [at for at in policy.inference.places if isinstance(at, str) and at not in known]:
        raise PolicyError(
            f"[inference] places has ids that [release] locations lacks: {', '.join(map(repr, unknown))}."
            + nearest(unknown[0], known)
        )


def at_sensitive_places(visits: pl.DataFrame, policy: Policy, locations: Locations | None) -> Mask:
    """Which validated visits are at a sensitive place."""
    there = np.zeros(len(visits), np.bool_)
    for rows in _visits_to_each(visits, policy, locations):
        there[rows] = True
    return there


def unmatched(visits: pl.DataFrame, policy: Policy, locations: Locations | None) -> str | None:
    """Why inference is unmeasured, if a sensitive place has no validated visit: a slip would look like safety."""
    missed = [str(n) for n, rows in enumerate(_visits_to_each(visits, policy, locations), start=1) if not len(rows)]
    if not missed:
        return None
    remedy = (
        f"Check that latitude comes first, and that radius_m ({policy.inference.radius_m:g}) covers the place"
        if policy.sensitive_positions
        else "Check the spelling"
    )
    return (
        f"Inference is unmeasured: no visit matches {'entry' if len(missed) == 1 else 'entries'} {', '.join(missed)} "
        f"of [inference] places. {remedy}, or remove a place that nobody visited."
    )


def sensitive_among(places: pl.DataFrame, policy: Policy) -> Mask:
    """Which rows of a table of places (`place`, `lat` and `lng`) are, hold or touch a sensitive one.

    A pin is matched by the outline of a cell or rectangle, and by the centre of any other place.
    """
    place, radius_m = places["place"], policy.inference.radius_m * _SLACK
    there = np.zeros(len(places), np.bool_)
    for at in policy.inference.places:
        if isinstance(at, str):
            there |= (place.cast(pl.String) == at).to_numpy()
        elif place.dtype == pl.Struct:
            there[_rectangles_near(place.struct.unnest(), at, radius_m)] = True
        elif policy.release.zones or policy.own_places:
            there[_positions_near(places, at, radius_m)] = True
        else:
            there[_cells_near(places, at, radius_m)] = True
    return there


def _visits_to_each(visits: pl.DataFrame, policy: Policy, locations: Locations | None) -> Iterator[Keys]:
    """For each declared place, the rows of its visits."""
    for at in policy.inference.places:
        if locations is not None:
            alone = policy.model_copy(update={"inference": policy.inference.model_copy(update={"places": [at]})})
            yield np.flatnonzero(sensitive_among(locations.table, alone)[visits["location"].to_numpy()])
        elif isinstance(at, str):
            yield np.empty(0, np.int64)
        else:
            yield (_rectangles_near if "south" in visits else _positions_near)(visits, at, policy.inference.radius_m)


def _positions_near(positions: pl.DataFrame, pin: Sequence[float], radius_m: float) -> Keys:
    # Latitude alone rules out nearly every row, without trigonometry.
    band = ((positions["lat"] - pin[0]).abs() <= degrees(radius_m / _EARTH_RADIUS_M)).arg_true()
    near = positions.select("lat", "lng")[band].with_columns(pin_lat=pin[0], pin_lng=pin[1])
    within = near.select(distance_m("lat", "lng", "pin_lat", "pin_lng") <= radius_m).to_series()
    return band.filter(within).to_numpy().astype(np.int64)


def _rectangles_near(rectangles: pl.DataFrame, pin: Sequence[float], radius_m: float) -> Keys:
    south, west, north, east = map(pl.col, EDGES)
    past_west, width = (pin[1] - west) % 360, east - west + 360 * (west > east)
    nearer_edge = pl.when(past_west - width < 360 - past_west).then(east).otherwise(west)
    closest = rectangles.select(
        lat=pl.min_horizontal(pl.max_horizontal(south, pin[0]), north),
        lng=pl.when(past_west <= width).then(pin[1]).otherwise(nearer_edge),
    )
    return _positions_near(closest, pin, radius_m)


def _cells_near(cells: pl.DataFrame, pin: Sequence[float], radius_m: float) -> Keys:
    resolution = h3.get_resolution(cells["place"][0])
    # No corner of a cell is twice the average edge from its centre.
    maybe = _positions_near(cells, pin, radius_m + 2 * h3.average_hexagon_edge_length(resolution, "m"))
    surely = _positions_near(cells, pin, radius_m)
    rim, own = np.setdiff1d(maybe, surely), h3.latlng_to_cell(*pin, resolution)
    touched = [cell == own or _to_outline_m(cell, pin) <= radius_m for cell in cells["place"].gather(rim)]
    return np.concatenate([surely, rim[np.array(touched, np.bool_)]])


def _to_outline_m(cell: str, pin: Sequence[float]) -> float:
    """A cell's edges are great arcs, which are straight when projected from the Earth's centre to a plane."""
    corners, centre = _unit_vectors(np.array(h3.cell_to_boundary(cell))), _unit_vectors(np.array([pin]))[0]
    first = corners / (corners @ centre)[:, None] - centre
    edge = np.roll(first, 1, axis=0) - first
    along = (-(first * edge).sum(axis=1) / (edge * edge).sum(axis=1)).clip(0, 1)
    return _EARTH_RADIUS_M * float(np.arctan(np.linalg.norm(first + along[:, None] * edge, axis=1).min()))


def _unit_vectors(positions: Floats) -> Floats:
    lat, lng = np.radians(positions).T
    return np.column_stack([np.cos(lat) * np.cos(lng), np.cos(lat) * np.sin(lng), np.sin(lat)])
