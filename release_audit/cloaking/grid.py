"""One public grid for the whole world, whose cells are bounded by meridians and parallels.

A rectangle of such cells is exactly its south, west, north and east, which a rectangle in UTM is
not. The world is cut into bands of latitude. Each has as many columns as fit along its poleward
edge, so a cell is at least `cell_m` on a side at any latitude, and columns wrap at the date line.
"""

from dataclasses import dataclass
from functools import cache
from math import radians, tan
from typing import NamedTuple

import numpy as np
import polars as pl
from pyproj import Geod

from release_audit.core.errors import InputError
from release_audit.engine.compiled import Floats, Keys, kernel, step
from release_audit.places import EDGES

MOST_LATITUDE = 85
MOST_SIDE = 120  # cells. A band has a multiple of this many rows, so that common tilings fit it.

_EARTH = Geod(ellps="WGS84")
_STRETCH = 0.02  # how much wider a cell may be at one edge of a band than at the other, where rows allow
_ON_A_LINE = 1e-4  # of a cell: an edge this near a grid line lies on it


class Bands(NamedTuple):
    """From south to north. `south` and `first_row` also have the end of the last band."""

    south: Floats
    first_row: Keys
    columns: Keys


class Boxes(NamedTuple):
    """Rectangles of whole cells, each within one band. Columns count on past the date line."""

    row: Keys
    column: Keys
    height: Keys
    width: Keys


@dataclass(frozen=True)
class Grid:
    cell_m: float = 200

    def __post_init__(self) -> None:
        if not 1 <= self.cell_m <= 10_000:
            raise InputError("cell_m must be from 1 to 10,000.")

    @property
    def bands(self) -> Bands:
        return _bands(float(self.cell_m))

    def cells(self, lat: Floats, lng: Floats) -> tuple[Keys, Keys]:
        """The row and column of each position. Cells include their south and west edges."""
        if outside := int((~((abs(lat) < MOST_LATITUDE) & (abs(lng) <= 180))).sum()):
            raise InputError(f"{outside:,} positions are outside the grid, which ends at latitude {MOST_LATITUDE}.")
        return _cells(self.bands, np.array(lat, float), np.array(lng, float))

    def band_of(self, row: Keys) -> Keys:
        return np.searchsorted(self.bands.first_row, row, "right") - 1

    def edges(self, boxes: Boxes) -> pl.DataFrame:
        """In degrees. West exceeds east across the date line."""
        return pl.DataFrame(dict(zip(EDGES, _edges(self.bands, *(np.array(each) for each in boxes)), strict=True)))

    def cell_edges(self, keys: Keys) -> pl.DataFrame:
        """Of single cells, each given as `pair(row, column)`."""
        row, column = np.divmod(keys, 1 << 32)
        return self.edges(Boxes(row, column, 0 * row + 1, 0 * row + 1))

    def cover(self, edges: pl.DataFrame) -> tuple[Boxes, Keys]:
        """The cells that rectangles overlap: a box for each band of each, and the rectangle that each box is of."""
        boxes = _cover(self.bands, *(np.array(edges[name], float) for name in EDGES))
        return Boxes(*boxes[:4]), boxes[4]

    def size(self, edges: pl.DataFrame) -> Floats:
        """How many cells each rectangle has. One that is not made of whole cells is measured by its area."""
        bands, (south, west, north, east) = self.bands, (edges[name].to_numpy() for name in EDGES)
        band = (np.searchsorted(bands.south, (south + north) / 2) - 1).clip(0, len(bands.columns) - 1)
        across = np.where(west <= east, east - west, east - west + 360)
        rows = (north - south) * (np.diff(bands.first_row) / np.diff(bands.south))[band]
        columns = across * bands.columns[band] / 360
        size: Floats = np.rint(rows) * np.rint(columns)
        odd = np.maximum(abs(rows - np.rint(rows)), abs(columns - np.rint(columns))) > _ON_A_LINE
        area = height_m(south[odd], north[odd]) * across[odd] * degree_m((south + north)[odd] / 2)
        size[odd] = (area / self.cell_m**2).round(1)
        return np.asarray(size.clip(1))


def height_m(south: Floats, north: Floats) -> Floats:
    return np.asarray(_EARTH.inv(0 * south, south, 0 * south, north)[2])


def degree_m(lat: Floats) -> Floats:
    """The length of one degree of longitude."""
    return np.asarray(_EARTH.inv(0 * lat, lat, 0 * lat + 1e-3, lat)[2] * 1e3)


