"""Maps that a reader can locate, as SVG: each has degrees, a scale and names, and its legend below."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import ceil, floor
from textwrap import shorten, wrap
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from release_audit.core.wording import counted, degrees, metres
from release_audit.engine.compiled import Floats
from release_audit.places import gazetteer, svg
from release_audit.places.geography import DEGREE_M
from release_audit.places.panels import Frame, panels_of
from release_audit.places.svg import BLUE, GREY, INK, LETTER, LINE, PALE, WIDTH, add

_WORD = re.compile(r"\b[^\W\d_]{2,}\b")
_LEFT = 62  # room for latitudes
_MOST_NAMES, _THICKEST, _SMALLEST = 9, 6, 5
_KNOT = 12  # flows


class Mark(NamedTuple):
    """A place, drawn over those before it."""

    geometry: Mapping[str, Any]  # GeoJSON
    lat: float
    lng: float
    weight: float  # how much it matters that the map has it; also a point's size
    colour: str
    name: str | None = None  # the publisher's own
    rank: int | None = None  # its number in a table beside the map
    framed: bool = True  # whether the map must reach it, or has it only as background


class Flow(NamedTuple):
    origin: int  # among the marks
    destination: int
    weight: float


def draw_map(
    marks: Sequence[Mark], alternative: str, key: Mapping[str, str], flows: Sequence[Flow] = (), note: str = ""
) -> str:
    """`key` has the colour for each label of the legend."""
    drawing, top, borrowed = svg.drawing(), 6.0, False
    outlines = [list(_rings(mark.geometry)) for mark in marks]
    corners = [np.vstack([[(mark.lng, mark.lat)], *rings]) for mark, rings in zip(marks, outlines, strict=True)]
    panels, heaviest = _panels(marks, corners, flows), max((flow.weight for flow in flows), default=0)
    views = [
        (_frame(corners, each, 380 if len(panels) == 1 else 240), [flow for flow in flows if {*flow[:2]} <= each])
        for each in panels
    ]
    away = {
        "place": sum(mark.framed for mark in marks) - sum(map(len, panels)),
        "flow": len(flows) - sum(len(inside) for _, inside in views),
    }
    if len(views) == 1 and (close := _close_up(*views[0], corners)):
        views, note = [*views, close], f"{note} The lower panel is a close-up."
    for frame, inside in views:
        outer = add(drawing, "g", transform=f"translate({_LEFT} {top:.0f})")
        panel = add(outer, "svg", width=frame.width, height=frame.height)
        _draw_degrees(outer, panel, frame)
        centres = frame.place(np.array([(mark.lng, mark.lat) for mark in marks]))
        middle, most = np.array([frame.width, frame.height]) / 2, max(mark.weight for mark in marks) or 1
        near = np.flatnonzero((abs(centres - middle) < 2 * middle).all(axis=1)).tolist()
        for each in near:
            size = 1 if marks[each].rank else (marks[each].weight / most) ** 0.5
            _draw_mark(panel, [frame.place(ring) for ring in outlines[each]], centres[each], marks[each].colour, size)
        for flow in sorted(inside, key=lambda flow: flow.weight):
            _draw_flow(panel, centres[flow.origin], centres[flow.destination], flow.weight / heaviest)
        borrowed |= _draw_names(panel, frame, [(marks[each], centres[each]) for each in near])
        _draw_scale(outer, frame)
        top += frame.height + 2 * LINE + 10
    if missing := " and ".join(counted(n, name) for name, n in away.items() if n):
        note += f" Too far away to draw: {missing}."
    top = _draw_legend(drawing, top, key, heaviest)
    for line in [*wrap(note.strip(), 66), *[gazetteer.CREDIT] * borrowed]:
        add(drawing, "text", line, x=4, y=(top := top + LINE - 2), fill=GREY, font_size=11)
    return svg.finished(drawing, top + 6, alternative)


def own_name(place: Mapping[str, Any]) -> str | None:
    """From a row of `Geography.describe`. An id is a name if it has a whole word in it."""
    label = str(place["place"])
    return place.get("name") or (label if _WORD.search(label) and "h3_resolution" not in place else None)


def full_name(place: Mapping[str, Any]) -> str:
    """The publisher's own name for it, or else where it is."""
    if name := own_name(place):
        return name
    if place["lat"] is None:
        return str(place["place"])
    near = gazetteer.whereabouts(place["lat"], place["lng"]) or position(place["lat"], place["lng"])
    return near if "h3_resolution" in place else f"{place['place']} ({near})"


