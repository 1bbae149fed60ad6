"""Which raw values a generalised one covers: wildcards, masks, intervals and hierarchies."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np
import polars as pl

from release_audit.core.errors import InputError
from release_audit.engine.compiled import Floats, Mask

RULES = ("auto", "exact", "prefix", "interval")

_WILDCARD = re.compile(
    r"\**|[-.?]+|n/a|n\.a\.|null|unknown|unspecified|undisclosed|missing|withheld"
    r"|suppressed|redacted|no data|not available"
)
_UNSIGNED = r"(\d+(?:\.\d*)?|\.\d+)"
_SIGNED = r"([-+]?(?:\d+(?:\.\d*)?|\.\d+))"
_BOUND = r"([-+]?(?:\d+(?:\.\d*)?|\.\d+|inf))?"
_TO = r"[-~\N{EN DASH}\N{EM DASH}]"
_LONG_UNITS = "%|years|yrs|yr|kg|km|cm"


class Interval(NamedTuple):
    low: float
    high: float
    low_closed: bool = True
    high_closed: bool = True


def _without_units(text: str, units: str) -> str:
    return re.sub(rf"(?<=\d)\s*(?:{units})(?![a-z])", "", re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text.strip()))


def parse_interval(text: str) -> Interval | None:
    if found := re.fullmatch(rf"\s*([\[(])\s*{_BOUND}\s*,\s*{_BOUND}\s*([\])])\s*", text, re.IGNORECASE):
        return Interval(float(found[2] or -inf), float(found[3] or inf), found[1] == "[", found[4] == "]")
    text = _without_units(text, f"{_LONG_UNITS}|y|m|g")
    if found := re.fullmatch(rf"{_UNSIGNED}\s*{_TO}\s*{_UNSIGNED}", text):
        return Interval(float(found[1]), float(found[2]))
    if found := re.fullmatch(rf"{_UNSIGNED}\s*(?:\+|{_TO})", text):
        return Interval(float(found[1]), inf)
    if found := re.fullmatch(rf"~\s*{_UNSIGNED}", text):
        return Interval(-inf, float(found[1]))
    if found := re.fullmatch(r"(\d+)\s*s", text):
        return Interval(float(found[1]), float(found[1]) + 10, high_closed=False)
    return Interval(float(text), float(text)) if re.fullmatch(_SIGNED, text) else None


def is_region(text: str) -> bool:
    """Whether a value is a mask, or an interval of positive width."""
    interval = parse_interval(text)
    if interval and text.strip().endswith("s") and interval.low % 10 and interval.high == interval.low + 10:
        return False
    return text.strip().endswith("*") or (interval is not None and interval.high > interval.low)


class RawValues:
    """A column's distinct raw values as text, to test released values against."""

    def __init__(
        self, values: pl.Series, rule: str = "auto", children: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self.text, self._rule, self._children = values, rule, children or {}

    @cached_property
    def _numbers(self) -> Floats:
        cleaned = [_without_units(text or "", _LONG_UNITS) for text in self.text]
        return np.array([float(text) if re.fullmatch(rf"{_SIGNED}(e[-+]?\d+)?", text) else np.nan for text in cleaned])

    def covered_by(self, released: str | None) -> Mask:
        covered, values = np.zeros(len(self.text), np.bool_), [released]
        for value in values:
            children = self._children.get((value or "").strip(), ())
            values.extend(children)
            covered |= self._directly(value, is_parent=bool(children))
        return covered

    def _directly(self, released: str | None, is_parent: bool) -> Mask:
        if released is None or _WILDCARD.fullmatch(released.strip().lower()):
            return np.ones(len(self.text), np.bool_)
        if self._rule == "prefix" or (self._rule == "auto" and released.endswith("*")):
            return np.asarray(self.text.str.starts_with(released.rstrip("*")).fill_null(False), np.bool_)
        covered: Mask = (self.text == released).fill_null(False).to_numpy() & (self._rule != "interval")
        interval = None if self._rule == "exact" else parse_interval(released)
        if interval is None:
            if self._rule == "interval" and not is_parent:
                raise InputError(
                    f"Column {self.text.name!r} has a released value that is no interval. Use another rule."
                )
            return covered
        above = self._numbers >= interval.low if interval.low_closed else self._numbers > interval.low
        below = self._numbers <= interval.high if interval.high_closed else self._numbers < interval.high
        covered |= above & below
        return covered


def children_by_column(hierarchy: pl.DataFrame, columns: Sequence[str]) -> dict[str, dict[str, list[str]]]:
    """Check rows of (attribute, value, parent), and list each parent's children."""
    parents: dict[tuple[str, str], str] = {}
    for attribute, value, parent in hierarchy.select(pl.all().cast(pl.String).str.strip_chars()).rows():
        if not (attribute and value and parent):
            raise InputError("The hierarchy has a blank field.")
        if parents.setdefault((attribute, value), parent) != parent:
            raise InputError(f"The hierarchy gives a value of {attribute!r} two parents.")
    children: dict[str, dict[str, list[str]]] = {}
    for (attribute, value), parent in parents.items():
        children.setdefault(attribute, {}).setdefault(parent, []).append(value)
        seen = {value}
        while (attribute, value) in parents:
            if (value := parents[attribute, value]) in seen:
                raise InputError(f"The hierarchy of {attribute!r} has a cycle.")
            seen.add(value)
    if not set(children) & set(columns):
        raise InputError("No attribute of the hierarchy names a containment column.")
    return children
