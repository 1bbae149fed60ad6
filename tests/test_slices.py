"""Long arrays are worked on in slices, with the same results."""

import numpy as np
import polars as pl
import pytest

from release_audit.engine.arrays import pair, where
from release_audit.engine.codes import number, rank
from release_audit.engine.numbering import number_column
from release_audit.engine.threads import SLICE, sort
from release_audit.ingest.shapes import without_repeats
from release_audit.ingest.steps import Travel
from release_audit.settings import Input

ROWS = 2 * SLICE + 1_001


def drawn(most, seed=0):
    return np.random.default_rng(seed).integers(most, size=ROWS)


@pytest.mark.parametrize("most", [3, 200, 10**9])
def test_codes_do_not_depend_on_slices(most):
    major, minor = drawn(most), drawn(7, seed=1)
    major[-1] = most  # seen in the last slice alone
    distinct, rows, codes = np.unique(pair(major, minor), return_index=True, return_inverse=True)
    assert all(map(np.array_equal, rank(major, minor), (codes, distinct, rows)))
    found = number(major, minor)
    assert np.array_equal(found.rows, np.sort(rows))
    assert np.array_equal(found.distinct[found.codes], pair(major, minor))


def test_text_is_numbered_in_its_own_order():
    text = pl.Series(drawn(1_000)).cast(pl.String)
    assert np.array_equal(number_column(text)[0], text.rank("dense") - 1)


def test_sorting_and_finding():
    values = drawn(10**6)
    assert np.array_equal(where(values % 3 == 0), np.flatnonzero(values % 3 == 0))
    expected = np.sort(values)
    sort(values)
    assert np.array_equal(values, expected)


def test_repeats_are_found_across_slices():
    rows = pl.DataFrame({"person": drawn(10**5), "place": drawn(100, seed=1)})
    assert without_repeats(rows).equals(rows.unique(keep="first", maintain_order=True))


def travel(**more):
    visits = pl.DataFrame({"person": drawn(50_000), "datetime": drawn(10**12, 1), "location": drawn(50, 2) == 0})
    types = {"person": pl.UInt32, "datetime": pl.Datetime("us", "UTC"), "location": pl.UInt32}
    return Travel(visits.cast(types), None, Input(), **more)


@pytest.mark.parametrize("most", [1_000, 100_000])
def test_some_trips_are_trips_and_as_many_as_there_can_be(most):
    some, every = travel().some_trips(most), travel().trips
    assert len(some.join(every, some.columns).unique()) == len(some) == min(most, len(every))


def test_visits_are_set_aside_only_if_they_can_be_read_again():
    stored = pl.DataFrame({"person": [1]})
    kept, freed = travel(), travel(reload=lambda: stored)
    kept.set_aside()
    freed.set_aside()
    assert len(kept.visits) == ROWS
    assert freed.visits is stored
