"""The report's charts, as inline SVG. Legends lie below the plot, and each tick is exactly its label."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from math import ceil
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl
from markupsafe import Markup

from release_audit.aggregates.membership.scoring import FPR
from release_audit.core.wording import cell_width, percent, share
from release_audit.forms.screening import Estimate
from release_audit.places import svg
from release_audit.places.svg import BLUE, GREY, INK, LETTER, PALE, RED, WIDTH, add

Ticks = Mapping[float, str]

_QUARTERS = {part / 4: percent(part / 4) for part in range(5)}
_COLOURS = (RED, BLUE, "#1b6e3c", "#a66300", "#7b3fa0", INK, GREY)
_SHAPES = {
    "round": "M-3.5,0a3.5,3.5 0 1 0 7,0a3.5,3.5 0 1 0 -7,0",
    "square": "M-3,-3h6v6h-6Z",
    "diamond": "M0,-7 7,0 0,7 -7,0Z",
    "triangle": "M0,-8 8,6 -8,6Z",
}
_HOLLOW = ("diamond", "triangle")  # and large, so that they hide no other


class Series(NamedTuple):
    name: str
    points: Sequence[Sequence[float]]
    colour: str
    dashes: str | None = "none"  # None for no line
    shape: str | None = None


def knowledge_curve(curve: Mapping[int, tuple[float, float]], k: int) -> Markup:
    """The share of people at risk, and the mean risk, by knowledge length."""
    lines = [
        Series("People at risk", [(n, found[0]) for n, found in curve.items()], RED, shape="round"),
        Series("Mean risk", [(n, found[1]) for n, found in curve.items()], BLUE, "5 3", "square"),
    ]
    top = max(map(max, curve.values()), default=1)
    said = "; ".join(f"with {n}, {share(found[0])}" for n, found in curve.items())
    return _chart(
        lines,
        (f"Facts that the attacker knows ({k} in this policy)", {n: str(n) for n in (*curve, k, k + 1)}),
        ("", _QUARTERS if top > 0.6 else _from_zero(max(top, 0.01), percent)),
        f"People at risk, by the facts known: {said}.",
    )


def risk_and_utility(points: Mapping[str, tuple[float, float]], others: Sequence[tuple[float, float]]) -> Markup:
    """Each form's share of visits kept against its worst attacker's mean risk."""
    styles = {"Extract": (INK, "triangle"), "Coarsened": (GREY, "diamond"), "This candidate": (RED, "round")}
    marks = [Series(name, [point], styles[name][0], None, styles[name][1]) for name, point in points.items()]
    said = " ".join(f"{name}: {share(kept)} kept, at a risk of {share(risk)}." for name, (kept, risk) in points.items())
    return _chart(
        marks + [Series("Suggested forms", others, BLUE, None, "square")] * bool(others),
        ("Visits kept", _QUARTERS),
        ("Mean risk", _QUARTERS),
        f"Risk against the visits kept. {said}",
    )


def frontier(screened: Sequence[Estimate]) -> Markup:
    """The most that each resolution and time precision can keep within the gate."""
    table = pl.DataFrame([form.model_dump() for form in screened])
    best = table.group_by("time_precision", "buckets", "h3_resolution").agg(pl.max("rows_kept"))
    by_precision = best.sort("buckets", "h3_resolution").partition_by("time_precision")
    lines = [
        Series(f"By {line['time_precision'][0]}", line["h3_resolution", "rows_kept"].rows(), colour, shape="round")
        for line, colour in zip(by_precision, cycle(_COLOURS), strict=False)
    ]
    widths = {resolution: cell_width(resolution) for resolution in table["h3_resolution"].unique()}
    said = " ".join(f"{line.name}: up to {share(max(kept for _, kept in line.points))}." for line in lines)
    return _chart(lines, ("Width of a place", widths), ("Rows that can be kept", _QUARTERS), f"Rows kept. {said}")


def roc(curves: Mapping[str, Sequence[float]]) -> Markup:
    lines = [
        Series(name, list(zip([0, *FPR], [0, *caught], strict=True)), colour)
        for (name, caught), colour in zip(sorted(curves.items()), _COLOURS, strict=False)
    ]
    said = " ".join(f"{name}: {share(caught[FPR.index(0.1)])}." for name, caught in sorted(curves.items()))
    return _chart(
        [Series("Guessing", [(0, 0), (1, 1)], GREY, "2 3"), *lines],
        ("Wrongly taken to be in the table", _QUARTERS),
        ("Rightly found in it", _QUARTERS),
        f"How many are found in the table, where 10% of others are wrongly taken to be. {said}",
    )


def over_time(points: pl.DataFrame, times: Ticks, figure: str) -> Markup:
    """`true` and `released` at each `point`."""
    shape, (true, released) = "round" if len(points) < 30 else None, points.select(pl.max("true", "released")).row(0)
    lines = [
        Series("True", points["point", "true"].rows(), GREY, shape=shape),
        Series("Released", points["point", "released"].rows(), BLUE, "4 2", shape),
    ]
    lowest = min(0, points["released"].to_numpy().min())
    return _chart(
        lines,
        ("", times),
        (figure, _from_zero(max(true, released, 4), "{:,.0f}".format, lowest)),
        f"{figure}, over time. The true peak is {true:,.0f}, and the released one {released:,.0f}.",
        height=120,
    )


def _from_zero(highest: float, label: Callable[[float], str], lowest: float = 0) -> Ticks:
    step = svg.round_below((highest - lowest) / 2.5)
    return {n * step: label(n * step) for n in range(-ceil(-lowest / step), ceil(highest / step - 1e-9) + 1)}


def _chart(
    lines: Sequence[Series], x: tuple[str, Ticks], y: tuple[str, Ticks], alternative: str, height: float = 180
) -> Markup:
    """Each axis has a title and ticks."""
    chart, left, top = svg.drawing(), 10 + LETTER * max(4, *map(len, y[1].values())), 28
    xs, bottom = [*x[1], *(point[0] for line in lines for point in line.points)], top + height

    def place(at_x: float, at_y: float) -> tuple[float, float]:
        across = np.interp(at_x, [min(xs), max(xs)], [left + 10, WIDTH - 22])
        return float(across), float(np.interp(at_y, [min(y[1]), max(y[1])], [bottom, top]))

    add(chart, "text", y[0], x=2, y=13, fill=GREY)
    for value, label in y[1].items():
        level = place(0, value)[1]
        add(chart, "path", d=svg.path([(left, level), (WIDTH - 12, level)]), stroke=PALE if value else GREY)
        add(chart, "text", label, x=left - 4, y=level + 4, text_anchor="end")
    free = 0.0
    for value, label in sorted(x[1].items()):
        at, half = place(value, 0)[0], LETTER * len(label) / 2
        if free <= at - half and at + half <= WIDTH:
            add(chart, "path", d=svg.path([(at, bottom), (at, bottom + 5)]), stroke=GREY)
            add(chart, "text", label, x=at, y=bottom + 19, text_anchor="middle")
            free = at + half + 4
    add(chart, "text", x[0], x=(left + WIDTH) / 2, y=bottom + 36, text_anchor="middle", fill=GREY)
    for line in lines:
        _draw(add(chart, "g", **{"class": "data"}), line, [place(*point) for point in line.points])
    entries, below = svg.legend(chart, bottom + (44 if x[0] else 27), [line.name for line in lines])
    for entry, line in zip(entries, lines, strict=True):
        _draw(entry, line._replace(shape=None), [(0, 0), (24, 0)])
        _draw(entry, line._replace(dashes=None), [(12, 0)])
    return Markup(svg.finished(chart, below + 2, alternative))


def _draw(group: Element, line: Series, points: Sequence[tuple[float, float]]) -> None:
    if line.dashes and points:
        style = {"fill": "none", "stroke_width": "1.5", "stroke_linejoin": "round", "stroke_dasharray": line.dashes}
        add(group, "path", d=svg.path(points), stroke=line.colour, **style)
    for x, y in points if line.shape else ():
        fill, outline = "none" if line.shape in _HOLLOW else line.colour, _SHAPES[str(line.shape)]
        add(group, "path", d=outline, transform=f"translate({x:.1f} {y:.1f})", fill=fill, stroke=line.colour)
