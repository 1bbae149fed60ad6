"""Trips through the gate, and the places and periods that all aggregates share."""

import json
from datetime import timedelta

import polars as pl
import pytest
import shapely

from release_audit.core.errors import GateError
from release_audit.forms.trips import Trips
from tests.forms.test_lying import altering, audit  # noqa: F401
from tests.trip_tables import BY_TRIP, STOPS, crowds, trips

RIDES = crowds((60, "AC", 0), (40, "CA", 9), (16, "AD", 2), (16, "BD", 2))
TRIAL = "[release]\nform = 'trial'"


def write_zones(scene):
    features = [
        {
            "type": "Feature",
            "properties": {"id": name, "name": f"={name}", "side": "South" if name in "AB" else "North"},
            "geometry": shapely.geometry.mapping(shapely.Point(lng, lat).buffer(0.001, 1)),
        }
        for name, (lat, lng) in STOPS.items()
    ]
    (scene.home.root / "zones.json").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return "[release]\nzones = 'zones.json'\n"


def test_zones_widen_through_their_hierarchy_and_the_folder_spreads_them_again(scene):
    assert scene.policy(write_zones(scene) + "hierarchy = ['side']").extract(RIDES).run() == "published"
    assert scene.release["origin", "destination", "trips"].rows() == [
        ("A", "C", 60),
        ("C", "A", 40),
        ("side: South", "D", 32),
    ]
    folder = scene.home.published / scene.key
    flows, load = pl.read_csv(folder / "flows.csv"), pl.read_csv(folder / "load.csv")
    assert set(flows["origin"]) == set("ABC") and flows["trips"].sum() == pytest.approx(132) == load["trips"].sum()
    assert pl.read_csv(folder / "places.csv").filter(place="B")["name", "within"].row(0) == ("'=B", "side: South")


@pytest.mark.parametrize("form", ["counts", "flows"])
def test_other_aggregates_take_zones_and_say_what_they_hide(scene, form):
    rare = (("EA", "AB", "BE", "DE")[n % 4] for n in range(40))
    table = crowds((200, "AC", 0), *((1, route, n) for n, route in enumerate(rare, 1)))
    assert scene.policy(write_zones(scene) + f"form = '{form}'").extract(table).run() == "published"
    folder = scene.home.published / scene.key
    hidden = json.loads((folder / "datapackage.json").read_text())["release_audit"].get("hidden")
    assert hidden == {"counts": None, "flows": 40}[form]  # Someone has two of the 80 hidden visits: too many to round.
    assert {
        each["properties"]["place"] for each in json.loads((folder / "places.geojson").read_text())["features"]
    } == {"A", "C"}


def test_months_follow_each_other_and_a_trip_belongs_where_it_starts(scene):
    scene.policy(BY_TRIP + "[release]\nmonths = 1\nadvance = 'name'")
    late = crowds((30, "AC", 30 * 24 - 9)).with_columns(pl.col("end_time") + timedelta(hours=2)).drop("rider_id")
    assert scene.extract(late, "JC-202603-trips.csv").run() == "published"
    assert scene.extract(crowds((30, "AC", 30 * 24 - 8)).drop("rider_id"), "JC-202604-trips.csv").run() == "published"
    assert len(scene.published) == 2


def test_a_correction_that_adds_one_trip_is_blocked(scene):
    assert scene.extract(RIDES).run() == "published"
    again = pl.concat([RIDES, trips([(999, "AC", 0)])])
    verdict = (
        scene.policy("[gate]\nallow_overlap = 'A late trip'\nmax_membership_auc = 1.0")
        .extract(again, "again.csv")
        .audit()
    )
    assert not verdict.attackers["difference_risk"].passed and not verdict.passed


def test_small_rows_that_a_policy_asks_for_are_blocked(scene):
    verdict = scene.policy("[release]\nmin_count = 5\n[gate]\nmax_membership_auc = 1.0").extract(RIDES).audit()
    assert (verdict.passed, verdict.deciding_attacker) == (False, "trip_crowd_risk")
    assert verdict.attackers["trip_crowd_risk"].people_at_risk == 32


def test_trips_to_a_sensitive_place_are_not_counted(scene):
    assert scene.policy(f"[inference]\nplaces = [{list(STOPS['D'])}]").extract(RIDES).run() == "published"
    assert scene.release["trips"].sum() == 100


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda table: table.with_columns(pl.col("trips") + 1), "not those of the trips"),
        (lambda table: pl.concat([table, table[0]]), "a row twice"),
        (lambda table: table.with_columns(pl.col("datetime") + timedelta(seconds=1)), "not among those allowed"),
        (lambda table: table.with_columns(rider=pl.lit("r1")), "other columns"),
    ],
)
def test_the_gate_reads_the_table_for_itself(audit, change, fault):  # noqa: F811
    with pytest.raises(GateError, match=fault):
        audit(altering(Trips, lambda table, _: change(table)), RIDES, TRIAL)
