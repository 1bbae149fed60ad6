"""Columns and names that change what other columns mean, and formats that hold them."""

import gzip
import io
import json
import zipfile
from datetime import UTC, date, datetime, timedelta
from functools import partial

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
import xlsxwriter

from release_audit.cloaking.api import cloak
from release_audit.cloaking.promises import LEVELS_COLUMNS, PRIOR_COLUMNS
from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.core.text import read_text
from release_audit.ingest.catalogue import read_catalogue
from release_audit.ingest.read import read_extract, read_table
from release_audit.ingest.validate import validate_rows
from release_audit.settings import Attribute, Celled, Policy, Release
from tests.ingest.test_files import CLEAN, HEADER, TABLE, saved, validated

CHICAGO = {"timezone": "America/Chicago"}
ONE_PM = datetime(2026, 3, 16, 13, tzinfo=UTC)


def moments(*parts, **settings):
    return validated(*parts, **settings).visits["datetime"].dt.convert_time_zone("UTC").to_list()


def parquet(table, **options):
    return saved(partial(pq.write_table, table, **options))


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("names", "values"),
    [
        ("LATITUDE,N/S,LONGITUDE,E/W", "41.5,N,87.5,W"),
        ("lat,lat_dir,lon,lon_dir", "41.5,north,-87.5,west"),
        ("lat,lon,hemisphere", "41.5,87.5,w"),
        ("Latitude (°N),Longitude (°W)", "41.5,87.5"),
        ("latitudeE7,longitudeE7", "415000000,-875000000"),
        ("latitudeE7,longitudeE7", "41.5,-87.5"),
        ("lat,lon,direction,ns", "41.5,-87.5,S,120"),
    ],
)
def test_signs_and_scales(names, values):
    assert validated(f"uid,time,{names}\na,2026-03-16,{values}").visits.select("lat", "lng").row(0) == (41.5, -87.5)


def test_a_position_without_its_hemisphere_is_quarantined():
    content = "uid,time,lat,lon,E/W\na,2026-03-16,1,2,W\na,2026-03-16,1,3,\n"
    assert validated(content, max_quarantined_share=0.5).quarantine.rows() == [(1, 3, "no position")]


@pytest.mark.parametrize("name", ["tap_time", "Hour", "Uhrzeit"])
def test_dates_beside_unread_times_are_refused(name):
    content = f"uid,date,{name},lat,lng\na,2026-03-16,{13 if name == 'Hour' else '13:00'},1,2\n"
    for settings in ({}, {"datetime_col": "date"}):
        with pytest.raises(InputError, match=f'midnight.*datetime_col = "{name}"'):
            validated(content, **settings)
    assert moments(content, datetime_col=name, date_col="date") == [ONE_PM]
    assert moments(content, datetime_col="date", release=Release(time_precision="day")) == [ONE_PM.replace(hour=0)]


def test_a_column_named_date_may_hold_whole_times():
    assert moments("uid,date,travel_time,lat,lng\na,2026-03-16 13:00,12,1,2\n") == [ONE_PM]


def test_a_service_day_runs_past_midnight():
    rows = ["20260307,24:30:00", "20260307,27:00:00", "20260308,26:30:00", "20260308,08:00:00"]
    content = "uid,service_date,time,lat,lng\n" + "".join(f"a,{row},1,2\n" for row in rows)
    local = validated(content, **CHICAGO).visits["datetime"].dt.to_string("%d %H:%M").to_list()
    assert local == ["08 00:30", "08 03:00", "09 02:30", "08 08:00"]  # The clocks skip 02:00 on the 8th.


def test_late_times_in_parquet_and_xlsx():
    late = [timedelta(hours=hours) for hours in (8, 9, 37)]
    table = pl.DataFrame({"uid": "a", "date": date(2026, 3, 15), "time": late, "lat": 1, "lng": 2})
    with xlsxwriter.Workbook(book := io.BytesIO()) as workbook:
        days = table.with_columns(time=pl.col("time").dt.total_hours() / 24)
        days.write_excel(workbook, column_formats={"time": "hh:mm:ss"})
    assert moments(saved(table.write_parquet))[-1] == moments(book.getvalue())[-1] == ONE_PM


def test_a_zone_in_the_name():
    utc, local = (
        "uid,{},lat,lng\na,2026-03-16 {},1,{}\n".format(*each)
        for each in [("time (utc)", "13:00", 2), ("time", "08:00", 3)]
    )
    assert moments(utc, **CHICAGO) == [ONE_PM]
    assert moments(utc, local, **CHICAGO) == [ONE_PM, ONE_PM]
    assert moments(local, datetime_timezone="America/Chicago") == [ONE_PM]
    assert moments(local.replace("time", "time (CDT)"), **CHICAGO) == [ONE_PM]
    for name in ("time (CDT)", "time (UTC-5)"):
        with pytest.raises(InputError, match="datetime_timezone"):
            validated(local.replace("time", name))


