"""The report's charts, as inline SVG."""

import io
from collections.abc import Mapping, Sequence
from math import cos, radians

import h3
import matplotlib
import polars as pl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from release_audit.report.study import Exposure
from release_audit.suggest import Estimate
from release_audit.wording import cell_width

_RED, _BLUE, _GREY = "#b3261e", "#1f5fa8", "#666666"


def _axes(x: str, y: str, width: float = 4.6) -> Axes:
    axes = Figure((width, 3.1)).add_axes((0.16 * 4.6 / width, 0.17, 1 - 0.19 * 4.6 / width, 0.79))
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


def knowledge_curve(curve: Mapping[int, Exposure], k: int) -> Markup:
    axes = _axes("Facts that the attacker knows", "")
    axes.plot(list(curve), [found.people_at_risk for found in curve.values()], "o-", color=_RED, label="People at risk")
    axes.plot(list(curve), [found.mean_risk for found in curve.values()], "s--", color=_BLUE, label="Mean risk")
    axes.axvline(k, color=_GREY, linestyle=":", label="This policy")
    axes.set_xticks(list(curve))
    highest = max((max(found.people_at_risk, found.mean_risk) for found in curve.values()), default=1)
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
    axes = Figure((4.6, 3.9)).add_axes((0.01, 0.03, 0.95, 0.94))
    cells = PolyCollection(
        outlines, array=areas[column].to_numpy(), cmap="YlOrRd", edgecolors="#999999", linewidths=0.3
    )
    cells.set_clim(0, 1)
    axes.add_collection(cells)
    axes.autoscale()
    axes.set_aspect(1 / max(cos(radians(middle_lat)), 0.1))
    axes.set_axis_off()
    scale = axes.figure.colorbar(
        cells, ax=axes, format=PercentFormatter(1), shrink=0.7, boundaries=[i / 10 for i in range(11)]
    )
    scale.set_ticks([0, 0.5, 1])
    return _svg(axes)
