"""The rules that make density private. Those about the ledger are in tests/forms/test_density.py."""

import json
import random
from datetime import date, timedelta

import h3
import numpy as np
import polars as pl
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.density_city import DensityCity
from benchmarks.workloads import domain_and_visits
from release_audit import AuditError, Locations
from release_audit.aggregates import check_mechanism, count_people, private_density
from release_audit.aggregates.density import baselines
from release_audit.aggregates.density.grid import MECHANISMS, Grid
from release_audit.aggregates.private import bounding
from release_audit.aggregates.private.accounting import rho_for
from release_audit.aggregates.private.bands import Estimate
from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.private.domain import covering_cells, public_domain
from release_audit.aggregates.private.selfcheck import check
from release_audit.aggregates.settings import DensitySettings
from release_audit.places.zones import read_zones
from release_audit.settings import Release
from release_audit.settings.checking import settings_as_policy
from release_audit.traces.generalise import generalise
from tests.scenes import CROWDED, MONDAY, visits

DOMAIN = {"bounds": [47.9, 1.9, 48.8, 3.1], "start": date(2026, 3, 2), "days": 1, "h3_resolution": 4}


def indexed(rows):
    placed = pl.DataFrame(rows, {"person": pl.UInt32, "place": pl.UInt32, "hour": int}, orient="row")
    placed = placed.with_columns(datetime=MONDAY + pl.duration(hours="hour"))
    return generalise(placed.drop("hour"), pl.DataFrame({"place": range(4)}), Release()).visits


def zones_file(path, boxes, key="name"):
    features = [
        {"type": "Feature", "properties": {"area": 1, key: name}, "geometry": shapely.box(*box).__geo_interface__}
        for name, box in boxes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("precision", ["hour", "week"])
def test_the_rows_are_the_domain_whatever_the_data(mechanism, precision):
    tables = [
        private_density(rows, epsilon=1, mechanism=mechanism, time_precision=precision, **DOMAIN)
        for rows in (CROWDED, visits((1, "H")))
    ]
    assert tables[0].drop("people").equals(tables[1].drop("people"))
    assert len(tables[0]) == len(covering_cells(DOMAIN["bounds"], 4, 1)) * (24 if precision == "hour" else 1)
    assert tables[0].columns == ["place", "datetime", "lat", "lng", "people"]
    assert tables[0]["people"].min() >= 0


def test_empty_cells_get_noise_that_no_seed_repeats():
    tables = []
    for _ in range(2):
        random.seed(0)
        np.random.seed(0)
        tables.append(private_density(visits((1, "A")), epsilon=1, mechanism="laplace", **DOMAIN)["people"])
    assert (tables[0] > 0).mean() > 0.3
    assert (tables[0] != tables[1]).mean() > 0.5


def test_repeats_count_once_and_the_bound_covers_the_whole_period():
    repeated = indexed([(0, 1, 0)] * 50 + [(1, 2, hour) for hour in range(24 * 20)])
    assert bounding.sampled_table(repeated, 30).sum(1).tolist() == [0, 1, 30, 0]
    assert bounding.sampled_table(indexed([(0, place, 0) for place in range(4)]), 30, one_at_a_time=True).sum() == 1


@settings(max_examples=50)
@given(
    st.sets(st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(0, 5)), min_size=1),
    st.tuples(st.booleans(), st.booleans()),
    st.floats(0.01, 10),
)
def test_clipped_sums_are_whole_numbers_to_which_nobody_adds_more_than_the_bound(rows, by, bound):
    everyone, rng = indexed(list(rows)), np.random.default_rng(0)
    weights, basis = rng.lognormal(size=4), rng.normal(size=(len(everyone.times), 3))
    total = bounding.clipped_sum(everyone, by, weights, basis, bound)
    assert total.dtype == np.int64
    for person in range(len(everyone.places)):
        own = everyone.keep(everyone.places.profile_of_items() == person)[0]
        part = bounding.clipped_sum(own, by, weights, basis, bound)
        assert np.linalg.norm(part) <= bounding.UNIT
        exact = np.zeros((4 if by[0] else 1, len(basis) if by[1] else 1, 3))
        np.add.at(exact, (own.places.item * by[0], own.time * by[1]), weights[own.places.item, None] * basis[own.time])
        assert part.ravel() == pytest.approx(
            exact.ravel() * bounding.UNIT / max(bound, np.linalg.norm(exact)), abs=1.01
        )
        total -= part
    assert not total.any()


