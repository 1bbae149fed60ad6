from collections import defaultdict
from datetime import timedelta
from itertools import pairwise

import h3
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from release_audit import AuditError, Locations
from release_audit.aggregates import accuracy, count_flows, count_people
from tests.scenes import MONDAY, PLACES, visits

KEY = b"sixteen bytes or more"
CELL = {name: h3.latlng_to_cell(*position, 12) for name, position in PLACES.items()}


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 8), st.sampled_from("ABC")), min_size=1), st.integers(1, 3))
def test_against_sets_of_people(rows, min_count):
    frame = pl.DataFrame(
        [(uid, MONDAY + timedelta(minutes=20 * step), *PLACES[place]) for uid, step, place in rows],
        ["uid", "datetime", "lat", "lng"],
        orient="row",
    )
    counts, flows = defaultdict(set), defaultdict(set)
    ordered = sorted(dict.fromkeys((uid, step, CELL[place]) for uid, step, place in rows), key=lambda row: row[:2])
    for uid, step, cell in ordered:
        counts[cell, MONDAY.hour + step // 3].add(uid)
    for (uid, step, cell), (other, _, next_cell) in pairwise(ordered):
        if uid == other and cell != next_cell:
            flows[cell, next_cell, MONDAY.hour + step // 3].add(uid)
    for count, expected in [(count_people, counts)] + [(count_flows, flows)] * bool(flows):
        table = count(frame, min_count=min_count).drop("lat", "lng", strict=False)
        assert table.with_columns(pl.col("datetime").dt.hour()).rows() == sorted(
            (*key, len(people)) for key, people in expected.items() if len(people) >= min_count
        )


def test_other_frames_and_own_places():
    frame = visits((3, "AB")).select("uid", "datetime", location_id=(pl.col("lat") > 48.05).cast(int)).to_pandas()
    table = count_people(frame, min_count=3, locations=Locations(pl.DataFrame({"id": [0, 1, 2]})), time_precision="day")
    assert table[["place", "people"]].values.tolist() == [["0", 3], ["1", 3]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"h3_resolutoin": 3}, "Did you mean .h3_resolution"),
        ({"min_count": 0}, "min_count"),
        ({"sticky_key": b"x"}, "16"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(AuditError, match=message):
        count_people(visits((3, "AB")), **arguments)


def test_sticky_noise_repeats_for_the_same_people_and_has_two_layers():
    crowd = visits((30, "A" * 1500))
    first = count_people(crowd, min_count=3, sticky_key=KEY)
    # Other people elsewhere, and another order, are the same question.
    again = pl.concat([visits((9, "B")).with_columns(uid="a" + pl.col("uid")), crowd.reverse()])
    assert count_people(again, min_count=3, sticky_key=KEY).filter(place=CELL["A"]).equals(first)
    assert not count_people(crowd, min_count=3, sticky_key=KEY * 2).equals(first)
    # With one set of people throughout, only the label's layer varies. Rounding adds 1/12.
    assert first["people"].var() == pytest.approx(1 + 1 / 12, abs=0.15)
    strangers = crowd.with_columns(uid=pl.format("{} {}", "uid", "datetime"))
    noisy = count_people(strangers, min_count=3, sticky_key=KEY)["people"]
    assert (noisy.mean(), noisy.var()) == pytest.approx((30, 2 + 1 / 12), abs=0.25)


@pytest.mark.parametrize(("people", "shown"), [(2, 0), (3, 0.023), (4, 0.159), (5, 0.5), (7, 0.977)])
def test_the_sticky_threshold(people, shown):
    strangers = visits((people, "A" * 1500)).with_columns(uid=pl.format("{} {}", "uid", "datetime"))
    table = count_people(strangers, min_count=3, sticky_key=KEY)
    assert len(table) / 1500 == pytest.approx(shown, abs=0.04 * (shown > 0))
    assert (table["people"] >= 3).all()


def test_accuracy_worked():
    true = pl.DataFrame({"place": list("aab"), "datetime": [1, 2, 1], "people": [10, 20, 4]})
    released = pl.DataFrame({"place": list("aab"), "datetime": [1, 2, 2], "people": [15, 20, 2]})
    found = accuracy(true, released)
    assert found.mre == pytest.approx(np.mean([0.5, 0, 1, 2]))
    assert (found.correlation, found.error, found.shown) == pytest.approx((0, 11 / 34, 30 / 34))
