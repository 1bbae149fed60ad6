"""What the report and the folder say, against the table that was published."""

import json
import re
from datetime import timedelta

import polars as pl
import pytest

from release_audit.aggregates.settings import Aggregate
from release_audit.cli.display import show_verdict
from release_audit.core.wording import against_limit, guarantee, share
from release_audit.report.series import lines_of
from tests.report.releases import FORMS, GROUPS, LYON, PARIS, UNLIMITED, paper, released, text_of, travellers
from tests.scenes import MONDAY

EVERYONE = travellers(*GROUPS)
TRIPS = len(EVERYONE) - EVERYONE["uid"].n_unique()


@pytest.mark.parametrize("form", FORMS)
def test_the_period_size_and_columns_are_those_of_the_table(form):
    scene = released(form)
    table, report, note = scene.release, text_of(scene.report), paper(scene, "METHODS.md")
    about = json.loads(paper(scene, "datapackage.json"))["release_audit"]
    first, last = about["period"].values()
    assert first <= str(table["datetime"].min().date()) <= str(table["datetime"].max().date()) <= last
    period = "2026-03-02 to 2026-03-03" if "days" in FORMS[form] else "2026-03-02"
    assert f"Period {period} (UTC)" in report and f"**Period:** {period}," in note
    assert f"The table {len(table):,} rows" in report
    assert re.findall(r"^\| `(\w+)` \|", note, re.MULTILINE) == table.columns
    assert about["biases"] and all(bias in note and bias.replace("`", "") in report for bias in about["biases"])
    assert "**Licence:** CC-BY-4.0\n- **Contact:** open_data@example.org" in note
    if "bounds" in FORMS[form]:
        assert "45.6°N to 49°N, 2°E to 5°E" in report and "45.6°N to 49°N, 2°E to 5°E" in note
    else:  # The lone traveller's place, in the north-east, must not show in the extent.
        south, west, north, east = about["extent"]
        assert south < LYON["G"][0] + 0.05 and west < PARIS["C"][1] + 0.05 and east > LYON["G"][1] - 0.05
        assert north < PARIS["E"][0] - 0.01


@pytest.mark.parametrize("form", list(FORMS)[:5])
def test_what_is_kept_is_what_the_table_has(form):
    scene = released(form)
    table, report = scene.release, text_of(scene.report)
    kept = len(table) if "uid" in table else table.select("^(people|trips)$").sum().item()
    of, total = ("trips", TRIPS) if "origin" in table else ("visits", len(EVERYONE))
    assert f"Kept {share(kept / total)} of {of}" in report
    people = {"trajectories": table.get_column("uid", default=pl.Series()).n_unique(), "counts": 326, "flows": 310}
    assert form not in people or f"rows, with {people[form]} people" in report


@pytest.mark.parametrize("form", FORMS)
def test_every_map_can_be_located_and_has_both_cities(form):
    report = released(form).report
    maps = [text_of(figure) for figure in re.findall(r"(?s)<figure><svg.*?<figcaption>", report) if "°N" in figure]
    assert maps and all(re.search(r"°E .*\d+ k?m .*GeoNames", each) for each in maps)
    assert all("Paris" in each and "Lyon" in each for each in maps[-1:])
    assert ('class="flow"' in report) == (form in ("flows", "trips", "synthetic_trips"))
    assert report.count("<figure><svg") == len(re.findall(r'role="img" aria-label="[^"]{20,}"', report))


def test_the_folder_of_trips_has_the_map_of_the_report():
    assert paper(released("trips"), "map.svg") in released("trips").report


@pytest.mark.parametrize("form", ["density", "synthetic_trips"])
def test_a_private_release_leads_with_its_guarantee(form):
    scene, promise = released(form), "Adding or removing any one person changes the odds"
    assert f"Passed {promise}" in text_of(scene.report) and f"# Methods\n\n{promise}" in paper(scene, "METHODS.md")
    assert "AUC" not in scene.report and "Kept" not in scene.report
    assert "at most 1.35, but for a chance of 1 in 10,000,000." in guarantee(0.3, 1e-7, "person")
    assert "at most e to the power of 1000." in guarantee(1000, 0, "trip")


def test_trips_are_as_wide_as_their_rows_and_not_as_fine_as_the_policy(scene):
    apart = pl.col("lat") + pl.col("uid").str.slice(1).cast(int) % 4 * 0.003
    scene.policy(f"[release]\nform = 'trips'\n{UNLIMITED}").extract(travellers((40, "AF")).with_columns(apart)).run()
    assert {int(cell[1], 16) for cell in scene.release["origin"]} < {*range(9)}
    assert "402 m" not in re.search("Form:.*", note := paper(scene, "METHODS.md"))[0]
    assert "Of its trips, 100% have an end in a wider place" in note


