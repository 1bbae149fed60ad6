"""Trips, taps and GPS."""

import io
import tarfile
from datetime import timedelta
from itertools import groupby

import h3
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from release_audit import AuditError, find_stays
from release_audit.aggregates import count_flows, count_trips
from release_audit.store.extracts import register
from tests.scenes import MONDAY
from tests.trip_tables import BY_TRIP, COLUMNS, STOPS, crowds

RIDES = crowds((60, "AC", 0), (40, "CA", 9))


@pytest.mark.parametrize(
    "names",
    [
        "user_id,started_at,ended_at,start_lat,start_lng,end_lat,end_lng",
        "card_id,starttime,stoptime,start station latitude,start station longitude,"
        "end station latitude,end station longitude",
        "uid,tpep_pickup_datetime,tpep_dropoff_datetime,pickup_latitude,pickup_longitude,dropoff_latitude,dropoff_longitude",
        "uid,Trip Start Timestamp,Trip End Timestamp,Pickup Centroid Latitude,Pickup Centroid Longitude,"
        "Dropoff Centroid Latitude,Dropoff Centroid Longitude",
    ],
)
def test_usual_names_are_found(names):
    assert count_trips(RIDES.rename(dict(zip(COLUMNS, names.split(","), strict=True)))).equals(count_trips(RIDES))


def test_bad_trips_are_quarantined_with_a_reason(scene):
    bad = pl.concat(
        [
            RIDES[0].with_columns(end_lat=pl.lit(None, float)),
            RIDES[1].with_columns(end_time=pl.col("start_time") - timedelta(minutes=1)),
            RIDES[2].with_columns(end_lat=0.0, end_lng=0.0),
        ]
    )
    assert scene.extract(pl.concat([bad, RIDES[3:]])).run() == "published"
    reasons = pl.read_csv(scene.folder / "quarantine.csv")["reason"].to_list()
    assert (reasons, scene.release["trips"].sum()) == (["no end", "end before the start", "end at (0, 0)"], 97)


def test_an_unknown_station_is_quarantined(scene):
    (scene.home.root / "stops.csv").write_text("id,lat,lng\nA,48.85,2.35\nC,48.9,2.4\n")
    table = RIDES.select(
        "rider_id", "start_time", start_station_id=pl.lit("A"), end_station_id=pl.Series(["Z", None] + ["C"] * 98)
    )
    assert scene.policy("[release]\nlocations = 'stops.csv'").extract(table).run() == "published"
    assert scene.verdict["input"]["quarantine_reasons"] == {"end not in the catalogue": 1, "no end place": 1}


def test_the_trip_as_the_unit_is_never_assumed_and_always_stated(scene):
    assert scene.extract(RIDES.drop("rider_id")).run() == "unusable"
    assert 'unit = "trip"' in scene.log
    assert scene.policy(BY_TRIP + "[release]\nform = 'trajectories'").run() == "unusable"
    assert scene.policy(BY_TRIP).run() == "published"
    methods = (scene.home.published / scene.key / "METHODS.md").read_text()
    assert "ten" in (caveat := scene.verdict["caveat"]) and caveat in methods


def test_taps_are_paired_and_the_rest_counted(scene):
    ends = (
        RIDES.select(card_id="rider_id", time=f"{end}_time", lat=f"{end}_lat", lng=f"{end}_lng", tap_type=pl.lit(word))
        for end, word in (("start", "IN"), ("end", "Tap out"))
    )
    assert scene.policy("[release]\nform = 'trips'").extract(pl.concat(ends)[3:]).run() == "published"
    assert (scene.verdict["input"]["unpaired"], sorted(scene.release["trips"])) == (3, [40, 57])


def slow_stays(points):
    for uid, track in groupby(sorted(points), lambda point: point[0]):
        own, first = list(track), 0
        while first < len(own):
            beyond = (
                n for n in range(first, len(own)) if h3.great_circle_distance(own[first][2:], own[n][2:], "m") >= 100
            )
            after = next(beyond, len(own))
            if (until := own[min(after, len(own) - 1)][1]) - own[first][1] >= timedelta(minutes=5):
                yield uid, own[first][1], until
            first = after


@settings(max_examples=60)
@given(st.dictionaries(st.tuples(st.integers(1, 2), st.integers(0, 20)), st.integers(0, 4), min_size=1))
def test_stays_against_the_definition(track):
    points = [(uid, MONDAY + timedelta(minutes=at), 48 + north * 4e-4, 179.9999) for (uid, at), north in track.items()]
    found = find_stays(pl.DataFrame(points, ["uid", "datetime", "lat", "lng"], orient="row"))
    assert found.select("uid", pl.col("datetime", "until").dt.replace_time_zone(None)).rows() == list(
        slow_stays(points)
    )


def drive(cab):
    """Half an hour at A, ten minutes on the way, and half an hour at C."""
    (south, west), (north, east) = STOPS["A"], STOPS["C"]
    along = (min(max(minute - 30, 0), 10) / 10 for minute in range(70))
    return [
        (south + part * (north - south), west + part * (east - west), 1_772_438_400 + 60 * minute + cab)
        for minute, part in enumerate(along)
    ]


def test_dense_points_are_refused_as_steps():
    frame = pl.DataFrame(
        [(cab, *point) for cab in range(1, 31) for point in drive(cab)], ["uid", "lat", "lng", "time"], orient="row"
    )
    with pytest.raises(AuditError, match='shape = "gps"'):
        count_flows(frame)
    assert count_flows(frame, shape="gps", h3_resolution=8)["people"].to_list() == [30]


def test_an_archive_with_a_file_for_each_person(scene, tmp_path):
    def audit(last):
        with tarfile.open(tmp_path / "cabs.tar.gz", "w:gz") as archive:
            for cab in range(40):
                content = "".join(f"{lat} {lng} {time}\n" for lat, lng, time in drive(cab)).encode() if cab else last
                (member := tarfile.TarInfo(f"cabs/driver-{cab}.txt")).size = len(content)
                archive.addfile(member, io.BytesIO(content))
        scene.key = register(scene.home, tmp_path / "cabs.tar.gz")
        return scene.run()

    scene.policy(
        "[input]\nshape = 'gps'\nuid_col = 'file_name'\ncolumns = ['lat', 'lng', 'time']\n[release]\nform = 'trips'"
    )
    assert audit(b"") == "unusable" and "driver" not in scene.log
    assert audit(b"48.85 2.35 1772438400\n") == "published"
    assert scene.release["trips"].to_list() == [39]
