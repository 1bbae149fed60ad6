"""Local time and its buckets."""

from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import polars as pl
import pytest

from release_audit.aggregates.private.domain import public_domain
from release_audit.aggregates.settings import DensitySettings
from release_audit.core.clock import as_iso, in_zone, wall_clock, with_iso_times, zone_named
from release_audit.core.errors import PolicyError
from release_audit.core.precision import start_of_bucket
from release_audit.forms.study import Study
from release_audit.settings import Policy
from release_audit.settings.checking import settings_as_policy
from tests.ingest.test_files import times

ZONES = [
    "America/Vancouver",
    "America/Havana",
    "Atlantic/Azores",
    "Asia/Kolkata",
    "Australia/Lord_Howe",
    "America/Santiago",
]
BOUNDS = [48.0, 2.0, 48.01, 2.01]


def year(zone, step="97m"):
    moments = pl.datetime_range(datetime(2026, 1, 1), datetime(2027, 1, 1), step, eager=True, time_zone="UTC")
    return moments.dt.convert_time_zone(zone)


@pytest.mark.parametrize("zone", ZONES)
def test_the_clock_is_that_of_tzdata(zone):
    moments, rules = year(zone), zone_named(zone)
    utc = moments.dt.convert_time_zone("UTC").to_list()
    assert as_iso(moments).to_list() == [moment.astimezone(rules).isoformat() for moment in utc]
    readings = year("UTC", "30m").dt.replace_time_zone(None)
    expected = [reading.replace(tzinfo=rules).timestamp() for reading in readings]
    assert in_zone(readings, zone).dt.epoch("s").to_list() == expected


def test_vancouver_keeps_summer_time():
    read = times("2026-12-07T00:30-07:00", "2026-12-07 00:30", timezone="America/Vancouver")
    assert read == [datetime(2026, 12, 7, 7, 30, tzinfo=UTC)] * 2
    days = start_of_bucket(pl.Series(read).dt.convert_time_zone("America/Vancouver"), "day")
    assert with_iso_times(days.to_frame().lazy()).collect().row(0) == ("2026-12-07T00:00:00-07:00",)


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("precision", ["6h", "1d", "1w", "1mo"])
def test_a_bucket_is_one_span_of_the_local_clock(zone, precision):
    moments = year(zone, "15m")
    table = pl.DataFrame({"time": moments, "start": start_of_bucket(moments, precision)})
    spans = table.group_by(wall_clock(moments).dt.truncate(precision).alias("span"), maintain_order=True)
    each = spans.agg(pl.col("start").n_unique(), first=(pl.col("start") == pl.min("time")).all())
    assert each["start"].max() == 1
    assert each["first"][1:].all()


def test_a_repeated_hour_is_two_hours():
    moments = year("Europe/Paris", "20m")
    assert start_of_bucket(moments, "hour").equals(moments.dt.truncate("1h"))


def test_seven_days_start_on_monday_or_at_the_start():
    friday = pl.Series([datetime(2026, 3, 20, 9)])
    assert start_of_bucket(friday, "7d").item() == datetime(2026, 3, 16)
    assert start_of_bucket(friday, "7d", date(2026, 3, 4)).item() == datetime(2026, 3, 18)
    assert start_of_bucket(friday, "week", date(2026, 3, 4)).item() == datetime(2026, 3, 16)


@pytest.mark.parametrize("zone", ["America/Havana", "Australia/Lord_Howe"])
@pytest.mark.parametrize("precision", ["7m", "hour", "90m", "day", "7d", "month"])
def test_a_density_domain_has_every_bucket_of_its_period(zone, precision):
    settings = {"start": date(2026, 3, 4), "days": 40, "bounds": BOUNDS, "h3_resolution": 3}
    policy = settings_as_policy(settings | {"timezone": zone, "time_precision": precision}, DensitySettings)
    minutes = year(zone, "1m")
    inside = minutes.filter(wall_clock(minutes).is_between(datetime(2026, 3, 4), datetime(2026, 4, 13), "left"))
    assert public_domain(policy, None).times.to_list() == policy.release.buckets(inside).unique().sort().to_list()


def test_a_century_of_odd_buckets_is_listed_without_its_seconds():
    settings = {"start": date(2026, 1, 1), "days": 36_500, "time_precision": "9997s", "bounds": BOUNDS}
    coarse = settings_as_policy(settings | {"h3_resolution": 0}, DensitySettings)
    assert len(public_domain(coarse, None).times) == 315_455
    with pytest.raises(PolicyError, match="The limit is"):
        public_domain(settings_as_policy(settings, DensitySettings), None)


@pytest.mark.parametrize("zone", ["localtime", "Factory", "posixrules"])
def test_names_that_are_no_zones_are_refused(zone):
    with pytest.raises(PolicyError, match="timezone"):
        settings_as_policy({"timezone": zone}, DensitySettings)


def test_a_stray_date_does_not_stretch_a_suggested_period():
    week = [datetime(2026, 3, 16) + timedelta(days) for days in range(7)]
    travel = SimpleNamespace(times=pl.Series([datetime(1970, 1, 1), *week, datetime(2199, 1, 1)]))
    assert Study(SimpleNamespace(travel=travel), Policy(), print).missing_period == {
        "start": date(2026, 3, 16),
        "days": 7,
    }
