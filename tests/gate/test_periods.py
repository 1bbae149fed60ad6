"""Releases overlap where the same visits may lie behind both, and nowhere else."""

from datetime import datetime, timedelta
from itertools import pairwise

import polars as pl
import pytest

from release_audit.core.periods import common, shown, visited
from release_audit.core.precision import start_of_bucket
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, MONDAY, visits

WEEK = timedelta(weeks=1)
STRAY = datetime(2088, 1, 1)


def every(step, start, end, zone="UTC"):
    return pl.datetime_range(start, end, step, closed="left", time_zone=zone, eager=True)


def covered(times, precision):
    return common(visited(times), shown(start_of_bucket(times, precision), precision))


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "Asia/Kathmandu", "Europe/Paris", "Australia/Lord_Howe"])
@pytest.mark.parametrize("precision", ["second", "7m", "hour", "6h", "day", "week", "month", "year"])
def test_consecutive_extracts_do_not_overlap_and_each_covers_all_its_visits(zone, precision):
    # Cut at midnight and within a day, and around the days on which these clocks change.
    cuts = [datetime(2026, 3, 23), datetime(2026, 3, 30), datetime(2026, 4, 6, 3), datetime(2026, 10, 26, 12, 30)]
    extracts = [every("13m", *edges, zone) for edges in pairwise(cuts)]
    spans = [covered(times, precision) for times in extracts]
    assert [common(*two) for two in pairwise(spans)] == [[], []]
    for times, own in zip(extracts, spans, strict=True):
        utc = times.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        assert sum(utc.is_between(*span, closed="left").sum() for span in own) == len(times)


def test_an_export_of_dates_or_hours_overlaps_the_exact_times_within_them():
    exact = every("1m", datetime(2026, 3, 2, 8, 40), datetime(2026, 3, 2, 8, 50), "Asia/Kolkata")
    for rounded in ("1d", "1h"):
        assert common(covered(exact, "day"), covered(exact.dt.truncate(rounded), "day"))


def test_the_ends_of_the_calendar_cover_nothing_between():
    times = pl.Series([datetime.min, MONDAY, datetime(9999, 12, 31, 23, 59, 59)]).dt.replace_time_zone("UTC")
    assert len(covered(times, "year")) == 3
    assert common(covered(times, "year"), [(MONDAY + WEEK, MONDAY + 2 * WEEK)]) == []


@pytest.mark.parametrize(("strays", "precision"), [(1, "hour"), (20, "hour"), (1, "month")])
def test_a_stray_date_blocks_no_week_between(scene, strays, precision):
    stray = visits((strays, "H"), start=STRAY).with_columns(uid="x" + pl.col("uid"))
    scene.policy(f"[release]\nsuppress = true\ntime_precision = '{precision}'\n[gate]\nmax_relinking_rate = 1.0")
    assert scene.extract(pl.concat([CROWDED, stray]), "first.csv").audit().passed
    assert scene.extract(visits((20, "ABA"), (25, "CD"), start=MONDAY + WEEK)).audit().passed
    assert len(scene.extract(visits((30, "E"), start=STRAY)).audit().overlaps) == (strays == 20)
    assert len(scene.extract(visits((30, "E"))).audit().overlaps) == 1


def test_a_reason_allows_one_release(scene):
    def audit(operator, reason):
        policy = f"[gate]\nmax_risk = 1.0\nallow_overlap = '{reason}'"
        return scene.policy(policy).extract(visits((30, "A")).with_columns(uid=f"{operator}" + pl.col("uid"))).audit()

    assert audit(30, "Another operator").overlap_reason is None  # It was not needed, and is not spent.
    second = audit(31, "Another operator")
    assert (second.passed, second.overlap_reason) == (True, "Another operator")
    for reason in ("Another operator", " another  OPERATOR."):
        third = audit(32, reason)
        assert (third.passed, third.overlap_reason) == (False, None)
        assert f"was used for {second.folder}" in third.reasons[0]
    assert audit(31, "Reworded").passed
    assert audit(32, "A third operator").passed
    reasons = [release.overlap_reason for release in Ledger(scene.home).releases().values()]
    assert reasons == [None, "Another operator", "A third operator"]
