import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import shapely

from release_audit.cloaking import dense_areas
from release_audit.cloaking.grid import Grid
from release_audit.gate.verify import verify_release
from release_audit.places import EDGES
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, MONDAY, RISKY, Scene, visits

CLOAKED = "[release]\nform = 'cloaked'\n"
LAX = "\n[gate]\nmax_risk = 1\n"
NEXT_WEEK = MONDAY + timedelta(7)


def test_a_common_tiling_is_published_and_passes_again_as_given(scene, tmp_path):
    assert scene.policy(CLOAKED).extract(CROWDED).run() == "published"
    folder = scene.home.published / scene.key
    assert scene.release.columns == ["uid", "datetime", *EDGES]
    assert scene.release.equals(scene.release.sort(pl.all()))
    assert scene.verdict["attackers"]["intersection_risk"]["fewest_cells"] == 16
    assert verify_release(folder, Ledger(scene.home)) == []
    assert len(dense_areas(pl.read_csv(folder / "data.csv"), min_count=25)) == 2 * 16
    assert "False positives" in scene.report and "the best" in scene.report
    assert Scene(tmp_path / "fresh").policy(CLOAKED).extract(pl.read_csv(folder / "data.csv")).run() == "published"


def test_exact_positions_given_as_rectangles_are_blocked(scene):
    rows = CROWDED.select("uid", "datetime", south="lat", west="lng", north="lat", east="lng")
    assert scene.policy(CLOAKED + "partitioning = 'iip'").extract(rows).run() == "blocked"
    assert scene.verdict["deciding_attacker"] == "intersection_risk"


def test_the_geojson_has_the_same_rows_and_is_cut_at_the_date_line(scene):
    rows = visits((40, "AB")).with_columns(lng=179.9999, kind=pl.lit('a "b", c'))
    assert scene.policy(CLOAKED + "partitioning = 'irp'\n[attributes.kind]" + LAX).extract(rows).run() == "published"
    features = json.loads((scene.home.published / scene.key / "data.geojson").read_bytes())["features"]
    assert {feature["geometry"]["type"] for feature in features} == {"Polygon", "MultiPolygon"}
    for feature, (uid, time, south, west, north, east, kind) in zip(features, scene.release.rows(), strict=True):
        assert feature["properties"] == {"uid": uid, "datetime": time.isoformat(), "kind": kind}
        assert shapely.geometry.shape(feature["geometry"]).area == pytest.approx(
            (north - south) * ((east - west) % 360)
        )


def test_an_individual_tiling_is_a_fingerprint(scene):
    assert scene.policy(CLOAKED + "partitioning = 'irp'").extract(CROWDED).run() == "blocked"
    attackers = scene.verdict["attackers"]
    assert attackers["intersection_risk"]["passed"] and attackers["location_risk"]["smallest_crowd"] == 1


def test_suppression_works_on_rectangles(scene):
    assert scene.policy(CLOAKED).extract(RISKY).run() == "blocked"
    assert scene.policy(CLOAKED + "suppress = true").run() == "published"
    assert len(CROWDED) <= len(scene.release) < len(RISKY)


def test_random_cloaking_is_blocked_though_everyone_is_in_a_crowd(scene):
    rows = visits((30, "AAAA")).with_columns(shift=pl.Series(np.tile([0, 0.003, 0.006, 0.009], 30)))
    south, west = pl.col("lat") - pl.col("shift"), pl.col("lng") - pl.col("shift")
    rows = rows.select("uid", "datetime", south=south, west=west, north=south + 0.012, east=west + 0.012)
    assert scene.policy(CLOAKED).extract(rows).materialize(checks=False) == "blocked"
    assert [name for name, result in scene.verdict["attackers"].items() if not result["passed"]] == [
        "intersection_risk"
    ]
    assert scene.published == []


@pytest.mark.parametrize("partitioning", ["irp", "iip"])
def test_partitions_stay_the_same_across_runs_and_releases(scene, partitioning):
    scene.policy(f"{CLOAKED}partitioning = '{partitioning}'{LAX}").extract(visits((30, "AB")))
    assert [scene.run(), scene.run()] == ["published"] * 2
    first = scene.release.select(EDGES).sort(EDGES)
    assert scene.extract(visits((30, "AB"), start=NEXT_WEEK)).run() == "published"
    assert scene.release.select(EDGES).sort(EDGES).equals(first)
    assert scene.verdict["attackers"]["intersection_risk"]["earlier_releases"] == 1


@pytest.mark.parametrize("change", ["partitioning = 'irp'", "cell_m = 190", "max_location_probability = 0.25"])
def test_another_partition_is_intersected_with_the_earlier_release(scene, change):
    assert scene.policy(CLOAKED + LAX).extract(visits((30, "ABCD"))).run() == "published"
    assert scene.policy(CLOAKED + change + LAX).extract(visits((30, "ABCD"), start=NEXT_WEEK)).run() == "blocked"
    assert scene.verdict["deciding_attacker"] == "intersection_risk"


def test_a_new_private_place_is_left_out_and_never_published_exact(scene):
    scene.policy(f"{CLOAKED}partitioning = 'iip'{LAX}").extract(visits((5, "AB"))).run()
    assert scene.extract(visits((5, "AACC"), start=NEXT_WEEK)).run() == "published"
    assert (scene.verdict["input"]["left_out"], len(scene.release)) == (10, 10)
    assert Grid().size(scene.release).min() >= 16


def test_levels_from_a_table_and_points_outside_the_grid(scene):
    (scene.home.root / "levels.csv").write_text("User ID;max_location_probability\nu3;0,01\nu4;\n")
    rows = pl.concat([CROWDED, visits((1, "A")).with_columns(lat=88.0)])
    assert scene.policy(CLOAKED + "privacy_levels = 'levels.csv'").extract(rows).run() == "published"
    assert Grid().size(scene.release).min() >= 100
    assert scene.verdict["input"]["quarantine_reasons"] == {"outside the grid": 1}
    assert "levels.csv" not in (scene.home.published / scene.key / "datapackage.json").read_text()
    assert scene.policy(CLOAKED + "max_location_probability = 1e-9").run() == "unusable"


def test_a_rectangle_with_too_few_reachable_cells_is_left_out(scene):
    land = pl.DataFrame({"lat": np.arange(47.95, 48.15, 0.001)}).join(
        pl.DataFrame({"lng": np.arange(1.95, 2.2, 0.002)}), how="cross"
    )
    land.write_parquet(scene.home.root / "land.parquet")
    assert scene.policy(CLOAKED + "prior = 'land.parquet'").extract(CROWDED).run() == "published"
    assert (scene.verdict["input"]["left_out"], len(scene.release)) == (50, 60)


def test_sensitive_places_and_relinking_see_rectangles(scene):
    assert scene.policy(CLOAKED + "[inference]\nplaces = [[48.0, 2.0]]").extract(CROWDED).run() == "blocked"
    assert scene.verdict["deciding_attacker"] == "inference_risk"
    assert scene.policy("").run() == "published"
    assert scene.policy(CLOAKED).extract(visits((20, "ABA"), (25, "CD"), start=NEXT_WEEK)).run() == "published"
    assert "earlier release" in scene.verdict["attackers"]["relinking_risk"]["finding"]
