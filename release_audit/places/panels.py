"""Frames places for a map. Cities that lie far apart get a panel each, where one frame would show only specks."""

from dataclasses import dataclass
from math import cos, radians

import numpy as np

from release_audit.engine.compiled import Floats, Keys
from release_audit.places.geography import DEGREE_M

_MOST_PANELS = 3
_GAP_M = 25_000  # the least between two panels' places
_HELD, _SLIGHT = 0.9, 0.02  # shares of the weight: that panels must hold together, and too little for one


def panels_of(lat: Floats, lng: Floats, width_m: Floats, ends: Keys, weight: Floats) -> list[Keys]:
    """The places of each panel, the weightiest first. Each `weight` is held if one panel has both its `ends`."""
    east = ((lng[:, None] - lng + 180) % 360 - 180) * np.cos(np.radians(lat[:, None] + lat) / 2)
    apart_m = np.hypot(lat[:, None] - lat, east) * DEGREE_M - (width_m[:, None] + width_m) / 2
    gap_m = _GAP_M
    while True:
        group = _groups(apart_m <= gap_m)
        first, second = group[ends].T
        held = np.bincount(first, weight * (first == second), len(lat)) / weight.sum()
        chosen = [each for each in np.argsort(-held, kind="stable")[:_MOST_PANELS] if held[each] >= _SLIGHT]
        if held[chosen].sum() >= _HELD:
            return [np.flatnonzero(group == each) for each in chosen]
        gap_m *= 2


def _groups(near: np.ndarray) -> Keys:
    """For each place, the first of those that a chain of near ones leads to."""
    group = np.full(len(near), -1)
    while len(reached := np.flatnonzero(group < 0)[:1]):
        first = reached[0]
        while len(reached):
            group[reached] = first
            reached = np.flatnonzero(near[reached].any(axis=0) & (group < 0))
    return group


def shortest_arc(lng: Floats) -> tuple[float, float]:
    """The western end and the degrees of the one that has all these longitudes. It may cross the date line."""
    ordered = np.sort(lng)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    return float(ordered[(gaps.argmax() + 1) % len(ordered)]), float(360 - gaps.max())


@dataclass(frozen=True)
class Frame:
    """A plate carrée with the true scale at its middle. `east` may pass 180 degrees."""

    south: float
    west: float
    north: float
    east: float
    width: float  # in the drawing's units
    height: float

    @classmethod
    def around(cls, corners: Floats, width: float, tallest: float) -> "Frame":
        """With a margin around some longitudes and latitudes."""
        (west, across), south, north = shortest_arc(corners[:, 0]), corners[:, 1].min(), corners[:, 1].max()
        x, y = west + across / 2, (south + north) / 2
        narrowing = max(cos(radians(y)), 0.05)
        wide, tall = (1.14 * max(side, 1_500 / DEGREE_M) for side in (across * narrowing, north - south))
        height = float(np.clip(width * tall / wide, 0.5 * width, tallest))
        degrees = max(wide / width, tall / height) / 2
        half = min(degrees * width / narrowing, 180)
        return cls(y - degrees * height, x - half, y + degrees * height, x + half, width, height)

    def place(self, positions: Floats) -> Floats:
        """Longitudes and latitudes, from its top left corner."""
        middle, across = (self.west + self.east) / 2, self.east - self.west
        x = ((positions[:, 0] - middle + 180) % 360 - 180) / across + 0.5
        return np.column_stack(
            [x * self.width, (self.north - positions[:, 1]) / (self.north - self.south) * self.height]
        )

    @property
    def width_m(self) -> float:
        return (self.east - self.west) * DEGREE_M * max(cos(radians((self.south + self.north) / 2)), 0.05)
