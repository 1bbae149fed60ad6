"""The shortcut through squares gives H3's own answers."""

import h3
import numpy as np
import polars as pl
import polars_h3
import pytest

from release_audit.places import index_cells, indexing

PENTAGON = h3.cell_to_latlng(h3.get_pentagons(0)[0])


@pytest.mark.parametrize("centre", [(48.85, 2.35), (-78.0, 100.0), (0.0, 179.97), PENTAGON], ids=str)
@pytest.mark.parametrize(("h3_resolution", "spread"), [(2, 0.5), (5, 0.2), (7, 0.01), (8, 0.005), (12, 0.0001)])
def test_squares_change_no_cell(centre, h3_resolution, spread):
    lat, lng = np.random.default_rng(0).normal(centre, spread, (60_000, 2)).T
    positions = pl.DataFrame({"lat": lat, "lng": (lng + 180) % 360 - 180})
    assert centre[1] > 179 or indexing._grid(positions, h3_resolution) is not None
    codes, cells = index_cells(positions, h3_resolution)
    direct = positions.select(polars_h3.latlng_to_cell("lat", "lng", h3_resolution, return_dtype=pl.Int64)).to_series()
    assert cells.equals(direct.unique().sort()) and cells.gather(codes).equals(direct)
