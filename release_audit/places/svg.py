"""What maps and charts are drawn with. A drawing is narrow, so that its text can be read on a phone."""

import re
from collections.abc import Iterable, Sequence
from math import floor, log10
from xml.etree.ElementTree import Element, SubElement, tostring

WIDTH, LINE = 420, 17  # of a drawing, and of a line of its text
LETTER = 7.2  # the width to allow for one
INK, GREY, PALE, RED, BLUE = "#1b1b1b", "#666666", "#e4e4e4", "#b3261e", "#1f5fa8"

_NOT_IN_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def drawing() -> Element:
    return Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "12"})


def add(parent: Element, tag: str, text: str | None = None, **attributes: float | str) -> Element:
    """Text stays text. An underscore in an attribute's name stands for a hyphen."""
    values = {name.replace("_", "-"): _short(value) for name, value in attributes.items()}
    element = SubElement(parent, tag, values)
    element.text = text and _NOT_IN_XML.sub(" ", text)
    return element


def path(points: Iterable[Iterable[float]]) -> str:
    return "M" + " ".join(f"{_short(x)},{_short(y)}" for x, y in points)


def finished(svg: Element, height: float, alternative: str) -> str:
    """`alternative` says what it shows, for someone who cannot see it."""
    label = _NOT_IN_XML.sub(" ", alternative)
    svg.attrib |= {"viewBox": f"0 0 {WIDTH} {height:.0f}", "role": "img", "aria-label": label}
    return tostring(svg, "unicode")


def legend(svg: Element, top: float, labels: Sequence[str], mark: float = 24) -> tuple[list[Element], float]:
    """Writes labels in rows. Returns a group in which to draw each one's mark, and the height after them."""
    marks, x, y = [], 4.0, top + LINE / 2
    for label in labels:
        width = mark + 4 + LETTER * len(label)
        x, y = (4, y + LINE) if x > 4 and x + width > WIDTH else (x, y)
        marks.append(entry := add(svg, "g", transform=f"translate({x:.0f} {y:.0f})", **{"class": "key"}))
        add(entry, "text", label, x=mark + 4, y=4)
        x += width + 8
    return marks, y + LINE / 2 if labels else top


def round_below(value: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is no more."""
    power = 10.0 ** floor(log10(value))
    return max((step * power for step in (2, 5) if step * power <= value), default=power)


def _short(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.1f}".removesuffix(".0")
