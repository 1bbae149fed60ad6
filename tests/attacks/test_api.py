import gc
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import h3
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import release_audit as ra
from release_audit.attacks import last_cells
from release_audit.engine import shards

PLACES = {name: (48.0 + i / 10, 2.0) for i, name in enumerate("ABCDEFG")}
WITH_K = [getattr(ra, name) for name in ra.__all__ if name.endswith("_risk") and name != "home_work_risk"]


def frame(**people):
    """Each person's places as letters, an hour apart."""
    rows = [
        (uid, datetime(2026, 3, 2) + timedelta(hours=hour), *PLACES[place], place)
        for uid, path in people.items()
        for hour, place in enumerate(path)
    ]
    return pl.DataFrame(rows, schema=["uid", "datetime", "lat", "lng", "location_id"], orient="row")


def crowds(result):
    return [round(1 / risk) for risk in result["risk"]]


def test_location_counts_repeats_and_unique_location_does_not():
    visits = frame(a="AAB", b="AB", c="ABC")
    assert crowds(ra.location_risk(visits, 2)) == [1, 3, 1]
    assert crowds(ra.unique_location_risk(visits, 2)) == [3, 3, 1]


def test_sequences_with_and_without_gaps():
    visits = frame(a="AB", b="ACB", c="BA")
    assert crowds(ra.location_sequence_risk(visits, 2)) == [1, 1, 1]
    assert crowds(ra.location_sequence_risk(visits, 2, consecutive=False)) == [2, 1, 1]


def test_no_sequence_joins_two_people():
    assert crowds(ra.location_sequence_risk(frame(a="A", b="B", c="AB"), 2)) == [2, 2, 1]


@pytest.mark.parametrize(("precision", "expected"), [("Hour", 1), ("DAY", 2), ("6h", 2), ("15m", 1), ("week", 2)])
def test_time_precision(precision, expected):
    assert crowds(ra.location_time_risk(frame(a="AB", b="BA"), 1, time_precision=precision)) == [expected] * 2


def test_values_are_compared_exactly():
    assert crowds(ra.location_probability_risk(frame(a="ABB", b="AABBBB"), 2)) == [2, 2]
    assert crowds(ra.location_proportion_risk(frame(a="ABB", b="AABBBB", c="AB"), 1)) == [2, 2, 1]
    # 11 is on the edge of a tolerance of 0.1 around 10, and 10 is inside that around 11.
    assert crowds(ra.location_frequency_risk(frame(a="A" * 10, b="A" * 11, c="A" * 13), 1, tolerance=0.1)) == [2, 2, 1]
    assert crowds(ra.location_frequency_risk(frame(a="AA", b="AAA"), 1, tolerance=Fraction(1, 3))) == [2, 1]


def test_home_and_work_are_the_most_visited_places():
    assert crowds(ra.home_work_risk(frame(a="AAABBEF", b="CCCDDEF"))) == [1, 1]
    assert crowds(ra.home_work_risk(frame(a="AAABBE", b="BBBAAF", c="A"))) == [2, 2, 3]


@pytest.mark.parametrize("attack", WITH_K)
@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
@pytest.mark.parametrize("force_instances", [False, True])
def test_any_frame_in_any_order_gives_the_same_in_its_own_kind(attack, convert, force_instances):
    visits = frame(b="ABCA", a="ABA", c="AB")
    result = attack(convert(visits.sample(fraction=1, shuffle=True, seed=1)), 2, force_instances=force_instances)
    assert type(result) is type(convert(visits))
    assert pl.DataFrame(result).equals(attack(visits, 2, force_instances=force_instances))


@pytest.mark.parametrize("dtype", ["int16", "uint64", "Int64", "float64", "string", "category", "object"])
def test_uid_keeps_its_type_and_sorts(dtype):
    visits = pd.DataFrame({"User ID": [3, 1, 2], "LAT": 1.0, "Longitude": 2.0}, index=[9, 9, 4]).astype(
        {"User ID": dtype}
    )
    result = ra.location_risk(visits, 1)
    assert result["uid"].dtype == visits["User ID"].dtype
    assert result["uid"].astype(int).tolist() == [1, 2, 3]
    assert result.index.tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", [list, set, tuple, np.array, pl.Series, pd.Series, pa.array])
def test_targets_are_assessed_against_everyone(kind):
    result = ra.location_risk(frame(a="AB", b="AB", c="A"), 2, targets=kind(["c", "a", "c"]))
    assert result.rows() == [("a", 1 / 2), ("c", 1 / 3)]


def test_instances_list_every_element():
    result = ra.location_risk(frame(a="AAB", b="AB"), 2, targets=["a"], force_instances=True, h3_resolution=7)
    assert result.columns == ["uid", "instance", "instance_elem", "lat", "lng", "prob"]
    assert result["instance"].to_list() == [1, 1, 2, 2, 3, 3]
    assert result["instance_elem"].to_list() == [1, 2] * 3
    assert sorted(result["prob"]) == [0.5] * 4 + [1.0] * 2
    centres = {h3.cell_to_latlng(h3.latlng_to_cell(*PLACES[place], 7)) for place in "AB"}
    assert np.allclose(sorted(set(result.select("lat", "lng").rows())), sorted(centres))