def position(lat: float, lng: float) -> str:
    return f"{degrees(round(lat, 3), 'NS')} {degrees(round(lng, 3), 'EW')}"


def _panels(marks: Sequence[Mark], corners: Sequence[Floats], flows: Sequence[Flow]) -> list[set[int]]:
    framed = [each for each, mark in enumerate(marks) if mark.framed]
    lat, lng, weight = np.array([(mark.lat, mark.lng, mark.weight) for mark in marks if mark.framed]).T
    width_m = np.array([np.ptp(corners[each][:, 1]) for each in framed]) * DEGREE_M
    ends = np.searchsorted(framed, [*zip(framed, framed, strict=True), *(flow[:2] for flow in flows)])
    weight = np.concatenate([weight, [2 * flow.weight for flow in flows]]) + 1e-9
    return [{framed[each] for each in panel} for panel in panels_of(lat, lng, width_m, ends, weight)]


def _frame(corners: Sequence[Floats], members: Iterable[int], tallest: float) -> Frame:
    return Frame.around(np.vstack([corners[each] for each in members]), WIDTH - _LEFT - 4, tallest)


def _close_up(frame: Frame, flows: list[Flow], corners: Sequence[Floats]) -> tuple[Frame, list[Flow]] | None:
    """Of half the flows, if they knot together in a small part of the frame, as they do in a city's centre."""
    if len(flows) < _KNOT:
        return None
    ends = np.array([frame.place(np.array([corners[end][0] for end in flow[:2]])) for flow in flows])
    reach = np.linalg.norm(ends - np.median(ends, axis=(0, 1)), axis=2).max(axis=1)
    inside = [flow for flow, near in zip(flows, reach <= np.median(reach), strict=True) if near]
    close = _frame(corners, {end for flow in inside for end in flow[:2]}, 280)
    return (close, inside) if close.width_m < frame.width_m / 2 else None


def _rings(geometry: Mapping[str, Any]) -> Iterator[Floats]:
    for part in geometry.get("geometries", [geometry]):
        polygons = {"Polygon": [part.get("coordinates")], "MultiPolygon": part.get("coordinates")}.get(part["type"], [])
        yield from (np.array(ring)[:, :2] for polygon in polygons for ring in polygon)


def _draw_degrees(outer: Element, panel: Element, frame: Frame) -> None:
    add(panel, "rect", width=frame.width, height=frame.height, fill="#fafaf8", stroke=GREY)
    for low, high, sides in ((frame.west, frame.east, "EW"), (max(frame.south, -90), min(frame.north, 90), "NS")):
        step = svg.round_below((high - low) / 2.4)
        for value in (n * step for n in range(ceil(low / step), floor(high / step) + 1)):
            x, y = frame.place(np.array([[value, value]]))[0]
            if sides == "NS":
                add(panel, "path", d=svg.path([(0, y), (frame.width, y)]), stroke=PALE)
                add(outer, "text", degrees(value, sides), x=-3, y=y + 4, text_anchor="end", font_size=11, fill=GREY)
                continue
            add(panel, "path", d=svg.path([(x, 0), (x, frame.height)]), stroke=PALE)
            if x < frame.width - 28:
                label = degrees((value + 180) % 360 - 180, sides)
                add(outer, "text", label, x=x, y=frame.height + 13, text_anchor="middle", font_size=11, fill=GREY)


def _draw_mark(panel: Element, rings: list[Floats], centre: Floats, colour: str, size: float) -> None:
    """A shape that would be too small to see becomes a dot."""
    if rings and np.ptp(np.vstack(rings), axis=0).max() >= _SMALLEST:
        coarse = (np.round(2 * ring) / 2 for ring in rings)
        outline = "".join(svg.path(ring[np.diff(ring, axis=0, prepend=np.inf).any(axis=1)]) + "Z" for ring in coarse)
        mark = add(panel, "path", d=outline, fill_rule="evenodd")
    else:
        mark = add(panel, "circle", cx=centre[0], cy=centre[1], r=_SMALLEST / 2 + (0 if rings else 5 * size))
    mark.attrib |= {"class": "place", "fill": colour, "stroke": "#999999", "stroke-width": "0.4"}


