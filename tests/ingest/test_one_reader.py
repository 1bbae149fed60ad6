"""A file and every function of a frame find the same people, places and times, or refuse for the same reason."""

import subprocess
import sys
from datetime import UTC, date, datetime, time

import polars as pl
import pytest

import release_audit as ra
from release_audit.aggregates import count_people
from release_audit.anonymity import unicity
from release_audit.cloaking import adaptive_cloak, cloak, dense_areas, intersection_attack
from tests.ingest.test_files import saved, validated

UUID = "02f4b342-742a-8063-1f26-42aadcded204"
ATTACKS = [getattr(ra, name) for name in ra.__all__ if name.endswith("_risk")]


def table(**columns):
    """Three visits to one place, within an hour."""
    times = [datetime(2026, 3, 16, 8, minute) for minute in range(3)]
    return pl.DataFrame({"uid": ["a", "b", "c"], "datetime": times, "lat": 41.5, "lng": -87.5} | columns)


def attacked(attack, rows, **options):
    return attack(rows, **options) if attack is ra.home_work_risk else attack(rows, 1, **options)


PEOPLE = {
    "file": lambda rows: validated(saved(rows.write_parquet), max_quarantined_share=0).counts["people"],
    "count_people": lambda rows: count_people(rows, min_count=1)["people"].item(),
    "cloak": lambda rows: len(cloak(rows)[1]),
    "adaptive_cloak": lambda rows: adaptive_cloak(rows, k=1, bounds=(-80, -180, 80, 180))["uid"].n_unique(),
    "unicity": lambda rows: unicity(rows, [2])["excluded"].item(),
    **{attack.__name__: lambda rows, attack=attack: len(attacked(attack, rows)) for attack in ATTACKS},
}
TIMED = ("file", "count_people", "cloak", "adaptive_cloak", "unicity", "location_sequence_risk", "location_time_risk")


@pytest.mark.parametrize(
    ("ids", "people"),
    [
        (["a", "a ", "b"], 2),
        ([UUID, UUID.upper(), "b"], 2),
        (["1015", "1015.0", "\ufeff1015"], 1),
        ([10.0, 2.0, 2.0], 2),
        ([0, 1, 2], 3),
        ([b"a", b"b", b"b"], 2),
    ],
)
def test_the_same_people(ids, people):
    rows = table(uid=ids)
    assert {name: count(rows) for name, count in PEOPLE.items()} == dict.fromkeys(PEOPLE, people)
    rectangles = cloak(rows)[0]
    assert rectangles["uid"].equals(rows["uid"])
    assert len(intersection_attack(rectangles)) == dense_areas(rectangles, min_count=1)["count"].max() == people


@pytest.mark.parametrize(
    ("rows", "reason", "readers"),
    [
        (table(uid=["Ann", "ann", "b"]), "1 ids differ from another only in case", PEOPLE),
        (table(uid=["a", " ", None]), "2 with no person id", PEOPLE),
        (table(uid=[-1, 5001, 5002]), "1 with no person id", PEOPLE),
        (table(uid=["6.12E+15", "a", "b"]), "lost digits", PEOPLE),
        (table(lat=[0, 1, 1], lng=[0, 1, 1]), r"1 with position \(0, 0\)", PEOPLE),
        (table(lat=[95, 1, 1]), "1 with position out of range", PEOPLE),
        (table(**{"E/W": ["W", "W", None]}), "1 with no position", PEOPLE),
        (table(dest_lat=1, dest_lng=1), "table of trips", PEOPLE),
        (table(datetime=["2026-03-16", "2026-02-30", None]), "2 with unreadable time", TIMED),
        (table(datetime="2026-03-16", tap_time="08:00"), "every visit would be at midnight", TIMED),
    ],
)
def test_the_same_refusal(rows, reason, readers):
    for name in readers:
        with pytest.raises(ra.InputError, match=reason):
            PEOPLE[name](rows)


@pytest.mark.parametrize("clock", [time(8), "08:00", 8])
def test_the_same_place_and_time(clock):
    rows = table(lat="41,5", lng=87.5, date=date(2026, 3, 16), time=clock, **{"E/W": "W"}).drop("datetime")
    rectangles = cloak(rows)[0]
    for visits in (
        validated(saved(rows.write_parquet)).visits,
        count_people(rows, min_count=1),
        ra.location_time_risk(rows, 1, force_instances=True),
        rectangles.with_columns(lat="south", lng="west"),
    ):
        assert visits.select("lat", "lng").row(0) == pytest.approx((41.5, -87.5), abs=0.02)
        assert visits["datetime"][0] == datetime(2026, 3, 16, 8, tzinfo=UTC)


def test_results_and_targets_keep_the_callers_ids():
    assert ra.home_work_risk(table(uid=[10.0, 2.0, 2.0], lat=[1, 2, 2]))["uid"].to_list() == [2.0, 10.0]
    rows = table(uid=["b", "a ", "a"], lat=[1, 2, 3])
    assert ra.location_risk(rows, 1, targets=["a "], force_instances=True)["uid"].to_list() == ["a", "a"]


def test_times_stay_on_their_own_clock():
    """These are one day in Tokyo, and two in UTC."""
    times = pl.Series([datetime(2026, 3, 16, hour) for hour in (8, 9, 10)], dtype=pl.Datetime("ms"))
    rows = table(datetime=times.dt.replace_time_zone("Asia/Tokyo"))
    listed = ra.location_time_risk(rows, 1, time_precision="day", force_instances=True)
    assert listed["datetime"].equals(rows["datetime"].dt.truncate("1d"), check_dtypes=True)


def test_any_numbers_put_visits_in_order():
    rows = pl.DataFrame({"uid": [1, 1, 2, 2], "time": [0.5, 1, 1, 0.5], "lat": [1, 2, 1, 2], "lng": 1})
    assert ra.location_sequence_risk(rows, 2)["risk"].to_list() == [1, 1]
    assert cloak(rows)[0]["datetime"].to_list() == rows["time"].to_list()


def test_a_function_without_keys_says_what_to_do():
    with pytest.raises(ra.InputError, match="number the people"):
        ra.home_work_risk(table(uid=["Ann", "ann", "b"]))
    assert len(ra.home_work_risk(table(dest_lat=1, dest_lng=1), lat_col="lat", lng_col="lng")) == 3


def test_places_are_found_in_a_catalogue_of_another_type():
    rows, stops = table(location_id=["7 ", "7", "10"]), ra.Locations(pl.DataFrame({"id": [7, 10]}))
    assert ra.home_work_risk(rows, locations=stops)["risk"].to_list() == [1 / 2, 1 / 2, 1]
    assert sorted(count_people(rows, min_count=1, locations=stops)["people"]) == [1, 2]


def test_cloak_follows_its_keys():
    rows = table(uid=["a", "NULL", "c"], lat=[41.5, 41.5, 50])
    assert cloak(rows, max_quarantined_share=0.5)[0]["uid"].to_list() == ["a", "c"]
    assert cloak(rows, id_spelling="exact", bounds=(41, -88, 42, -87))[0]["uid"].to_list() == ["a", "NULL"]


def test_an_attack_loads_nothing_that_only_policies_and_files_need():
    script = """
import sys, release_audit
release_audit.location_risk
assert not {"pandera", "pydantic", "fastexcel", "scipy.stats"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
