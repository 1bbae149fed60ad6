"""Finds the H3 cells of many positions, with as few calls of H3 as gives the very same answers."""

from math import cos, radians

import h3
import numpy as np
import polars as pl
import polars_h3

from release_audit.core.sampling import evenly
from release_audit.engine.arrays import gather, read_only
from release_audit.engine.codes import number, rank
from release_audit.engine.compiled import Floats, Ids, Keys, Mask, kernel
from release_audit.engine.threads import in_slices
from release_audit.places.geography import DEGREE_M

_SAMPLE = 2_048
_FEWEST_FOR_SQUARES, _MOST_CALLS = 20_000, 0.6  # positions; and calls for each
_CROSSED = 1.5  # the share of squares that an edge crosses, over their side's share of a cell's edge
# A parallel bends away from the great circle by far less than this share of a side, on squares and at latitudes so low.
_MARGIN, _WIDEST_M, _HIGHEST = 0.002, 2_000, 80
_UNKNOWN = np.uint32(2**32 - 1)


def index_cells(positions: pl.DataFrame, h3_resolution: int) -> tuple[Ids, pl.Series]:
    """Number the H3 cells of valid positions in ascending order. Returns each row's code and each code's cell.

    Cells always come from positions: a finer cell's parent is another cell for about 6% of points.
    """
    positions = positions.select("lat", "lng")
    if (grid := _grid(positions, h3_resolution)) is not None:
        return _by_squares(positions, h3_resolution, *grid)
    return _by_positions(positions, h3_resolution)


def _by_positions(positions: pl.DataFrame, h3_resolution: int) -> tuple[Ids, pl.Series]:
    repeated = _repeated_positions(positions)
    if repeated is not None:
        positions = positions[repeated[1]]
    codes, cells, _ = rank(_cells(positions, h3_resolution))
    return codes if repeated is None else gather(codes, repeated[0]), pl.Series("place", cells)


def _cells(positions: pl.DataFrame, h3_resolution: int) -> Keys:
    cell = polars_h3.latlng_to_cell("lat", "lng", h3_resolution, return_dtype=pl.Int64)
    return positions.lazy().select(cell).collect().to_series().to_numpy()


def _repeated_positions(positions: pl.DataFrame) -> tuple[Ids, Ids] | None:
    """Where positions repeat, as venues and towers do: each row's position, and a row for each position."""
    sample = evenly(positions["lat"], _SAMPLE)
    if sample.n_unique() > 0.95 * len(sample):
        return None
    lat, lng = (positions[name].to_numpy().view(np.int64) for name in ("lat", "lng"))
    codes, _, rows = number(lat * 1_000_003 + lng)
    # Equal keys and equal latitudes imply equal longitudes.
    return (codes, rows) if np.array_equal(lat.take(rows).take(codes), lat) else None


def _grid(positions: pl.DataFrame, h3_resolution: int) -> tuple[Floats, Floats] | None:
    """The parallels and meridians of squares over most of the positions, if they would spare many calls."""
    if len(positions) < _FEWEST_FOR_SQUARES:
        return None
    some = evenly(positions, _SAMPLE).to_numpy()
    (south, west), (north, east) = np.sort(some, axis=0)[[len(some) // 100, -1 - len(some) // 100]]
    height, width = (north - south) * DEGREE_M, (east - west) * DEGREE_M * cos(radians(south + north) / 2)
    crossed = _CROSSED * len(positions) / h3.average_hexagon_edge_length(h3_resolution, "m")
    side = min((2 * height * width / crossed) ** (1 / 3), _WIDEST_M)
    if not 0.1 < side <= min(height, width) or max(north, -south) > _HIGHEST:
        return None
    if height * width / side**2 + crossed * side > _MOST_CALLS * len(positions):
        return None
    return np.linspace(south, north, int(height / side) + 2), np.linspace(west, east, int(width / side) + 2)


def _by_squares(positions: pl.DataFrame, h3_resolution: int, lats: Floats, lngs: Floats) -> tuple[Ids, pl.Series]:
    """A cell on one face of H3's icosahedron is convex. So a square whose corners are in it lies in it."""
    corners = pl.DataFrame({"lat": np.repeat(lats, len(lngs)), "lng": np.tile(lngs, len(lats))})
    corner, around, _ = number(_cells(corners, h3_resolution))
    faces = pl.DataFrame({"cell": around}).select(polars_h3.get_icosahedron_faces("cell").list.len()).to_series()
    corner = corner.reshape(len(lats), len(lngs))
    first = corner[:-1, :-1]
    whole = (first == corner[1:, :-1]) & (first == corner[:-1, 1:]) & (first == corner[1:, 1:])
    squares = np.where(whole & (faces == 1).to_numpy()[first], first, _UNKNOWN)
    used = np.zeros(len(around), np.bool_)
    codes = np.empty(len(positions), np.uint32)

    def look_up(rows: slice) -> tuple[Ids, pl.DataFrame]:
        lat, lng = (read_only(column.to_numpy(), np.float64) for column in positions[rows])
        rest = _look_up(lat, lng, lats, lngs, squares, used, codes[rows])
        return rest + np.uint32(rows.start), pl.DataFrame({"lat": lat[rest], "lng": lng[rest]})

    rests, unknown = zip(*in_slices(len(positions), look_up), strict=True)
    rest = np.concatenate(rests)
    cells = around
    if len(rest):
        own, others = _by_positions(pl.concat(unknown), h3_resolution)
        codes[rest], cells = own + np.uint32(len(around)), np.append(around, others.to_numpy())
        used = np.append(used, np.ones(len(others), np.bool_))
    distinct = np.unique(cells[used])
    return gather(np.searchsorted(distinct, cells).astype(np.uint32), codes, codes), pl.Series("place", distinct)


@kernel
def _look_up(lat: Floats, lng: Floats, lats: Floats, lngs: Floats, squares: Ids, used: Mask, codes: Ids) -> Ids:
    """Give each position its entry in `squares`, which is marked as `used`. Returns the rows that have none."""
    rest, count = np.empty(len(lat) + 1, np.uint32), 0
    rows, columns = squares.shape
    up, across = rows / (lats[-1] - lats[0]), columns / (lngs[-1] - lngs[0])
    for i in range(len(lat)):
        y, x = (lat[i] - lats[0]) * up, (lng[i] - lngs[0]) * across
        inside = 0 <= y < rows and 0 <= x < columns
        row, column = (np.uint32(y), np.uint32(x)) if inside else (np.uint32(0), np.uint32(0))
        clear = max(abs(y - row - 0.5), abs(x - column - 0.5)) < 0.5 - _MARGIN
        codes[i] = squares[row, column] if inside and clear else _UNKNOWN
    for i in range(len(lat)):
        rest[count] = i
        count += codes[i] == _UNKNOWN
        if codes[i] != _UNKNOWN and not used[codes[i]]:
            used[codes[i]] = True
    return rest[:count]