def test_instances_show_the_known_time_or_value():
    visits = frame(a="AAB").with_columns(pl.col("datetime").dt.replace_time_zone("UTC"))
    options = {"force_instances": True, "locations": ra.Locations(pl.DataFrame({"id": list("BA")}))}
    assert ra.location_frequency_risk(visits, 1, **options).select("location_id", "frequency").rows() == [
        ("A", 2),
        ("B", 1),
    ]
    assert ra.location_probability_risk(visits, 1, **options)["probability"].to_list() == [2 / 3, 1 / 3]
    assert ra.location_proportion_risk(visits, 1, **options)["proportion"].to_list() == [1, 1 / 2]
    times = ra.location_time_risk(visits, 1, time_precision="day", **options)["datetime"]
    assert times.to_list() == [datetime(2026, 3, 2, tzinfo=UTC)] * 3


@pytest.mark.parametrize("attack", WITH_K)
@pytest.mark.parametrize("k", [1, 2, 3])
def test_the_worst_instance_is_the_risk(attack, k):
    rng = np.random.default_rng(k)
    visits = frame(**{f"p{i}": "".join(rng.choice(list("ABC"), rng.integers(1, 7))) for i in range(40)})
    options = {"tolerance": 0.3} if "tolerance" in attack.__kwdefaults__ else {}
    variants = [{"consecutive": True}, {"consecutive": False}] if attack is ra.location_sequence_risk else [options]
    for variant in variants:
        worst = attack(visits, k, force_instances=True, **variant).group_by("uid").agg(risk=pl.max("prob"))
        assert worst.sort("uid").equals(attack(visits, k, **variant))


def test_own_places_need_no_coordinates():
    stops = ra.Locations(pd.DataFrame({"stop_id": [30, 10, 20], "lat": [3.0, 1.0, 2.0], "lon": 0.0}))
    visits = pl.DataFrame({"uid": [1, 1, 2], "stop": pl.Series([10, 30, 10], dtype=pl.Int16)})
    options = {"locations": stops, "location_id_col": "stop"}
    assert crowds(ra.unique_location_risk(visits, 1, **options)) == [1, 2]
    listed = ra.home_work_risk(visits, force_instances=True, **options)
    assert listed.select("uid", "location_id", "lat").rows() == [(1, 10, 1.0), (1, 30, 3.0), (2, 10, 1.0)]
    with pytest.raises(ra.InputError, match="1 with place not in the catalogue"):
        ra.home_work_risk(visits.with_columns(stop=pl.Series([10.0, 30.0, 10.5])), **options)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.drop("uid"), {}, "set uid_col"),
        (lambda f: f.rename({"uid": "id"}), {}, "set uid_col"),
        (lambda f: f.with_columns(device_id=1), {}, "'uid' or 'device_id'"),
        (lambda f: f.with_columns(uid=pl.Series(["a", None])), {}, "1 with no person id"),
        (lambda f: f.with_columns(lat=pl.Series([95.0, float("nan")])), {}, "2 of 2 rows are unusable"),
        (lambda f: f.with_columns(datetime=pl.lit("soon")), {}, "2 with unreadable time"),
        (lambda f: f.to_pandas().assign(uid=[1, "a"]), {}, "mixes types"),
        (lambda f: f.lazy(), {}, "eager"),
        (lambda f: f.clear(), {}, "no rows"),
        (lambda f: f, {"targets": ["z"]}, "1 of the targets"),
        (lambda f: f, {"targets": "a"}, "list, array or series"),
        (lambda f: f, {"h3_resolution": 16}, "0 to 15"),
        (lambda f: f, {"time_precision": "1M"}, "time_precision"),
        (lambda f: f, {"time_precision": None}, "time_precision"),
        (lambda f: f, {"knowledge_length": 0}, "knowledge_length"),
        (lambda f: f, {"lat_col": "lng"}, "cannot serve twice"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ra.InputError, match=message):
        ra.location_time_risk(change(frame(a="AB")), **{"knowledge_length": 1, **options})


def test_too_many_instances_are_refused():
    with pytest.raises(ra.InputError, match="limit of 20,000,000 rows"):
        ra.location_risk(frame(a="ABC" * 300), 6, force_instances=True)


@pytest.mark.parametrize("options", [{}, {"consecutive": False}])
def test_past_the_work_limit_there_is_no_answer(options, monkeypatch):
    monkeypatch.setattr(shards, "WORK_LIMIT", 10)
    monkeypatch.setattr(shards, "WORK_LIMIT_PER_ITEM", 0)
    with pytest.raises(ra.WorkLimitError, match="no exact answer"):
        (ra.location_sequence_risk if options else ra.location_risk)(frame(a="ABCD", b="ABCD"), 2, **options)


def test_imports_are_paid_for_only_when_used():
    script = """
import sys, release_audit, release_audit.cli
assert not {"dagster", "numba", "polars"} & set(sys.modules)
release_audit.location_risk
assert "dagster" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_kept_cells_follow_the_positions_and_go_with_their_frame():
    frame = pd.DataFrame({"uid": [1, 2], "lat": [48.85, 48.85], "lng": [2.35, 2.35]})
    assert ra.location_risk(frame, 1)["risk"].tolist() == [0.5, 0.5]
    frame.loc[1, "lat"] = 48.86
    assert ra.location_risk(frame, 1)["risk"].tolist() == [1, 1]
    assert ra.location_risk(frame, 1, h3_resolution=2)["risk"].tolist() == [0.5, 0.5]
    assert len(last_cells._kept) == 1
    del frame
    gc.collect()
    assert not last_cells._kept
