"""H3 cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import h3
import numpy as np
import polars as pl
import polars_h3

from release_audit.core.wording import cell_width
from release_audit.engine.arrays import gather, number, rank
from release_audit.engine.compiled import Floats, Ids, Keys
from release_audit.places.geography import EARTH_RADIUS_M, Geography, positions_near

_SAMPLE = 2_048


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

    @property
    def name(self) -> str:
        return f"{cell_width(self.resolution)} cells"

    @property
    def columns(self) -> dict[str, str]:
        cell = f"An H3 cell at resolution {self.resolution}, about {cell_width(self.resolution)} across."
        return super().columns | {"place": cell}


def index_cells(positions: pl.DataFrame, h3_resolution: int) -> tuple[Ids, pl.Series]:
    """Number the H3 cells of valid positions in ascending order. Returns each row's code and each code's cell.

    Cells always come from positions: a finer cell's parent is another cell for about 6% of points.
    """
    cell = polars_h3.latlng_to_cell("lat", "lng", h3_resolution, return_dtype=pl.Int64)
    repeated = _repeated_positions(positions)
    if repeated is not None:
        positions = positions.select("lat", "lng")[repeated[1]]
    codes, cells, _ = rank(positions.lazy().select(cell).collect().to_series().to_numpy())
    return codes if repeated is None else gather(codes, repeated[0]), pl.Series("place", cells)


def _repeated_positions(positions: pl.DataFrame) -> tuple[Ids, Ids] | None:
    """Where positions repeat, as venues and towers do: each row's position, and a row for each position."""
    sample = positions["lat"].gather_every(len(positions) // _SAMPLE + 1)
    if sample.n_unique() > 0.95 * len(sample):
        return None
    lat, lng = (positions[name].to_numpy().view(np.int64) for name in ("lat", "lng"))
    codes, _, rows = number(lat * 1_000_003 + lng)
    # Equal keys and equal latitudes imply equal longitudes.
    return (codes, rows) if np.array_equal(lat.take(rows).take(codes), lat) else None


def describe_cells(cells: pl.Series) -> pl.DataFrame:
    """Each cell's index as text, and its centre."""
    return (
        cells.cast(pl.UInt64)
        .to_frame("cell")
        .select(
            place=polars_h3.int_to_str("cell"), lat=polars_h3.cell_to_lat("cell"), lng=polars_h3.cell_to_lng("cell")
        )
    )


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
