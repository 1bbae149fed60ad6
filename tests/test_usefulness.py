from datetime import date

import polars as pl
import pytest

from release_audit.aggregates import count_flows, count_people, count_trips
from release_audit.aggregates.settings import Aggregate
from release_audit.city import city_trips
from release_audit.ingest.calls import read_call
from release_audit.places import Cells
from release_audit.usefulness import Reading, Truth
from tests.trip_tables import crowds

RIDES = city_trips(600)


def judged(count, frame=RIDES, sections=None, **keys):
    call = read_call(frame, keys | (sections or {}), Aggregate, ["attributes"])
    table = (
        count(frame, **keys) if count is count_trips else count(frame, min_count=1 if frame is RIDES else 20, **keys)
    )
    return Truth(call.travel, None).judge(Reading(table, call.policy, Cells(call.policy.release.h3_resolution)))


def test_an_unprotected_table_answers_everything():
    assert max(judged(count_flows, h3_resolution=11).errors.values()) < 0.1


def test_what_a_form_cannot_answer_counts_as_the_worst():
    found = judged(count_people, h3_resolution=11, time_precision="month")
    assert [name for name, error in found.errors.items() if error is None] == [
        "time of day",
        "flows",
        "peaks",
        "length",
    ]
    assert found.score > 4 / 6


def test_the_truth_stays_fine_when_the_cells_are_wide():
    assert judged(count_flows, h3_resolution=3).errors["flows"] > 0.9


def test_typical_days_keep_the_time_of_day():
    found = judged(count_flows, h3_resolution=11, typical="day", start=date(2026, 3, 2), days=7)
    assert found.errors["time of day"] < 0.03 < 0.3 < found.errors["when"]


def test_a_group_whose_places_are_hidden_bears_the_bias():
    frame = crowds((90, "AC", 0), (10, "EE", 0)).with_columns(town=pl.Series(["city"] * 90 + ["village"] * 10))
    found = judged(count_flows, frame, {"attributes": {"town": {}}}, h3_resolution=11)
    assert found.bias == {"town: city": 0, "town: village": pytest.approx(1)}