def test_spark_times_are_utc():
    table = pa.table({"uid": ["a"], "time": [ONE_PM.replace(tzinfo=None)], "lat": [1], "lng": [2]})
    content = parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert moments(content, **CHICAGO) == [ONE_PM]
    assert moments(content, datetime_timezone="America/Chicago") == [ONE_PM.replace(hour=18)]
    assert moments(parquet(table), **CHICAGO) == [ONE_PM.replace(hour=18)]


def test_columns_zoned_by_a_bare_offset():
    times = pa.array([ONE_PM], pa.timestamp("us", "+05:30"))
    table = pa.table({"uid": ["a"], "time": times, "loaded": times, "lat": [1], "lng": [2]})
    assert moments(parquet(table), **CHICAGO) == [ONE_PM]
    with pytest.raises(InputError, match="bare offset"):
        UserFrame(table, "traj").column("time")


@pytest.mark.parametrize(
    "names",
    [
        "start_lat,start_lng,end_lat,end_lng",
        "pickup_latitude,pickup_longitude,dropoff_latitude,dropoff_longitude",
        "start station latitude,start station longitude,end station latitude,end station longitude",
        "lat,lng,dest_lat,dest_lng",
        "start_lat,start_lng,stop_lat,stop_lng",
        "lat_from,lng_from,lat_to,lng_to",
        "lat,lng,PULocationID,DOLocationID",
    ],
)
def test_one_end_of_a_trip_is_read_only_on_request(names):
    content, ends = (
        f"uid,time,{names}\na,2026-03-16,1,2,3,4\n",
        dict(zip(("lat_col", "lng_col"), names.split(","), strict=False)),
    )
    with pytest.raises(InputError, match=r'table of trips.*shape = "visits"'):
        validated(content, **ends)
    assert validated(content, shape="visits", **ends).visits["lng"].to_list() == [2]


def dated(*days):
    return (HEADER + "".join(f"a,{day}/2026 08:00,1,2\n" for day in days)).encode()


def test_parts_that_may_differ_in_the_order_of_day_and_month():
    march = dated("03/16", "03/17")
    with pytest.raises(InputError, match=r"part 1 \(a.csv\).*part 2 \(b.csv\).*gap of weeks"):
        read_extract([dated("03/03", "04/03"), march], Policy(), paths=["a.csv", "b.csv"])
    with pytest.raises(InputError, match=r"day/month, in part 1.*month/day, in part 2"):
        validated(dated("13/03"), march)
    assert [time.day for time in moments(dated("03/03", "03/04"), march)] == [3, 4, 16, 17]
    assert [time.month for time in moments(dated("01/01"), dated("02/01"), march)] == [1, 2, 3, 3]


def test_a_part_that_cannot_be_read_is_named_without_ids():
    parts = [CLEAN.encode(), b"station,name,lat,lon\nA1,Quay,1,2\n"]
    with pytest.raises(InputError, match=r"In part 2 \(card=\*/stations.csv\)"):
        read_extract(parts, Policy(), paths=["a.csv", "card=ann/stations.csv"])


def test_folders_are_columns():
    paths = ["user_id=Zo%C3%A9/date=2026-03-16/a.csv", "user_id=__HIVE_DEFAULT_PARTITION__/date=2026-03-17/a.parquet"]
    text = b"time,lat,lng\n13:00,1,2\n"
    raw = read_extract([text, saved(pl.read_csv(text).write_parquet)], Policy(), paths=paths)
    assert raw.select("uid", "datetime").rows() == [("Zoé", "2026-03-16 13:00"), (None, "2026-03-17 13:00")]
    assert read_extract([CLEAN.encode()], Policy(), paths=["user=x/a.csv"])["uid"][0] == "Zoé"


def test_a_zip_is_a_folder():
    files = {
        "a.csv": TABLE.head(1).write_csv(),
        "uid=Zoë/b.csv.gz": gzip.compress(TABLE[1].drop("uid").write_csv().encode()),
    }
    files |= {"z/c.xlsx": saved(TABLE[2].write_excel), "__MACOSX/._a.csv": "junk"}
    assert validated(zipped(files)).visits.equals(validated(CLEAN).visits)