def _draw_flow(panel: Element, start: Floats, end: Floats, share: float) -> None:
    """Each bends to its right, so that the way back has a line of its own."""
    if (length := float(np.hypot(*(end - start)))) < 1:
        return
    ahead, width = (end - start) / length, _thickness(share)
    right, middle = np.array([-ahead[1], ahead[0]]), (start + end) / 2
    bend, head = right * (4 + 0.1 * length), min(2.5 + width, length / 3)
    flow = add(panel, "g", opacity=0.45 + 0.4 * share, **{"class": "flow"})
    curve = f"{svg.path([start])}Q{svg.path([middle + 2 * bend, end])[1:]}"
    add(flow, "path", d=curve, fill="none", stroke=BLUE, stroke_width=width, stroke_linecap="round")
    arrow = middle + bend + head * np.array([ahead, 0.9 * right - ahead, -0.9 * right - ahead])
    add(flow, "path", d=svg.path(arrow) + "Z", fill=BLUE)


def _thickness(share: float) -> float:
    return max(0.6, _THICKEST * share)


def _draw_names(panel: Element, frame: Frame, marks: list[tuple[Mark, Floats]]) -> bool:
    """Ranks, and then the names that cover no others. Returns whether those are the gazetteer's."""
    taken: list[tuple[float, float, float]] = []  # the middle of each, and half its width

    def write(text: str, x: float, y: float, room: float = 12, **style: str) -> bool:
        half = LETTER * len(text) / 2
        if not 9 < y < frame.height - 6 or any(
            abs(x - at_x) < half + other and abs(y - at_y) < room for at_x, at_y, other in taken
        ):
            return False
        taken.append((x, y, half))
        halo = {"stroke": "white", "stroke_width": "3", "stroke_linejoin": "round", "paint_order": "stroke"}
        add(panel, "text", text, x=x, y=y + 4, text_anchor="middle", fill=INK, **halo, **style)
        return True

    for mark, (x, y) in sorted((each for each in marks if each[0].rank), key=lambda each: each[0].rank or 0):
        write(str(mark.rank), x, y, 10, font_weight="bold")
    names = [(mark.name, at) for mark, at in sorted(marks, key=lambda each: -each[0].weight) if mark.name]
    if borrowed := not names:
        towns = gazetteer.towns_within(frame.south, frame.west, frame.north, frame.east, 6 * _MOST_NAMES)
        names = [(town.name, frame.place(np.array([[town.lng, town.lat]]))[0]) for town in towns]
    written = 0
    for name, (x, y) in (each for each in names if 0 < each[1][0] < frame.width):
        text = shorten(name, 26, placeholder="…") if " " in name[:24] else name[:26]
        inside = float(np.clip(x, half := LETTER * len(text) / 2 + 2, frame.width - half))
        if written < _MOST_NAMES and any(write(text, inside, y + dy, 26, font_size="11") for dy in (-13, 13)):
            add(panel, "circle", cx=x, cy=y, r=1.5, fill=INK)
            written += 1
    if borrowed and not written:  # No town is in view, so say where the middle is.
        middle = gazetteer.whereabouts((frame.south + frame.north) / 2, (frame.west + frame.east) / 2)
        return bool(middle and write(f"Centre: {middle}"[:48], frame.width / 2, 12, font_size="11"))
    return borrowed


def _draw_scale(outer: Element, frame: Frame) -> None:
    length_m, y = svg.round_below(frame.width_m / 3), frame.height + LINE + 12
    length = length_m / frame.width_m * frame.width
    add(outer, "path", d=svg.path([(0, y - 5), (0, y), (length, y), (length, y - 5)]), fill="none", stroke=INK)
    add(outer, "text", metres(length_m).replace(".0 ", " "), x=length + 5, y=y + 1, font_size=11)


def _draw_legend(drawing: Element, top: float, key: Mapping[str, str], heaviest: float) -> float:
    entries, top = svg.legend(drawing, top, list(key), mark=14)
    for entry, colour in zip(entries, key.values(), strict=True):
        add(entry, "rect", y=-6, width=14, height=12, fill=colour, stroke="#999999", stroke_width=0.4)
    weights = sorted({svg.round_below(max(heaviest / part, 1)) for part in (1, 3, 8)}) if heaviest else []
    entries, top = svg.legend(drawing, top, [f"{weight:,.0f}" for weight in weights])
    for entry, weight in zip(entries, weights, strict=True):
        add(entry, "path", d="M0,0 24,0", stroke=BLUE, stroke_width=_thickness(weight / heaviest), opacity=0.8)
    return top
