"""Two releases of one period, the second with a reason."""

import polars as pl
import pytest

from release_audit.aggregates.difference import Side, changed_crowds
from tests.scenes import visits

REASON = "\n[gate]\nallow_overlap = 'A correction'"
COUNTS, SUPPRESS = "[release]\nform = 'counts'\n", "[release]\nsuppress = true\n"
WEEK = visits((45, "ABA"), (20, "CD"))


def without(*people):
    return WEEK.filter(~pl.col("uid").is_in([f"u{n}" for n in people]))


def renumbered(rows):
    return rows.with_columns(uid="x" + pl.col("uid"))


@pytest.mark.parametrize(
    ("first", "second", "rows", "finding"),
    [
        ("", "", without(0), "as few as 1"),
        ("[release]\nform = 'cloaked'", "[release]\nform = 'cloaked'", renumbered(without(0)), "as few as 1"),
        (SUPPRESS, SUPPRESS, without(64), "as few as 1"),  # The whole crowd of 20 goes with them.
        (COUNTS, "", without(0), "as few as 1"),
        ("", "[release]\nh3_resolution = 8", without(0), "up to 100% of the time"),
        (COUNTS, COUNTS + "time_precision = 'day'", renumbered(without(0)), "unmeasured"),
    ],
)
def test_one_rider_less_is_blocked(scene, first, second, rows, finding):
    assert scene.policy(first).extract(WEEK, "first.csv").run() == "published"
    assert scene.policy(second + REASON).extract(rows, "second.csv").run() == "blocked"
    result = scene.verdict["attackers"]["difference_risk"]
    assert not result["passed"] and finding in result["finding"]


def test_a_whole_crowd_less_is_published_unless_the_first_visits_are_gone(scene):
    scene.extract(WEEK, "first.csv").run()
    memory = scene.folder / "released.parquet"
    away = memory.rename(scene.home.root / "away")
    assert scene.policy(REASON).extract(without(*range(20)), "second.csv").run() == "blocked"
    away.rename(memory)
    assert scene.run() == "published"
    assert scene.verdict["attackers"]["difference_risk"]["value"] == 1 / 20


def side(*groups):
    paths = [path for people, path in groups for _ in range(people)]
    rows = [(n, str(n), time, place) for n, path in enumerate(paths) for time, place in enumerate(path)]
    return Side(pl.DataFrame(rows, ["person", "uid", "datetime", "place"], orient="row"))


def test_a_whole_trace_can_differ_by_one_where_every_cell_differs_by_many():
    earlier, later = side((20, "ABA"), (20, "AB"), (20, "ABA"), (1, "AB")), side((20, "ABA"), (20, "AB"))
    assert sorted(changed_crowds(earlier, later, later)) == [1, 20, 20, 21, 21]
    assert changed_crowds(earlier, earlier, earlier).is_empty()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("time_precision = '2d'\nstart = 2026-03-02\ndays = 4", "time_precision = '2d'\nstart = 2026-03-01\ndays = 4"),
        ("time_precision = 'day'", "time_precision = 'day'\n[input]\ntimezone = 'Europe/Paris'"),
    ],
)
def test_one_rider_less_is_blocked_though_the_buckets_have_shifted(scene, first, second):
    rows = visits((20, "AB"), (25, "CD"))
    assert scene.policy(f"[release]\n{first}").extract(rows, "first.csv").run() == "published"
    scene.policy(f"[release]\n{second}\n[gate]\nallow_overlap = 'A correction'").extract(
        rows.filter(pl.col("uid") != "u44")
    )
    assert scene.run() == "blocked"
    assert not scene.verdict["attackers"]["difference_risk"]["passed"]


def test_one_rider_less_is_blocked_though_the_stops_are_renamed(scene):
    rows, policy = visits((20, "AB"), (25, "CD")), "[input]\nlocation_id_col = 'stop'\n"
    rows = rows.select("uid", "datetime", stop=pl.format("s{}", pl.col("lat").rank("dense")))
    assert scene.policy(policy).extract(rows, "first.csv").run() == "published"
    scene.policy(policy + "[gate]\nallow_overlap = 'A correction'")
    renamed = rows.filter(pl.col("uid") != "u44").with_columns(stop="new" + pl.col("stop"))
    assert scene.extract(renamed).run() == "blocked"
    assert not scene.verdict["attackers"]["difference_risk"]["passed"]
