"""The report's charts, as inline SVG."""

import io
from collections.abc import Mapping, Sequence
from math import cos, radians

import h3
import matplotlib
import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from release_audit.aggregates.membership.scoring import FPR
from release_audit.core.clock import wall_clock
from release_audit.core.wording import cell_width
from release_audit.forms.screening import Estimate
from release_audit.places import EDGES

_RED, _BLUE, _GREY = "#b3261e", "#1f5fa8", "#666666"
_MOST_SHAPES = 2_000  # on a map; more are drawn as one image


def _axes(x: str, y: str, width: float = 4.6, height: float = 3.1) -> Axes:
    axes = Figure((width, height)).add_axes((0.16 * 4.6 / width, 0.17, 1 - 0.19 * 4.6 / width, 0.79))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(xlabel=x, ylabel=y, ylim=(-0.04, 1.08))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(axis="y", color="#e4e4e4")
    return axes


def _svg(axes: Axes) -> Markup:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}):
        axes.figure.figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def knowledge_curve(curve: Mapping[int, tuple[float, float]], k: int) -> Markup:
    """The share of people at risk, and the mean risk, by knowledge length."""
    axes = _axes("Facts that the attacker knows", "")
    axes.plot(list(curve), [found[0] for found in curve.values()], "o-", color=_RED, label="People at risk")
    axes.plot(list(curve), [found[1] for found in curve.values()], "s--", color=_BLUE, label="Mean risk")
    axes.axvline(k, color=_GREY, linestyle=":", label="This policy")
    axes.set_xticks(list(curve))
    highest = max(map(max, curve.values()), default=1)
    top = min(1, max(0.1, 1.5 * highest))
    axes.set_ylim(-0.04 * top, 1.08 * top)
    axes.legend(frameon=False)
    return _svg(axes)


def risk_and_utility(points: Mapping[str, tuple[float, float]], others: Sequence[tuple[float, float]]) -> Markup:
    """Each form's share of visits kept against its worst attacker's mean risk."""
    axes = _axes("Visits kept", "Mean risk")
    axes.set_xlim(-0.04, 1.04)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    for (name, point), marker, colour in zip(reversed([*points.items()]), "oD^", (_RED, _GREY, "black"), strict=False):
        axes.plot(*point, marker, color=colour, label=name, markersize=9, fillstyle="full" if marker == "o" else "none")
    if others:
        axes.plot(*zip(*others, strict=True), "s", color=_BLUE, label="Suggested forms", markersize=5)
    if points or others:
        axes.legend(frameon=False, loc="upper left")
    return _svg(axes)


def frontier(screened: Sequence[Estimate]) -> Markup:
    """The most that each resolution and time precision can keep within the gate."""
    axes = _axes("Width of a place", "Rows that can be kept", width=9.2)
    table = pl.DataFrame([form.model_dump() for form in screened])
    best = (
        table.group_by("time_precision", "buckets", "h3_resolution")
        .agg(pl.max("rows_kept"))
        .sort("buckets", "h3_resolution")
    )
    for (precision,), line in best.group_by("time_precision", maintain_order=True):
        axes.plot(line["h3_resolution"], line["rows_kept"], "o-", label=precision)
    resolutions = table["h3_resolution"].unique().sort().to_list()
    axes.set_xticks(resolutions, [cell_width(resolution) for resolution in resolutions])
    axes.legend(frameon=False, title="Time precision")
    return _svg(axes)


def hexagon_map(areas: pl.DataFrame, column: str) -> Markup:
    middle_lat, middle_lng = h3.cell_to_latlng(areas["place"][0])
    # Longitudes are taken relative to one cell, so that a city on the date line stays in one piece.
    outlines = [
        [((lng - middle_lng + 180) % 360, lat) for lat, lng in h3.cell_to_boundary(cell)] for cell in areas["place"]
    ]
    cells = PolyCollection(
        outlines, array=areas[column].to_numpy(), cmap="YlOrRd", edgecolors="#999999", linewidths=0.3
    )
    cells.set_clim(0, 1)
    axes = _map([cells], middle_lat)
    scale = axes.figure.colorbar(
        cells, ax=axes, format=PercentFormatter(1), shrink=0.7, boundaries=[i / 10 for i in range(11)]
    )
    scale.set_ticks([0, 0.5, 1])
    return _svg(axes)


def dense_map(cells: pl.DataFrame) -> Markup:
    """Cells by whether they are `dense`, and whether the query `found` them so."""
    kinds = {"Found": (True, True, _BLUE), "False positive": (False, True, "#e8b04a"), "Missed": (True, False, _RED)}
    layers = []
    for name, (dense, found, colour) in kinds.items():
        south, west, north, east = cells.filter(dense=dense, found=found).select(EDGES).to_numpy().T
        left = (west - cells["west"][0] + 180) % 360
        right = left + (east - west) % 360
        corners = np.array([[left, south], [right, south], [right, north], [left, north]]).transpose(2, 0, 1)
        layers.append(
            PolyCollection(list(corners), facecolors=colour, label=name, rasterized=len(cells) > _MOST_SHAPES)
        )
    axes = _map(layers, cells["south"][0])
    axes.set_position((0.01, 0.1, 0.98, 0.89))
    axes.figure.legend(frameon=False, loc="lower center", ncols=3)
    return _svg(axes)


def _map(layers: Sequence[PolyCollection], lat: float) -> Axes:
    axes = Figure((4.6, 3.9), dpi=200).add_axes((0.01, 0.03, 0.95, 0.94))
    for layer in layers:
        axes.add_collection(layer)
    axes.autoscale()
    axes.set_aspect(1 / max(cos(radians(lat)), 0.1))
    axes.set_axis_off()
    return axes


def roc(curves: Mapping[str, Sequence[float]]) -> Markup:
    axes = _axes("False alarms", "Members caught")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.plot([0, 1], [0, 1], ":", color=_GREY)
    for (name, caught), colour in zip(sorted(curves.items()), (_RED, _BLUE), strict=False):
        axes.plot([0, *FPR], [0, *caught], color=colour, label=name)
    axes.legend(frameon=False, loc="lower right")
    return _svg(axes)


def series(points: pl.DataFrame) -> Markup:
    """`true` and `released` people at each `point` in time."""
    axes, times = _axes("", "People", width=9.2, height=2.2), wall_clock(points["point"]).to_numpy()
    axes.set_position((0.11, 0.24, 0.88, 0.72))
    marker = "o" if len(points) < 40 else ""
    axes.plot(times, points["true"], color=_GREY, marker=marker, label="True")
    axes.plot(times, points["released"], "--", color=_BLUE, marker=marker, markersize=3, label="Released")
    axes.set_ylim(0, 1.25 * max(points.select(pl.max("true", "released")).row(0)))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.legend(frameon=False, ncols=2, loc="upper right")
    return _svg(axes)
