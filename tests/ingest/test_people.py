"""Who is one person, and who is nobody."""

import uuid
from datetime import datetime

import polars as pl
import pytest

from release_audit import unique_location_risk
from release_audit.cloaking.api import cloak
from release_audit.core.errors import HomeError, InputError
from release_audit.core.keys import person_keys
from release_audit.store.home import Home
from release_audit.store.memory import recognised_keys
from tests.ingest.test_files import HEADER, saved, validated

UUID = "02f4b342-742a-8063-1f26-42aadcded204"


def table(ids, unit="us"):
    times = pl.Series([datetime(2026, 3, 16, 8, minute) for minute in range(len(ids))], dtype=pl.Datetime(unit))
    return pl.DataFrame({"uid": ids, "datetime": times, "lat": 41.8, "lng": -87.7})


def ids_of(*ids, **settings):
    return validated(table(list(ids)).write_csv(), **settings).ids["uid"].to_list()


@pytest.mark.parametrize(
    "other",
    [
        [1000.0, 10.0**15],
        ["1000", f"{10**15}"],
        [b"1000", b"%d" % 10**15],
        pl.Series([1000, 10**15]).cast(pl.Decimal(20, 2)),
    ],
)
def test_parts_that_differ_in_type_hold_the_same_people(other):
    parts = (saved(table(ids).write_parquet) for ids in ([1000, 10**15], other))
    assert validated(*parts).ids["uid"].to_list() == ["1000", f"{10**15}"]


def test_binary_ids_in_parts_that_differ_in_time_unit():
    parts = (saved(table([uuid.UUID(UUID).bytes, b"rider"], unit).write_parquet) for unit in ("ms", "ns"))
    assert validated(*parts).ids["uid"].to_list() == [UUID.replace("-", ""), b"rider".hex()]


@pytest.mark.parametrize(
    "spellings",
    [
        (UUID.upper(), UUID, UUID.replace("-", ""), f"{{{UUID}}}"),
        ("A0:1B:2C:3D:4E:5F", "a0-1b-2c-3d-4e-5f"),
        ("1015", "1015.0", "\ufeff1015"),
        ("Zoe\u0301", "Zoé"),
    ],
)
def test_spellings_that_never_tell_people_apart(spellings):
    assert len(ids_of(*spellings)) == 1
    assert all(ids_of(each) == [each] for each in spellings)  # A home remembers people by this text.
    assert len(unique_location_risk(table(list(spellings)), 2)) == len(cloak(table(list(spellings)))[1]) == 1


@pytest.mark.parametrize("spellings", [("007", "7"), ("Ann", "ann"), ("6120 0001", "61200001"), ("+4479", "4479")])
def test_the_policy_decides_other_spellings(spellings):
    with pytest.raises(InputError, match="id_spelling"):
        ids_of(*spellings)
    assert len(ids_of(*spellings, id_spelling="loose")) == 1
    assert len(ids_of(*spellings, id_spelling="exact")) == 2


@pytest.mark.parametrize("nobody", [str(uuid.UUID(int=0)), "00:00:00:00:00:00", "0", "-1", "NULL", "\\N", "#N/A"])
def test_a_placeholder_is_no_id(nobody):
    result = validated(table([nobody, "5001", "5002"]).write_csv(), max_quarantined_share=0.5)
    assert result.quarantine.rows() == [(1, 2, "no person id")]


def test_zero_is_a_person_only_where_ids_count_from_it():
    assert ids_of("0", "1", "5001") == ["0", "1", "5001"]
    assert validated(saved(table([0, 1]).write_parquet)).counts["people"] == 2
    with pytest.raises(InputError, match=r"2 with no person id(.|\n)*placeholder"):
        validated(saved(table([0, -1, 5001]).write_parquet))


@pytest.mark.parametrize(
    "ids",
    [
        ["6.12000E+15", "6.12001E+15"],
        ["6,12E+15", "a"],
        [2.0**60, 1.0],
        pl.Series([61_200_001, 1], dtype=pl.Float32),
        [6_120_000_000_000_000 + 10 * n for n in range(9)],
        [f"61200000000000{n}0" for n in range(9)],
    ],
)
def test_ids_that_have_lost_digits_are_refused(ids):
    with pytest.raises(InputError, match="lost digits"):
        validated(saved(table(ids).write_parquet))


def test_a_hexadecimal_id_is_no_rounded_number():
    assert ids_of("1e52", "3E10") == ["1e52", "3E10"]


@pytest.mark.parametrize("names", ["vehicle_id", "trip_id", "session_id", "device_id,vehicle_type"])
def test_a_vehicle_is_no_person_by_name_alone(names):
    content = HEADER.replace("uid", names) + "a," * len(names.split(",")) + "2026-03-16,1,2\n"
    with pytest.raises(InputError, match=r"set uid_col(.|\n)*vehicles"):
        validated(content)
    assert validated(content, uid_col=names.split(",")[0]).counts["people"] == 1


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (UUID.upper(), UUID),
        (UUID, UUID.replace("-", "")),
        ("007", 7),
        (7, "7.0"),
        ("7.0", 7),
        (b"rider7".hex(), "rider7"),
    ],
)
def test_a_home_recognises_a_person_under_a_new_spelling(tmp_path, then, now):
    home = Home(tmp_path).create()
    remembered = person_keys(home.secret().people(), pl.Series([str(then), "31"]))
    (home.private / "week").mkdir()
    remembered.to_frame().write_parquet(home.private / "week" / "released.parquet")
    ids = pl.Series([type(now)(1), now])
    own = person_keys(home.secret().people(), ids)
    assert recognised_keys(home, ids, exact=False).to_list() == [own[0], remembered[0]]
    assert recognised_keys(home, ids, exact=True).equals(own)
    (home.private / "partitions-irp.parquet").write_text("damaged")
    with pytest.raises(HomeError, match="is damaged"):
        recognised_keys(home, ids, exact=False)