def test_single_cells_are_not_called_large_rectangles_and_cells_are_not_called_equally_likely(scene):
    scene.policy("[release]\nform = 'cloaked'\npartitioning = 'iip'\ncell_m = 1000\n[gate]\nmax_risk = 1.0")
    assert scene.extract(travellers((25, "AAABBCDEFG"))).run() == "published"
    single = ((scene.release["north"] - scene.release["south"]) < 0.0095) & (
        (scene.release["east"] - scene.release["west"]) < 0.016
    )
    sizes = f"of 1.0 km ({share(single.mean())} of rows are no larger than a cell)"
    assert 0 < single.mean() < 1 and sizes in text_of(scene.report) and sizes in paper(scene, "METHODS.md")
    assert "likelier" not in paper(scene, "METHODS.md")
    assert "busiest cell, and names it, is right for 100% of visits" in text_of(released("cloaked").report)


def test_nothing_is_kept_where_suppression_leaves_nothing(scene, capsys):
    verdict = scene.policy("[release]\nsuppress = true").extract(travellers((12, "AB"))).audit()
    report = text_of(scene.report)
    assert "leaves nothing" in report and "Kept Nothing." in report and "The table no rows" in report
    assert "What a recipient can answer" not in report and "This candidate" not in report
    show_verdict(verdict)
    assert "Candidate: no rows" in capsys.readouterr().out


def test_rows_outside_the_period_are_not_kept(scene):
    scene.policy("[release]\nstart = 2026-03-02\ndays = 1").extract(travellers((25, "ABAB"), gap=timedelta(days=1)))
    assert scene.run() == "published" and len(scene.release) == 25
    assert "Kept About 25% of the extract. Of the extract, 75% lies outside" in text_of(scene.report)


def test_one_time_bucket_has_no_correlation_and_no_time_axis(scene):
    scene.policy(f"[release]\nform = 'counts'\ntime_precision = 'year'\n{UNLIMITED}").extract(travellers((30, "AB")))
    assert scene.run() == "published"
    assert "correlation" not in scene.report and "true and released" not in scene.report
    assert "Period 2026-01-01 to 2026-12-31 (UTC), by the dates of its time buckets" in text_of(scene.report)


def test_no_line_has_more_people_than_there_are_and_the_middle_one_is_in_the_middle():
    hours = pl.datetime_range(MONDAY, MONDAY + timedelta(hours=999), "1h", eager=True, time_zone="UTC")
    sizes = pl.DataFrame({"series": range(5), "true": [500, 490, 30, 20, 10]})
    cells = sizes.join(hours.to_frame("datetime"), how="cross").with_columns(released="true")
    total, busiest, middle = lines_of(cells, Aggregate(), "people", "place")
    assert [set(line.points["true"]) for line in (total, busiest, middle)] == [{1050}, {500}, {30}]
    assert "people" not in total.figure.lower() and "number 3 of the 5" in middle.caption
    assert all(f"{hours[at]:%Y-%m-%d %H}" == f"{label} 00" for at, label in total.times.items())


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        (("1/l", 1, 0.5, False), "fewest different values 1; needs 2"),
        (("max_risk", 1 / 3, 0.34, True), "smallest crowd 3; needs 3"),
        (("AUC", 0.748, 0.6, False), "guesses right 74.8% of the time; limit 60%"),
        (("AUC", 0.60004, 0.6, False), "guesses right 60.004% of the time; limit 60%"),
        (("figures", 2, 0, False), "figures 2 > 0"),
    ],
)
def test_a_figure_is_plain_and_never_rounded_to_its_limit(figures, words):
    assert against_limit(*figures) == words


def test_the_terminal_gives_the_decision_first_and_in_plain_words(scene, capsys):
    show_verdict(scene.extract(travellers((25, "AB"), (1, "AE"))).audit())
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].startswith("Blocked: Someone who knows")
    assert any(re.search(r"knows home and work +failed +smallest crowd 1; needs 20", line) for line in lines)


@pytest.mark.parametrize("form", ["counts", "flows", "trips"])
def test_a_table_without_rows_keeps_nothing_and_has_no_period(scene, form):
    assert scene.policy(f"[release]\nform = '{form}'").extract(travellers((12, "AB"))).run() == "blocked"
    report = text_of(scene.report)
    assert "Period None is set, and the table has no rows. Bounds None are set. Kept Nothing." in report


@pytest.mark.parametrize("form", ["flows", "trips", "synthetic_trips"])
def test_trips_that_are_steps_between_visits_are_called_so(form):
    assert "the step from one record of a person to their next" in paper(released(form), "METHODS.md")