def geoparquet(geometry, **about):
    meta = {"primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB", **about}}}
    table = TABLE.select("uid", "datetime", geometry=pl.Series(list(geometry)))
    return saved(partial(table.write_parquet, metadata={"geo": json.dumps(meta)}))


POINTS = shapely.points(TABLE.select("lng", "lat").to_numpy())


@pytest.mark.parametrize("geometry", [shapely.to_wkb(POINTS), TABLE.select(x="lng", y="lat").to_dicts()])
def test_geoparquet(geometry):
    assert validated(geoparquet(geometry)).visits.equals(validated(CLEAN).visits)


REFUSED = {
    "is GPX": '<?xml version="1.0"?>\n<gpx version="1.1"><trk><name>secret</name></trk></gpx>',
    "is GeoJSON": '{"type": "FeatureCollection", "features": []}',
    "WGS 84": geoparquet(shapely.to_wkb(POINTS), crs={"id": {"authority": "EPSG", "code": 3857}}),
    "lines or areas": geoparquet(shapely.to_wkb(shapely.buffer(POINTS, 1))),
    r"times 10\^7": HEADER + "secret,2026-03-16,418000000,-877000000",
    "radians": "uid,time,lat (rad),lng (rad)\nsecret,2026-03-16,1,2",
    "unpacks to more than": zipped(dict.fromkeys("abc", gzip.compress((CLEAN + " " * (1 << 25)).encode(), 1))),
    "unusual compression": zipped({"a.csv": CLEAN}, zipfile.ZIP_BZIP2),
    "zip archive. Unpack": zipped({"a.zip": zipped({"a.csv": CLEAN})}),
    "cut short": zipped({"a.csv": CLEAN})[:-30],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_not_read_is_named(message):
    with pytest.raises(InputError, match=message) as error:
        validated(REFUSED[message])
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        '{"secret": [{"lat": 1}], "other": [{"lat": 2}]}',
        '{"secret": "home", "other": 2}\n{"third": "work", "fourth": 2}',
        "secret,monday,quay,home\nother,tuesday,quay,work\n",
        saved(pl.read_csv(b"secret,2026-03-16 08:00,41.8,-87.7\nb,2026-03-16 08:00,1.5,2\n").write_parquet),
        saved(pl.read_csv(b"secret,monday,quay,home\nother,tuesday,quay,work\n").write_parquet),
    ],
    ids=range(5),
)
def test_names_that_may_be_data_are_not_quoted(content):
    with pytest.raises(InputError, match="header") as error:
        validated(content)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("text", ["Ü60", "№5", "Ã", "ß1", "é"])
def test_valid_utf8_is_utf8(tmp_path, text):
    content = HEADER + "".join(f"{text},2026-03-16 08:{minute:02},1,2\n" for minute in range(50))
    (tmp_path / "file").write_bytes(content.encode())
    assert validated(content).ids["uid"].to_list() == [text]
    assert read_text(tmp_path / "file") == content


def test_binary_attributes_are_text():
    policy = Policy(attributes={"sex": Attribute()})
    raw = read_extract([saved(TABLE.with_columns(sex=pl.lit(b"F")).write_parquet)], policy)
    assert validate_rows(raw, policy, None).visits["sex"].to_list() == ["F"] * 3


def test_gtfs_stops(tmp_path):
    (tmp_path / "stops.txt").write_text(
        "stop_id,stop_name,stop_lat,stop_lon,location_type\nA,Quay,1.5,2,\nN,Stair,,,3\n"
    )
    assert read_catalogue(Celled(locations=str(tmp_path / "stops.txt"))).table.rows() == [("A", 1.5, 2.0)]


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        (b"uid,max_location_probabilty,lat,lng\na,0.01,1,2\n", LEVELS_COLUMNS),
        (b"uid,max_location_probability,lattitude,longitud\na,0.01,1,2\n", LEVELS_COLUMNS),
        (b"lat,lng,wieght\n1,2,3\n", PRIOR_COLUMNS),
    ],
)
def test_a_misspelt_column_is_refused(content, wanted):
    with pytest.raises(InputError, match="would be ignored"):
        read_table(content, wanted)


def test_a_privacy_level_finds_its_owner_in_any_spelling():
    levels = pl.DataFrame({"uid": ["ZOÉ"], "max_location_probability": [0.01], "note": ["asked by letter"]})
    partitions = cloak(TABLE, privacy_levels=levels, partitioning="irp")[1]
    cells = dict(partitions.select("uid", pl.col("height") * pl.col("width")).rows())
    assert cells["Zoé"] >= 100 > cells["Zoë"]
