from datetime import timedelta
from itertools import combinations, product
from math import prod

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from release_audit.cloaking import dense_areas, intersection_attack, query_errors
from release_audit.cloaking.grid import Boxes, Grid
from release_audit.places import EDGES, centres
from tests.scenes import MONDAY

GRID = Grid()
ROW = int(GRID.bands.first_row[-30])
AROUND = int(GRID.bands.columns[GRID.band_of(ROW)])
BOXES = st.tuples(st.integers(0, 5), st.integers(-3, 3), st.integers(1, 4), st.integers(1, 4))


def reports(rows):
    """From (uid, row, column, height, width). Column 0 is at the date line."""
    uid, row, column, height, width = np.array(rows).T
    return GRID.edges(Boxes(ROW + row, column % AROUND, height, width)).with_columns(uid=uid, datetime=MONDAY)


def cells(row, column, height, width):
    return set(product(range(row, row + height), range(column, column + width)))


@pytest.mark.parametrize(("count", "left"), [(1, 16), (2, 7.56), (5, 2.37), (10, 1.24), (20, 1.01)])
def test_random_rectangles_give_the_cell_away_as_the_closed_form_says(count, left):
    uid, rng = np.repeat(np.arange(100_000), count), np.random.default_rng(0)
    found = intersection_attack(
        reports(np.column_stack([uid, *rng.integers(4, size=(2, len(uid))), 0 * uid + 4, 0 * uid + 4]))
    )
    assert (found["cells_left"] == 1).mean() == pytest.approx((1 - 2 * 0.75**count + 0.5**count) ** 2, abs=0.01)
    assert found["cells_left"].mean() == pytest.approx(left, abs=0.03)
    assert found["broken"].equals(found["cells_left"] < 16)


@given(st.lists(BOXES, min_size=1, max_size=6))
def test_against_every_set_of_rectangles(boxes):
    shared = (
        set.intersection(*(cells(*box) for box in some))
        for n in range(len(boxes))
        for some in combinations(boxes, n + 1)
    )
    found = intersection_attack(reports([(0, *box) for box in boxes]))
    assert found["cells_left"].to_list() == [min(filter(None, map(len, shared)))]


def test_a_fixed_partition_never_yields_even_when_rounded():
    tiles = reports([(0, row, column, 4, 4) for row, column in product(range(0, 20, 4), range(-12, 12, 4))] * 2)
    for table in (tiles, tiles.with_columns(pl.col(EDGES).round(6))):
        assert not intersection_attack(table)["broken"].any()
    assert intersection_attack(tiles)["cells_left"].item() == 16


def test_rectangles_of_another_system_and_exact_positions():
    table = pl.DataFrame(
        {
            "uid": [1, 1, 2, 3],
            "south": [0.0, 0.005, 0, 0],
            "west": 0.0,
            "north": [0.01, 0.015, 0.01, 0],
            "east": [0.01, 0.01, 0.01, 0],
        }
    )
    found = intersection_attack(table)
    assert found["cells_left"].to_list() == pytest.approx(
        [1_106 * 1_113 / 200**2 / 2, 1_106 * 1_113 / 200**2, 1], abs=0.1
    )
    assert found["broken"].to_list() == [True, False, True]


def test_a_mask_a_prior_and_private_places():
    table, singles = (
        reports([(0, 0, -2, 4, 4)]),
        reports([(0, row, column, 1, 1) for row, column in cells(0, -2, 4, 5)]).sort("west", "south"),
    )
    assert (
        intersection_attack(
            table, prior=reports([(0, 0, -1, 1, 1), (0, 1, 1, 1, 1), (0, 9, 0, 1, 1)]).select(centres())
        )["probability"].item()
        == 0.5
    )
    prior = singles.select(*centres(), weight=pl.when(pl.int_range(20) == 0).then(5).otherwise(1))
    assert intersection_attack(table, prior=prior)["probability"].item() == 5 / 20
    both = reports([(0, 0, 0, 4, 4), (0, 9, 9, 1, 1)])
    assert [
        intersection_attack(both, private_places=both[[i]].select("uid", *centres()))["broken"].item() for i in (0, 1)
    ] == [False, True]


def test_the_query_worked():
    cloaked = reports([(uid, 0, 0, 2, 2) for uid in (0, 1, 2, 2)])
    truth = dense_areas(reports([(0, 0, 0, 1, 1), (1, 0, 0, 1, 1), (2, 1, 1, 1, 1), (2, 1, 1, 1, 1)]), min_count=2)
    assert dense_areas(cloaked, min_count=2).select("count", "probability").rows() == [(3, 0.3125)] * 4
    assert query_errors(dense_areas(cloaked, min_count=2, min_prob=0.3), truth) == (3, 0)
    assert query_errors(dense_areas(cloaked, min_count=2, min_prob=0.4), truth) == (0, 1)
    assert query_errors(truth, truth.clear()) == (None, None)


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 4), BOXES, st.integers(0, 15)), min_size=1), st.integers(1, 3))
def test_the_query_against_its_definition_and_its_invariants(rows, min_count):
    cloaked = reports([(uid, *box) for uid, box, _ in rows])
    chances = {}
    for cell in set().union(*(cells(*box) for _, box, _ in rows)):
        misses = (
            prod(1 - 1 / (box[2] * box[3]) for uid, box, _ in rows if uid == who and cell in cells(*box))
            for who in range(5)
        )
        chances[reports([(0, *cell, 1, 1)]).row(0)[:4]] = [1 - miss for miss in misses if miss < 1]
    found = {row[:4]: row[4:] for row in dense_areas(cloaked, min_count=min_count).rows()}
    assert found == {
        cell: pytest.approx((len(q), np.mean(q), sum(q))) for cell, q in chances.items() if len(q) >= min_count
    }
    expected = dense_areas(cloaked, min_count=min_count, min_prob=None).select(EDGES).rows()
    assert set(expected) == {cell for cell, q in chances.items() if sum(q) >= min_count - 1e-9}

    visited = [(uid, sorted(cells(*box))[pick % (box[2] * box[3])]) for uid, box, pick in rows]
    exact = reports([(uid, *cell, 1, 1) for uid, cell in visited])
    truth = dense_areas(exact, min_count=min_count, min_prob=1)
    assert len(truth) == sum(
        len({uid for uid, at in visited if at == cell}) >= min_count for cell in {at for _, at in visited}
    )
    if len(truth):
        assert query_errors(dense_areas(exact, min_count=min_count), truth) == (0, 0)
        errors = np.array(
            [query_errors(dense_areas(cloaked, min_count=min_count, min_prob=p / 4), truth) for p in range(5)]
        )
        assert errors[0, 1] == 0
        assert (np.diff(errors[:, 0]) <= 0).all() and (np.diff(errors[:, 1]) >= 0).all()


def test_the_window_and_rectangles_across_bands():
    table = reports([(uid, 0, 0, 1, 1) for uid in range(3)]).with_columns(
        datetime=MONDAY + pl.duration(hours=pl.col("uid"))
    )
    assert dense_areas(table, min_count=1, start=MONDAY + timedelta(hours=1))["count"].item() == 2
    assert (
        dense_areas(table.with_columns(pl.col("datetime").cast(str)), min_count=1, end="2026-03-02 09:00")[
            "count"
        ].item()
        == 1
    )
    assert dense_areas(table, min_count=1, end=MONDAY).is_empty()
    equator = pl.DataFrame({"uid": 1, "south": -0.001, "west": 0.0001, "north": 0.001, "east": 0.0002})
    assert dense_areas(equator, min_count=1)["probability"].to_list() == [0.5, 0.5]