def test_the_curator_draws_integers_at_the_stated_scale_and_never_overspends():
    assert rho_for(0.3, 1e-7) == pytest.approx(0.002054, abs=1e-6)
    curator, zeros = Curator(0.3, 1e-7), np.zeros(20_000, np.int64)
    curator.reserve_rho(0.5)
    gaussian, laplace = curator.gaussian(zeros, 2, 0.9), curator.laplace(zeros, 3, 0.5)
    assert (gaussian % 1 == 0).all() and (laplace % 1 == 0).all()
    assert gaussian.std() == pytest.approx(2 / np.sqrt(2 * 0.9 * rho_for(0.15, 1e-7)), rel=0.05)
    assert abs(laplace).mean() == pytest.approx(3 / 0.15, rel=0.05)
    for overspend in (lambda: curator.gaussian(zeros, 2, 0.11), lambda: curator.laplace(zeros, 1, 0.01)):
        with pytest.raises(AuditError, match="more than it was given"):
            overspend()


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_only_noisy_answers_shape_the_result(mechanism):
    """With the curator's answers fixed, two different cities must give the same table."""
    answers, tables = [], []

    class Replaying(Curator):
        asked = 0

        def answer(self, exact, *_):
            if self.asked == len(answers):
                answers.append(exact + np.random.default_rng(0).normal(size=exact.shape))
            self.asked += 1
            return answers[self.asked - 1].copy()

        gaussian = laplace = answer

        def choose(self, scores, *_):
            return self.answer(scores).argmax(1)

    for people, rough in ((20_000, True), (500, False)):
        domain, rows = domain_and_visits(DensityCity(people, rough=rough))
        tables.append(MECHANISMS[mechanism](rows, domain, Replaying(20, 1e-7)).figures)
    assert np.array_equal(*tables)


@pytest.mark.parametrize(("mechanism", "auc"), [("auto", 0.518), ("laplace", 0.515), ("fourier", 0.529)])
def test_the_self_check_finds_each_mechanism_at_its_own_value(mechanism, auc):
    found = check_mechanism(mechanism)
    assert found.passed
    assert (found.auc, found.expected_auc, found.ceiling) == pytest.approx((auc, auc, 0.574), abs=0.006)
    assert 0.99 < found.largest_contribution <= 1


@pytest.mark.parametrize("mechanism", ["auto", "laplace"])
def test_the_self_check_catches_halved_noise(mechanism, monkeypatch):
    draw = Curator.draw
    monkeypatch.setattr(Curator, "draw", lambda self, noise, exact: (draw(self, noise, exact) + exact) / 2)
    found = check_mechanism(mechanism)
    assert found.limit < found.auc < found.ceiling
    assert not found.passed


@pytest.mark.parametrize("settings", [("laplace", 1_000, 0), ("auto", 1_000, 1e-3), ("fourier", 0.001, 1e-30)])
def test_the_self_check_at_the_ends_of_the_range(settings):
    assert check_mechanism(*settings).passed


def test_the_self_check_catches_noise_for_one_visit_in_place_of_one_person():
    def measure(rows, _, curator):
        return Estimate(curator.laplace(bounding.sampled_table(rows, 30), 1, 1.0), {}, [])

    found = check(Grid(None, None, measure), 0.3, 1e-7)
    assert found.auc > found.ceiling + 0.2


def test_the_self_check_catches_a_missing_bound(monkeypatch):
    monkeypatch.setattr(baselines, "sampled_table", lambda rows, most, **_: bounding.sampled_table(rows, most))
    assert check_mechanism("fourier").largest_contribution > 1


@pytest.mark.parametrize(("rough", "most"), [(True, 0.75), (False, 0.9)])
def test_auto_beats_fourier(rough, most):
    domain, rows = domain_and_visits(DensityCity(100_000, rough=rough), merge=3)
    true = domain.exact(rows)
    # The noise has no seed, and some draws of `auto` are a sixth worse than the rest.
    auto, fourier = (
        np.mean([abs(MECHANISMS[name](rows, domain, Curator(1, 1e-7)).figures - true).sum() for _ in range(5)])
        for name in ("auto", "fourier")
    )
    assert auto < most * fourier


