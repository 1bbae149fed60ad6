"""The covariance attack, and the trimming that meets it."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import mannwhitneyu

from release_audit.aggregates import Defence, membership_inference
from release_audit.aggregates.membership import leverage as method
from release_audit.aggregates.membership.counted import Counted
from release_audit.aggregates.membership.exposure import Limits, Series, auc_of, counted_in, leverage_at
from release_audit.aggregates.membership.leverage import leverage
from release_audit.aggregates.presence import Presence
from release_audit.aggregates.trimming import trim
from release_audit.city import city
from release_audit.settings import Release
from release_audit.traces.generalise import assign_places, generalise
from tests.scenes import visits

LIMITS = Limits(0.6, 0.7)


def counted(rows, noise=0):
    rows = np.array(rows)
    return Counted.of(*np.nonzero(rows), rows.shape[1], noise)


def depot(staff=30):
    return [[1] * 7] * staff + [[0, 1, 0, 1, 0, 0, 0]]


@cache
def weeks(count=5):
    rows = city(4_000, days=7 * count, records=12 * count).rename({"uid": "person"})
    return [
        Presence(generalise(*assign_places(week, 6, None), Release(time_precision="day")))
        for _, week in rows.sort("datetime").group_by(pl.col("datetime").dt.week(), maintain_order=True)
    ]


def test_a_visitor_among_daily_staff_is_the_difference_of_two_counts():
    assert leverage(counted(depot())).estimate == pytest.approx([1 / 30] * 30 + [1])
    assert auc_of(leverage_at(0.6)) == pytest.approx(0.6)


@given(
    st.integers(1, 7).flatmap(lambda cells: st.lists(st.lists(st.booleans(), min_size=cells, max_size=cells))),
    st.sampled_from([0, 1]),
)
def test_leverage_is_the_diagonal_of_the_projection(rows, noise):
    x = np.array([*rows, [True] * len(rows[0] if rows else [1])], float)
    expected = np.diag(x @ np.linalg.pinv(x.T @ x + noise * np.eye(x.shape[1]), 1e-10) @ x.T)
    assert leverage(counted(x, noise)).estimate == pytest.approx(expected, abs=1e-7)


def test_the_weights_reach_that_auc_when_the_game_is_played():
    x, rng = counted_in(weeks()[0], Defence(20)).matrix.toarray().astype(float), np.random.default_rng(0)
    found = leverage(counted(x)).estimate
    for target in (found.argmax(), found.argsort()[-200]):
        others = np.delete(x, target, axis=0)
        weights = np.linalg.lstsq(others.T @ others, x[target])[0]
        absent = rng.poisson(1, (1_500, len(others))) @ (others @ weights)
        played = mannwhitneyu(absent + x[target] @ weights, absent).statistic / len(absent) ** 2
        assert played == pytest.approx(auc_of(found[target]), abs=0.01)


def test_probes_bound_the_exact_leverage_and_find_one_person_in_a_large_table(monkeypatch):
    town = counted_in(weeks()[0], Defence(20)).matrix
    table = Counted(sparse.block_diag([town, counted(depot(3_000)).matrix], "csr"), np.zeros(town.shape[1] + 7))
    exact = leverage(table).estimate
    monkeypatch.setattr(method, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(method, "MOST_EXACT", 0)
    probed = leverage(table, lambda found: found[:-1].max() < 1.5 * exact[:-1].max())
    assert not probed.exact
    assert (probed.low <= exact + 1e-6).all() and np.mean(probed.high < exact - 1e-6) < 0.01
    assert (probed.estimate.sum(), probed.high[-1]) == pytest.approx((exact.sum(), 1), rel=0.1)
    assert not LIMITS.accept(leverage(table, LIMITS.accept).high)
    quick = leverage(table, lambda found: found.max() < exact[:-1].max() / 4)
    assert quick.high.min() == 1 and quick.low.any() and (quick.low <= exact + 1e-6).all()


def test_a_count_that_one_more_person_would_show_counts_as_seen():
    rows = pl.concat([visits((30, "AAAAAAA")), visits((1, "BABA")).with_columns(uid=pl.lit("visitor"))])
    for defence in (Defence(20), Defence(31), Defence(20, sticky_noise=True)):
        assert membership_inference(rows, defence).attacks[0].highest_auc > 0.75


def test_releases_that_pass_alone_fail_together():
    *earlier, last = (counted_in(week, Defence(80)) for week in weeks()[:4])
    assert all(LIMITS.accept(leverage(table).high) for table in (*earlier, last))
    assert not LIMITS.accept(Series(earlier, 4_000, None).exposure(last).leverage.high)


def test_a_trimmed_series_goes_on_passing_and_keeps_as_much_each_time():
    earlier, shares = [], []
    for week in weeks():
        series = Series(earlier[-3:], 4_000, LIMITS)
        kept = trim(week, np.ones(len(week.cell), bool), Defence(150), series, in_series=True)
        earlier.append(counted_in(week, Defence(150), kept))
        exposure = series.exposure(earlier[-1])
        assert LIMITS.accept(exposure.leverage.high) and not exposure.beyond_repair
        shares.append(earlier[-1].matrix.nnz / len(kept))
    assert min(shares) > 0.5 and np.ptp(shares) < 0.1


def test_trimming_hides_a_count_that_would_expose_an_earlier_visitor():
    staff = visits((30, "A"), (40, "B")).select("datetime", "lat", "lng", person=pl.int_range(70, dtype=pl.UInt32))
    now = Presence(generalise(*assign_places(staff, 7, None), Release()))
    series = Series([counted([[1]] * 30 + [[0]] * 40 + [[1]])], 70, LIMITS)
    assert series.exposure(counted_in(now, Defence(20))).worst_auc == 1
    assert trim(now, np.ones(70, bool), Defence(20), series, in_series=False).tolist() == [False] * 30 + [True] * 40


def test_after_releases_that_broke_the_limits_only_a_table_that_adds_little_passes():
    series = Series([counted(depot(60))], 61, LIMITS)
    assert series.exposure(counted([[1]] * 61)).beyond_repair
    assert LIMITS.accept(series.exposure(counted([[1]] * 61)).leverage.high)
    assert not LIMITS.accept(series.exposure(counted([[1]] * 20)).leverage.high)
    assert not LIMITS.accept(series.exposure(counted([[0]] + [[1]] * 60)).leverage.high)


def test_an_earlier_table_under_other_ids_counts_in_full():
    strangers = counted([[0]] * 25 + [[1]] * 25)
    assert Series([strangers] * 2, 25, LIMITS).exposure(counted([[1]] * 25)).leverage.high.max() == pytest.approx(
        3 / 25
    )


@pytest.mark.parametrize("twins", [False, True])
def test_the_least_eigenvalue_bounds_every_leverage_unless_one_person_is_a_difference(monkeypatch, twins):
    rng = np.random.default_rng(0)
    person, cell = np.repeat(np.arange(8_000), 3), rng.integers(200, size=24_000)
    if twins:  # One more cell has the people of the first, and one other.
        again = np.append(person[cell == 0], 8_000)
        person, cell = np.append(person, again), np.append(cell, np.full(len(again), 200))
    table = Counted.of(person, cell, 200 + twins)
    exact = leverage(table).estimate
    monkeypatch.setattr(method, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(method, "MOST_EXACT", 0)
    found = leverage(table, LIMITS.accept, hurried=True)
    assert (found.probed, LIMITS.accept(found.high)) == (twins, not twins)
    assert twins or ((exact <= found.high) & (found.high < 1.7 * exact)).all()
