"""A map of published flows, as SVG."""

import io
from collections.abc import Iterator, Sequence
from math import cos, floor, log10, radians
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from release_audit.core.wording import metres
from release_audit.places import Geography

_MOST_FLOWS, _MOST_PLACES, _MOST_NAMES = 120, 600, 8
_DEGREE_M = 111_195
_BLUE = "#1f5fa8"


def flow_map(flows: pl.DataFrame, geography: Geography) -> str | None:
    """From the `trips` between each `origin` and `destination`. None if the places have no positions."""
    ends = (
        flows.unpivot(["origin", "destination"], index="trips", value_name="place")
        .group_by("place")
        .agg(pl.sum("trips"))
    )
    ends = ends.sort("trips", "place", descending=True)
    ends = ends.filter(
        geography.has(ends["place"]), pl.col("trips").cum_sum() - pl.col("trips") < 0.995 * pl.sum("trips")
    )
    if ends.is_empty():
        return None
    places, shapes = geography.describe((ends := ends.head(_MOST_PLACES))["place"])
    if places["lat"].has_nulls():
        return None
    middle = places["lng"][0]  # Longitudes are taken around it, so that a city on the date line stays in one piece.
    places = places.with_columns(ends["trips"], lng=(pl.col("lng") - middle + 180) % 360 - 180 + middle)
    axes = Figure((7.2, 6.4)).add_axes((0.11, 0.12, 0.87, 0.86))
    _draw_places(axes, places, shapes, middle)
    drawn = _draw_flows(axes, flows, places)
    axes.autoscale()
    axes.set_aspect(1 / max(cos(radians(places["lat"][0])), 0.1), "datalim")
    axes.apply_aspect()
    _draw_names(axes, places)
    _draw_scale(axes, places["lat"][0])
    axes.xaxis.set_major_formatter(lambda lng, _: _degrees((lng + 180) % 360 - 180, "EW"))
    axes.yaxis.set_major_formatter(lambda lat, _: _degrees(lat, "NS"))
    axes.locator_params(nbins=5)
    axes.tick_params(labelsize=8)
    caption = "Darker or larger places have more trips."
    if len(drawn):
        caption = (
            f"The {len(drawn)} busiest links, with {drawn['trips'][-1]:,.0f} to {drawn['trips'][0]:,.0f} trips in both "
            f"directions together.\n{caption}"
        )
    axes.figure.text(0.11, 0.015, caption, fontsize=9)
    text, about = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"]) | {"Title": "A map of the flows"}
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "map"}):
        axes.figure.figure.savefig(text, format="svg", metadata=about)
    return text.getvalue()[text.getvalue().index("<svg") :]


def _draw_places(axes: Axes, places: pl.DataFrame, shapes: Sequence[Any], middle: float) -> None:
    busy = np.sqrt(places["trips"].to_numpy() / places["trips"][0])
    if shapes[0]["type"] == "Point":
        axes.scatter(places["lng"], places["lat"], 6 + 220 * busy**2, "#e8b04a", edgecolors="#777777", linewidths=0.4)
        return
    rings = [
        (np.array(ring)[:, :2], level) for shape, level in zip(shapes, busy, strict=True) for ring in _rings(shape)
    ]
    outlines = [np.column_stack([(ring[:, 0] - middle + 180) % 360 - 180 + middle, ring[:, 1]]) for ring, _ in rings]
    shades = matplotlib.colormaps["YlOrBr"]([0.65 * level for _, level in rings])
    axes.add_collection(PolyCollection(outlines, facecolors=shades, edgecolors="#bbbbbb", linewidths=0.3))


def _rings(shape: Any) -> Iterator[Any]:
    for part in shape.get("geometries", [shape]):
        polygons = {"Polygon": [part.get("coordinates")], "MultiPolygon": part.get("coordinates")}.get(part["type"], [])
        yield from (polygon[0] for polygon in polygons)


def _draw_flows(axes: Axes, flows: pl.DataFrame, places: pl.DataFrame) -> pl.DataFrame:
    ends, at = ("origin", "destination"), dict(zip(places["place"], places["lng", "lat"].rows(), strict=True))
    links = flows.filter(pl.col("origin") != pl.col("destination"), *(pl.col(end).is_in(list(at)) for end in ends))
    links = links.group_by(a=pl.min_horizontal(ends), b=pl.max_horizontal(ends)).agg(pl.sum("trips"))
    if len(links := links.sort("trips", "a", "b", descending=True).head(_MOST_FLOWS)):
        widths = 0.3 + 6 * links["trips"].to_numpy() / links["trips"][0]
        lines = [(at[a], at[b]) for a, b in links["a", "b"].iter_rows()]
        axes.add_collection(LineCollection(lines, linewidths=widths, colors=_BLUE, alpha=0.55, capstyle="round"))
    return links


def _draw_names(axes: Axes, places: pl.DataFrame) -> None:
    """Of the busiest, where they do not cover each other."""
    if "h3_resolution" in places:
        return
    taken: list[Any] = []
    for place in places.iter_rows(named=True):
        at = axes.transLimits.transform((place["lng"], place["lat"]))
        if len(taken) < _MOST_NAMES and all((abs(at - other) > (0.24, 0.05)).any() for other in taken):
            taken.append(at)
            name, box = (
                str(place.get("name") or place["place"])[:30],
                {"fc": "white", "ec": "none", "alpha": 0.8, "pad": 1},
            )
            side, where = ("right" if at[0] > 0.7 else "left"), (place["lng"], place["lat"])
            axes.annotate(name, where, (0, 7), textcoords="offset points", size=8, ha=side, bbox=box, parse_math=False)


def _draw_scale(axes: Axes, lat: float) -> None:
    width_m = np.ptp(axes.get_xlim()) * _DEGREE_M * cos(radians(lat))
    power = 10.0 ** floor(log10(width_m / 4))
    length_m = max(step * power for step in (1, 2, 5) if step * power <= width_m / 4)
    axes.plot([0.04, 0.04 + length_m / width_m], [0.04, 0.04], "|-", color="black", transform=axes.transAxes)
    axes.text(0.04, 0.055, metres(length_m), size=8, transform=axes.transAxes)


def _degrees(value: float, sides: str) -> str:
    return f"{abs(round(value, 6)):.8g}°{sides[int(value < 0)]}"
