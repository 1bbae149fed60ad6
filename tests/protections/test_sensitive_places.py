import numpy as np
import polars as pl
import pytest

from release_audit.anonymity import attribute_inference
from release_audit.core.errors import InputError, PolicyError
from release_audit.places import Cells, Locations, Rectangles, as_places, distance_m
from release_audit.places.geography import positions_near
from release_audit.places.sensitive import check_ids, sensitive_among, unmatched
from release_audit.policy.loading import as_policy
from tests.scenes import PLACES, visits

METRE = 1 / 111_195  # of latitude, in degrees
STOPS = Locations(pl.DataFrame({"stop_id": ["clinic", "depot", "mill"]}))


def declaring(*places, radius_m=100, **sections):
    return as_policy({"inference": {"places": list(places), "radius_m": radius_m}, **sections}, "").inference


def scattered(pin, metres):
    north, east = np.random.default_rng(0).uniform(-metres, metres, (2, 20_000)) * METRE
    lng = (pin[1] + east / np.cos(np.radians(pin[0])) + 180) % 360 - 180
    positions = pl.DataFrame({"lat": pin[0] + north, "lng": lng, "a": pin[0], "b": pin[1]})
    return positions.with_columns(away=distance_m("lat", "lng", "a", "b"))


@pytest.mark.parametrize("pin", [[48.2, 2.3], [-70.0, 179.9999]])
@pytest.mark.parametrize(("resolution", "radius_m"), [(0, 100), (8, 500), (10, 100), (11, 10)])
def test_a_pin_takes_the_cells_that_it_touches_and_no_others(pin, resolution, radius_m):
    positions, limits = scattered(pin, 3 * radius_m), declaring(pin, radius_m=radius_m)
    assert sorted(positions_near(positions, pin, radius_m)) == (positions["away"] <= radius_m).arg_true().to_list()
    place, places = Cells(resolution).locate(positions)
    closest = positions.group_by(place).agg(pl.min("away")).sort("place")["away"].to_numpy()
    touched = sensitive_among(places, Cells(resolution), limits)
    assert touched[closest <= radius_m].all()
    assert not touched[closest > 1.2 * radius_m].any()


def test_a_pin_takes_the_rectangles_that_it_touches():
    edges = [(-1, 179, 1, -179), (90 * METRE, 179, 1, -179), (110 * METRE, 179, 1, -179)]
    edges += [(-1, -180 + 90 * METRE, 1, -179), (-1, -180 + 110 * METRE, 1, -179), (-1, 179, 1, 180 - 90 * METRE)]
    boxes = pl.DataFrame(edges, dict.fromkeys(["south", "west", "north", "east"], float), orient="row")
    touched = sensitive_among(as_places(boxes), Rectangles(), declaring([0.0, 180.0]))
    assert touched.tolist() == [True, True, False, True, False, True]


def test_each_place_must_match_a_visit():
    rows, (lat, lng) = visits((1, "AC")), PLACES["C"]
    assert unmatched(rows, declaring([lat + 20 * METRE, lng]), None) is None
    assert "matches entry 2 of" in unmatched(rows, declaring([lat, lng], [lng, lat]), None)
    assert "radius_m (10)" in unmatched(rows, declaring([lat + 20 * METRE, lng], radius_m=10), None)


def test_ids_must_be_known_and_visited():
    rows, own = pl.DataFrame({"location": [0, 2, 0]}), {"release": {"locations": "stops.csv"}}
    with pytest.raises(PolicyError, match=r"lacks: .Clinic.\. Did you mean .clinic"):
        check_ids(declaring("mill", "Clinic", **own), STOPS)
    assert sensitive_among(STOPS.table, STOPS, declaring("clinic", **own)).tolist() == [True, False, False]
    assert "entry 2" in unmatched(rows, declaring("clinic", "depot", **own), STOPS)
    assert "entry 1" in unmatched(rows, declaring("Clinic", input={"location_id_col": "stop"}), STOPS)


def test_the_library_refuses_a_place_that_matches_nothing():
    rows = pl.DataFrame({"uid": [1, 1, 2], "location_id": ["mill", "clinic", "court"]})
    with pytest.raises(InputError, match="1 of the sensitive places"):
        attribute_inference(rows, ["clinic", "Court"], 1)


def test_the_gate_sees_a_pin_that_is_a_little_off_and_blocks_one_that_is_far_off(scene):
    (lat, lng), suppress = PLACES["C"], "[release]\nsuppress = true\n"
    near = f"[inference]\nplaces = [[{lat + 40 * METRE}, {lng}]]\n"
    assert scene.policy(near).extract(visits((20, "ABC"), (60, "A"))).run() == "blocked"
    assert scene.verdict["attackers"]["inference_risk"]["confidence"] == 1
    assert scene.policy(f"{suppress}[inference]\nplaces = [[{lng}, {lat}]]").run() == "blocked"
    assert scene.verdict["reasons"][0].startswith("Inference is unmeasured")
    assert scene.policy(suppress + near).run() == "published"
    assert scene.release["place"].n_unique() == 2