@pytest.mark.parametrize(
    "bounds", [[48.8, 2.2, 48.9, 2.5], [-17.1, 179.8, -16.9, -179.9], [78.1, 15, 78.3, 16], [-90, -180, 90, 180]]
)
def test_the_cells_cover_the_bounds(bounds):
    south, west, north, east = bounds
    resolution, rng = 1 if north == 90 else 7, np.random.default_rng(0)
    shares = np.vstack([rng.random((3_000, 2)), np.clip(rng.normal(0.5, 2, (3_000, 2)), 0, 1)])
    width = east - west if west < east else east - west + 360
    met = {int(h3.latlng_to_cell(south + y * (north - south), west + x * width, resolution), 16) for y, x in shares}
    cells = set(covering_cells(bounds, resolution, 1))
    assert met <= cells
    assert len(cells) < 1.1 * len(met)


@pytest.mark.parametrize(("start", "hours"), [(date(2026, 3, 29), 23), (date(2026, 10, 25), 25)])
def test_a_day_with_a_clock_change(start, hours):
    policy = settings_as_policy(DOMAIN | {"start": start, "timezone": "Europe/Paris"}, DensitySettings)
    assert len(public_domain(policy, None).times) == hours


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bounds": None}, "public domain"),
        ({"h3_resolution": 12}, "Lower h3_resolution"),
        ({"time_precision": "second", "days": 9999}, "limit"),
    ],
)
def test_a_missing_or_huge_domain(change, message):
    with pytest.raises(AuditError, match=message):
        private_density(CROWDED, epsilon=1, **DOMAIN | change)


def test_positions_fall_in_zones(tmp_path):
    zones = read_zones(
        zones_file(tmp_path / "z.json", {"b": (0, 0, 1, 1), "a": (1, 0, 2, 1), "c": (0.5, 0.5, 1.5, 2)}), None
    )
    points = np.vstack([np.random.default_rng(0).uniform(-0.2, 2.2, (20_000, 2)), [[0, 0], [2, 1], [1, 0.2], [1.5, 2]]])
    inside = np.array([shapely.intersects_xy(shape, *points.T) for shape in zones.shapes])
    expected = [int(row.argmax()) if row.any() else None for row in inside.T]
    assert zones.locate(pl.DataFrame(points, ["lng", "lat"]))[0].to_list() == expected
    assert zones.table["place"].to_list() == ["a", "b", "c"]


def test_towers_are_shared_among_zones_by_their_voronoi_cells(tmp_path):
    path = zones_file(tmp_path / "z.json", {"west": (0, 0, 1, 1), "east": (1, 0, 4, 1)})
    towers = Locations(pl.DataFrame({"id": ["a", "a2", "b"], "lat": 0.5, "lng": [0.5, 0.5, 3.5]}))
    assert read_zones(path, None).shares_of(towers.table).toarray() == pytest.approx(
        np.array([[0.5, 0.5, 1], [0.5, 0.5, 0]])
    )
    rows = pl.DataFrame({"uid": range(3_000), "datetime": MONDAY, "location_id": ["a", "a", "b"] * 1_000})
    settings = {"start": MONDAY.date(), "days": 1, "time_precision": "day", "mechanism": "laplace"}
    table = private_density(rows, epsilon=20, zones=path, locations=towers, **settings)
    assert dict(table.select("place", "people").rows()) == pytest.approx({"east": 2_000, "west": 1_000}, abs=40)


@pytest.mark.parametrize(
    ("boxes", "key", "message"),
    [
        ({"a": (4e5, 5e6, 5e5, 6e6)}, "name", "WGS 84"),
        ({"a": (0, 0, 0, 1)}, "name", "no area"),
        ({"=1+1": (0, 0, 1, 1)}, "name", "Rename"),
        ({"a": (0, 0, 1, 1)}, "quartier", "Set zone_id"),
        ({}, "name", "no features"),
    ],
)
def test_unusable_zones(tmp_path, boxes, key, message):
    with pytest.raises(AuditError, match=message):
        read_zones(zones_file(tmp_path / "z.json", boxes, key), None)


def test_with_a_large_budget_auto_is_near_the_true_counts():
    rows = visits((3_000, "ABCA"), (1_000, "DDE"), gap=timedelta(hours=3))
    table = private_density(rows, epsilon=20, **DOMAIN)
    both = table.join(count_people(rows, min_count=1, h3_resolution=4), ["place", "datetime"], "left").fill_null(0)
    assert (both["people"] - both["people_right"]).abs().sum() < 0.1 * both["people_right"].sum()
