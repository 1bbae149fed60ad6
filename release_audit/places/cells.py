"""H3 cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import h3
import numpy as np
import polars as pl
import polars_h3
from h3.api import basic_int

from release_audit.core.wording import cell_width
from release_audit.engine.compiled import Floats, Keys
from release_audit.places.geography import EARTH_RADIUS_M, Geography, positions_near
from release_audit.places.indexing import index_cells

_SCATTERED = 11


@dataclass(frozen=True)
class Cells(Geography):
    resolution: int

    def locate(self, visits: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
        place, cells = index_cells(visits, self.resolution)
        return pl.Series("place", place), describe_cells(cells)

    def near(self, places: pl.DataFrame, pin: Sequence[float], radius_m: float) -> Keys:
        # No corner of a cell is twice the average edge from its centre.
        maybe = positions_near(places, pin, radius_m + 2 * h3.average_hexagon_edge_length(self.resolution, "m"))
        surely = positions_near(places, pin, radius_m)
        rim, own = np.setdiff1d(maybe, surely), h3.latlng_to_cell(*pin, self.resolution)
        touched = [cell == own or _to_outline_m(cell, pin) <= radius_m for cell in places["place"].gather(rim)]
        return np.concatenate([surely, rim[np.array(touched, np.bool_)]])

    def scatter(self, places: pl.Series, spot: Floats) -> pl.DataFrame:
        """The cells may be of any resolution."""
        cell, own = as_indexes(places), resolution_of(as_indexes(places))
        for level in range(1, _SCATTERED + 1):
            digit, rest = np.divmod(7 * spot, 1)
            deeper, shift = own < level, 3 * (15 - level)
            cell = np.where(deeper, cell & ~(7 << shift) | digit.astype(np.int64) << shift, cell)
            spot = np.where(deeper, rest, spot)
        cell = cell & ~(15 << 52) | np.maximum(own, _SCATTERED) << 52
        found = describe_cells(pl.Series(cell), named=False)
        if found["lat"].has_nulls():  # A pentagon lacks one child, whose share goes to the middle.
            found = found.with_columns(
                found[name].fill_null(each)
                for name, each in zip(found.columns, describe_cells(pl.Series(as_indexes(places)), False), strict=True)
            )
        return found

    def has(self, places: pl.Series) -> pl.Series:
        return places.is_not_null()

    def describe(self, places: pl.Series) -> tuple[pl.DataFrame, list[Any]]:
        cells = as_indexes(places)
        table = describe_cells(pl.Series(cells)).with_columns(h3_resolution=resolution_of(cells))
        return table, list(map(_outline, places))

    @property
    def name(self) -> str:
        return f"{cell_width(self.resolution)} cells"

    @property
    def columns(self) -> dict[str, str]:
        cell = f"An H3 cell at resolution {self.resolution}, about {cell_width(self.resolution)} across."
        return super().columns | {"place": cell}


def describe_cells(cells: pl.Series, named: bool = True) -> pl.DataFrame:
    """Each cell's index as text, and its centre."""
    columns = {"place": polars_h3.int_to_str("cell")} if named else {}
    columns |= {"lat": polars_h3.cell_to_lat("cell"), "lng": polars_h3.cell_to_lng("cell")}
    return cells.cast(pl.UInt64).to_frame("cell").select(**columns)


def as_indexes(places: pl.Series) -> Keys:
    return places.cast(pl.String).str.to_integer(base=16).to_numpy()


def resolution_of(cells: Keys) -> Keys:
    return cells >> 52 & 15


def parents_of(cells: Keys, h3_resolution: int) -> Keys:
    """Cells of that resolution or finer. An index has its resolution, and then three bits for each level."""
    return cells & ~(15 << 52) | h3_resolution << 52 | (1 << 3 * (15 - h3_resolution)) - 1


def children_of(cells: Keys, h3_resolution: int) -> Keys:
    return np.array([child for cell in cells.tolist() for child in basic_int.cell_to_children(cell, h3_resolution)])


def coarsest_resolution(width_m: float) -> int:
    """That of the largest cells which are no wider than something, or than 400 m."""
    return next((level for level in range(9) if 2 * h3.average_hexagon_edge_length(level, "m") <= width_m), 9)


def _outline(cell: str) -> dict[str, Any]:
    corners = [(round(lng, 6), round(lat, 6)) for lat, lng in h3.cell_to_boundary(cell)]
    # A cell across the date line runs on past 180 degrees, rather than round the globe.
    ring = [(lng + 360 * (lng < max(corners)[0] - 180), lat) for lng, lat in corners]
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}


def _to_outline_m(cell: str, pin: Sequence[float]) -> float:
    """A cell's edges are great arcs, which are straight when projected from the Earth's centre to a plane."""
    corners, centre = _unit_vectors(np.array(h3.cell_to_boundary(cell))), _unit_vectors(np.array([pin]))[0]
    first = corners / (corners @ centre)[:, None] - centre
    edge = np.roll(first, 1, axis=0) - first
    along = (-(first * edge).sum(axis=1) / (edge * edge).sum(axis=1)).clip(0, 1)
    return EARTH_RADIUS_M * float(np.arctan(np.linalg.norm(first + along[:, None] * edge, axis=1).min()))


def _unit_vectors(positions: Floats) -> Floats:
    lat, lng = np.radians(positions).T
    return np.column_stack([np.cos(lat) * np.cos(lng), np.cos(lat) * np.sin(lng), np.sin(lat)])
