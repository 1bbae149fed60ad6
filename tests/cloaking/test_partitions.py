import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod

from release_audit import AuditError
from release_audit.cloaking import Partition, adaptive_cloak, cloak, intersection_attack
from release_audit.cloaking.grid import Boxes, Grid
from release_audit.cloaking.partitions import freeze_partitions, rectangles
from release_audit.places import EDGES, centres, contains
from tests.scenes import MONDAY, PLACES, visits

EARTH = Geod(ellps="WGS84")


def one_person(lat, lng):
    return pl.DataFrame({"uid": 1, "datetime": MONDAY, "lat": np.ravel(lat), "lng": np.ravel(lng)})


@pytest.mark.parametrize("cell_m", [1, 200, 1_000])
@pytest.mark.parametrize(
    "position", [(0.0, 0.0), (48.85, 2.35), (-33.9, -70.7), (78.2, 15.6), (-16.8, 179.9999), (65.0, -180.0)]
)
def test_cells_are_squares_of_the_stated_size_everywhere(position, cell_m):
    south, west, north, east = Partition(cell_m=cell_m, height=1, width=1).cloak(*position)
    assert south <= position[0] < north and west <= position[1] < east
    assert EARTH.inv(west, south, west, north)[2] == pytest.approx(cell_m, rel=1e-3)
    assert 0.9999 * cell_m <= EARTH.inv(west, south, east, south)[2] <= cell_m * (1.12 if cell_m == 1_000 else 1.03)