@cache
def _bands(cell_m: float) -> Bands:
    edges, rows = [0.0], []
    while edges[-1] < MOST_LATITUDE:
        tallest_m = _EARTH.a * _STRETCH / max(tan(radians(edges[-1])), 0.5)
        to_the_end = float(height_m(np.array([edges[-1]]), np.array([MOST_LATITUDE]))[0])
        count = MOST_SIDE * max(1, int(tallest_m / cell_m / MOST_SIDE))
        # The last band takes what is left, rather than reach for the pole.
        rows.append(count if to_the_end >= (count + MOST_SIDE) * cell_m else int(to_the_end / cell_m) + 1)
        # Rounded, so that the grid is the same to the last bit whatever the version of PROJ.
        edges.append(round(_EARTH.fwd(0, edges[-1], 0, rows[-1] * cell_m)[1], 7))
    columns = (360 * degree_m(np.array(edges[1:])).round(1) / cell_m).astype(np.int64)
    return Bands(
        np.concatenate([-np.array(edges[:0:-1]), edges]),
        np.cumsum([0, *rows[::-1], *rows]),
        np.concatenate([columns[::-1], columns]),
    )


@step
def _latitude(bands: Bands, band: int, row: int) -> float:
    share = (row - bands.first_row[band]) / (bands.first_row[band + 1] - bands.first_row[band])
    return _round_degrees(bands.south[band] + share * (bands.south[band + 1] - bands.south[band]))


@step
def _longitude(bands: Bands, band: int, column: int) -> float:
    return _round_degrees(360 * column / bands.columns[band] - 180)


@step
def _round_degrees(value: float) -> float:
    """Grid lines have ten decimals, so that they pass through text and spreadsheets unchanged."""
    return float(np.rint(value * 1e10) / 1e10)


@step
def _rows_below(bands: Bands, band: int, lat: float) -> float:
    share = (lat - bands.south[band]) / (bands.south[band + 1] - bands.south[band])
    return float(bands.first_row[band] + share * (bands.first_row[band + 1] - bands.first_row[band]))


@kernel
def _cells(bands: Bands, lat: Floats, lng: Floats) -> tuple[Keys, Keys]:
    rows, columns, band = np.empty(len(lat), np.int64), np.empty(len(lat), np.int64), 0
    for i in range(len(lat)):
        if not bands.south[band] <= lat[i] < bands.south[band + 1]:
            band = int(np.searchsorted(bands.south, lat[i], "right")) - 1
        # The nearest line, and then the side of it, so that a position always lies within its cell's edges.
        row, column = int(_rows_below(bands, band, lat[i]) + 0.5), int((lng[i] + 180) / 360 * bands.columns[band] + 0.5)
        column -= lng[i] < _longitude(bands, band, column)
        rows[i], columns[i] = row - (lat[i] < _latitude(bands, band, row)), column * (column < bands.columns[band])
    return rows, columns


@kernel
def _edges(bands: Bands, row: Keys, column: Keys, height: Keys, width: Keys) -> Floats:
    edges, band = np.empty((4, len(row))), 0
    for i in range(len(row)):
        if not bands.first_row[band] <= row[i] < bands.first_row[band + 1]:
            band = int(np.searchsorted(bands.first_row, row[i], "right")) - 1
        end = column[i] + width[i]
        edges[0, i], edges[2, i] = _latitude(bands, band, row[i]), _latitude(bands, band, row[i] + height[i])
        edges[1, i] = _longitude(bands, band, column[i])
        edges[3, i] = _longitude(bands, band, end - bands.columns[band] * (end > bands.columns[band]))
    return edges


@kernel
def _cover(bands: Bands, south: Floats, west: Floats, north: Floats, east: Floats) -> Keys:
    last_band = len(bands.columns) - 1
    lowest = np.minimum(np.maximum(np.searchsorted(bands.south, south, "right") - 1, 0), last_band)
    highest = np.minimum(np.maximum(np.searchsorted(bands.south, north) - 1, lowest), last_band)
    boxes, count = np.empty((5, (highest - lowest + 1).sum()), np.int64), 0
    for i in range(len(south)):
        for band in range(lowest[i], highest[i] + 1):
            end, around = bands.first_row[band + 1], bands.columns[band]
            row = min(max(int(_rows_below(bands, band, south[i]) + _ON_A_LINE), bands.first_row[band]), end - 1)
            top = min(int(np.ceil(_rows_below(bands, band, north[i]) - _ON_A_LINE)), end)
            column = int((west[i] + 180) / 360 * around + _ON_A_LINE)
            right = int(np.ceil((east[i] + 180 + 360 * (east[i] < west[i])) / 360 * around - _ON_A_LINE))
            boxes[0, count], boxes[1, count], boxes[4, count] = row, column % around, i
            boxes[2, count], boxes[3, count] = max(top - row, 1), min(max(right - column, 1), around)
            count += 1
    return boxes
