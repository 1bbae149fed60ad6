import re

import polars as pl

from release_audit.cli.suggest import suggest_and_show
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, RISKY


def test_a_blocked_release_has_a_report_that_suggestions_join(scene, tmp_path):
    scene.extract(RISKY).materialize()
    assert "<h1>Blocked</h1>" in scene.report
    assert "narrows 1 of 46 people" in scene.report
    assert "first extract" in scene.report
    assert 'id="forms"' not in scene.report
    suggest_and_show(scene.home, tmp_path / "week.csv", None)
    assert "suppress = true" in scene.report


def test_a_published_release_is_compared_with_the_last_extract(scene):
    scene.extract(RISKY, "first.csv").materialize()
    scene.extract(CROWDED, "second.csv").materialize()
    assert "<h1>Passed</h1>" in scene.report
    assert "was blocked under the same policy. People went from 46 to 45" in scene.report
    assert scene.verdict["candidate_sha256"] in scene.report


def test_it_loads_nothing_and_maps_no_small_group(scene):
    scene.extract(RISKY).materialize()
    assert not re.findall(r"<script|<link|<img|src=|href=\"(?!#)|url\((?!#)", scene.report)
    # Five areas have visits, but only one person went to the fifth.
    assert len(re.findall(r'class="place"', scene.report)) == 2 * 4


def test_places_without_positions_have_no_map(scene):
    (scene.home.root / "stops.csv").write_text("id\n<q>1\n2\n")
    table = CROWDED.select(
        "uid", "datetime", place=pl.when(pl.col("lat") < 48.15).then(pl.lit("<q>1")).otherwise(pl.lit("2"))
    )
    assert scene.policy("[release]\nlocations = 'stops.csv'").extract(table).materialize() == "published"
    assert "There is no map" in scene.report
    assert "<q>1" not in scene.report


def test_every_verdict_keeps_its_own_report(scene):
    scene.extract(RISKY).materialize()
    first = (scene.folder / scene.verdict["report"]).read_text()
    scene.policy("[release]\nsuppress = true").materialize()
    reports = [(scene.folder / verdict.report).read_text() for verdict in Ledger(scene.home).verdicts()]
    assert reports == [first, scene.report]
    assert ["Blocked:" in report for report in reports] == [True, False]