@settings(max_examples=60)
@given(
    st.sampled_from(["crp", "irp", "iip"]),
    st.integers(1, 60),
    st.sampled_from([50, 200, 10_000]),
    st.integers(1, 9),
    st.booleans(),
)
def test_rectangles_partition_the_grid_even_at_band_edges_and_the_date_line(partitioning, cells, cell_m, band, seam):
    grid, rng = Grid(cell_m), np.random.default_rng(cells)
    row = np.repeat(grid.bands.first_row[band] + np.arange(-40, 40), 80)
    column = np.tile(np.arange(-40, 40) + 200 * (not seam), 80) % grid.bands.columns[grid.band_of(row)]
    cell_centres = grid.edges(Boxes(row, column, 0 * row + 1, 0 * row + 1)).select(centres())
    middle = np.flatnonzero((abs(np.arange(6_400) // 80 - 40) < 7) & (abs(np.arange(6_400) % 80 - 40) < 7))
    private = cell_centres[rng.choice(middle, 3)].with_columns(uid=1, max_location_probability=1)
    level = np.ceil(1e6 / cells) / 1e6
    table, _ = cloak(
        one_person(*cell_centres),
        partitioning=partitioning,
        max_location_probability=level,
        cell_m=cell_m,
        privacy_levels=private,
    )
    table = table.hstack(cell_centres).with_columns(size=grid.size(table))
    assert table.select(contains(pl.col("lat"), pl.col("lng")).all()).item()
    # Each cell of a rectangle gives that same rectangle.
    table = table.with_columns(reporting=pl.len().over(EDGES))
    assert table[middle].select((pl.col("reporting") == pl.col("size")).all()).item()
    promised = table.join(private, ["lat", "lng"], "semi") if partitioning == "iip" else table
    assert promised["size"].min() >= cells


def test_a_position_on_an_edge_belongs_to_the_cell_that_starts_there():
    cell, rng = Partition(cell_m=200, height=1, width=1), np.random.default_rng(0)
    for lat, lng in rng.uniform([-84, -179], [84, 179], (200, 2)):
        south, west, north, east = edges = cell.cloak(lat, lng)
        assert cell.cloak(south, west) == cell.cloak(np.nextafter(north, -90), np.nextafter(east, -180)) == edges
    assert cell.cloak(10, 180) == cell.cloak(10, -180)


def test_a_private_place_is_anywhere_in_its_rectangle():
    rows = pl.DataFrame({"uid": range(4_000), "datetime": MONDAY, "lat": 48.5, "lng": 2.5})
    table, _ = cloak(rows, partitioning="iip", max_location_probability=0.25)
    assert table.group_by(EDGES).len()["len"].to_list() == pytest.approx([1_000] * 4, abs=170)


def test_by_default_the_two_most_visited_places_are_private():
    table, _ = cloak(visits((1, "ABBCCCD")), partitioning="iip")
    assert (Grid().size(table) >= 16).tolist() == [False, True, True, True, True, True, False]


def test_own_levels_count_where_they_are_stricter():
    own = pl.DataFrame({"uid": ["u0", "u1"], "max_location_probability": [0.01, 0.5]})
    sizes = {
        kind: Grid().size(cloak(visits((3, "A")), partitioning=kind, privacy_levels=own)[0]) for kind in ("crp", "irp")
    }
    assert sizes["crp"].tolist() == [100] * 3
    assert sizes["irp"][0] >= 100 and all(16 <= size <= 20 for size in sizes["irp"][1:])


@pytest.mark.parametrize("partitioning", ["irp", "iip"])
def test_partitions_are_kept_and_need_nobody_else(partitioning):
    first, partitions = cloak(visits((20, "AB")), partitioning=partitioning)
    later, more = cloak(visits((30, "ABCCCDDD")), partitioning=partitioning, partitions=partitions)
    assert first.join(later, first.columns, "anti").is_empty()
    assert len(later) == 30 * 8 - 20 * 6 * (partitioning == "iip")  # New private places are not covered.
    assert more.head(20).equals(partitions) and len(more) == 30
    on_device = Partition.model_validate_json(
        Partition(**partitions.filter(uid="u7").row(0, named=True)).model_dump_json()
    )
    assert [on_device.cloak(*PLACES[name]) for name in "AB"] == first.filter(uid="u7").select(EDGES).rows()
    assert intersection_attack(pl.concat([first, later]))["cells_left"].min() >= (16 if partitioning == "irp" else 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Partition.draw(max_location_probability=0), "max_location_probability"),
        (lambda: Partition.draw(max_location_probability=1e-6), "raise cell_m"),
        (lambda: Partition.draw(partitioning="iip"), "private places"),
        (lambda: Partition.draw().cloak(86, 0), "outside the grid"),
        (lambda: Partition.draw().cloak(np.nan, 0), "outside the grid"),
        (
            lambda: cloak(visits((1, "A")), privacy_levels=pl.DataFrame({"uid": "u0", "max_location_probability": 2})),
            "1 rows",
        ),
        (
            lambda: cloak(visits((1, "A")), privacy_levels=pl.DataFrame({"uid": "x", "max_location_probability": 1})),
            "None of the ids",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(AuditError, match=message):
        call()


def test_adaptive_cloaking_worked():
    """Three people share a small quadrant. The fourth needs the whole area, which nobody else reports."""
    rows = one_person([0.1, 0.11, 0.12, 0.9, 0.5], [0.1, 0.11, 0.12, 0.9, 0.5]).with_columns(
        uid=pl.int_range(5), datetime=MONDAY + pl.duration(minutes=pl.int_range(5) // 4)
    )
    table = adaptive_cloak(rows, k=3, bounds=(0, 0, 1, 1), min_m=20_000)
    assert table.drop("datetime").rows() == [(uid, 0, 0, 0.25, 0.25, 3) for uid in range(3)] + [(3, 0, 0, 1, 1, 1)]
    across = adaptive_cloak(
        rows.with_columns(lng=(pl.col("lng") + 359.5) % 360 - 180), k=3, bounds=(0, 179.5, 1, -179.5), min_m=20_000
    )
    assert across.select("west", "east").rows() == [(179.5, 179.75)] * 3 + [(179.5, -179.5)]


def test_tables_as_people_write_them():
    own = pl.DataFrame({"User ID": "u0", "Max Location Probability": "0,01"})
    table, _ = cloak(visits((1, "A")), privacy_levels=own)
    assert Grid().size(table).tolist() == [100]
    with pytest.raises(AuditError, match="decimals or thousands"):
        intersection_attack(table, prior=pl.DataFrame({"lat": 1, "lng": 1, "weight": ["1,200", "17"]}))


@pytest.mark.parametrize("partitioning", ["irp", "iip"])
def test_only_newcomers_get_a_partition(partitioning):
    made = pl.DataFrame({"level": [1 / 4, 1 / 100, 1 / 16], "lat": [10.0, 20, 30], "lng": 1.0}).with_row_index("person")
    keys, grid = pl.Series("person", [70, 50, 60], pl.UInt64), Grid()
    frozen, _ = freeze_partitions(None, keys.tail(1), grid, partitioning, made.head(1))
    everyone, theirs = freeze_partitions(frozen, keys.reverse(), grid, partitioning, made)
    assert everyone["person"].to_list() == [60, 50, 70] and theirs.head(1).equals(frozen)
    boxes = rectangles(grid, theirs, *(made[name].to_numpy() for name in ("person", "lat", "lng")))
    assert (boxes.height * boxes.width >= [4, 100, 16]).all()
    again, theirs = freeze_partitions(everyone, keys, grid, partitioning, made)
    assert again.equals(everyone) and theirs.equals(everyone.reverse())


def test_a_partition_follows_its_owner_to_another_spelling():
    first, partitions = cloak(visits((1, "AB")).with_columns(uid=pl.lit("1015")), partitioning="irp")
    later, more = cloak(visits((1, "AB")).with_columns(uid=pl.lit("1015.0")), partitioning="irp", partitions=partitions)
    assert more.equals(partitions) and later.drop("uid").equals(first.drop("uid"))
