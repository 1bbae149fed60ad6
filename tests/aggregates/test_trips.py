"""Tables of trips, against a reader who goes through the rows one by one."""

from collections import Counter, defaultdict
from datetime import UTC, date

import h3
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from release_audit import AuditError
from release_audit.aggregates import count_flows, count_people, count_trips
from release_audit.aggregates.membership.counted import Counted
from release_audit.aggregates.membership.leverage import leverage
from release_audit.aggregates.released import hidden_total
from release_audit.attackers import commuter, trip_crowd
from release_audit.attackers.candidate import Candidate
from release_audit.core.keys import Secret
from release_audit.engine.shards import Runner
from release_audit.forms.trips import FORM
from release_audit.forms.values import Extract
from release_audit.ingest.calls import read_call
from tests.trip_tables import STOPS, crowds, trips

ROUTES = st.sampled_from(["AC", "BC", "AD", "CA", "AB", "EA"])
RIDES = st.lists(st.tuples(st.integers(0, 9), ROUTES, st.sampled_from([0, 1, 5, 24, 25, 48])), min_size=1, max_size=40)
WEEK = {"start": date(2026, 3, 2), "days": 7}


def candidate_of(frame, **keys):
    call = read_call(frame, keys | WEEK | {"form": "trips"}, FORM.settings, ["gate"])
    extract = Extract("week", call.travel, call.ids, None, Secret(b"secret"), pl.Series)
    built = FORM.build(placed := FORM.place(extract, call.policy, None), [], Runner())
    return Candidate(lambda: built.table, built.private, placed, FORM.shows, [])


def by_row(table, frame):
    """Each trip under the first row that could hold it."""

    def holds(cell, *position):
        return h3.cell_to_parent(h3.latlng_to_cell(*position, 9), h3.get_resolution(cell)) == cell

    found = defaultdict(list)
    for trip in frame.rows():
        for number, (origin, destination, start, until, *_) in enumerate(table.rows()):
            timely = start <= trip[1].replace(tzinfo=UTC) < until
            if timely and holds(origin, *trip[3:5]) and holds(destination, *trip[5:]):
                found[number].append(trip)
                break
    return [found[number] for number in range(len(table))]


@settings(max_examples=40)
@given(RIDES, st.integers(2, 4))
def test_crowds_are_distinct_riders_and_no_trip_is_counted_twice_or_invented(rides, least):
    gate = {"max_risk": 1 / least + 1e-6, "max_membership_auc": 1.0}
    candidate = candidate_of(frame := trips(rides), gate=gate)
    rows = by_row(candidate.table, frame)
    assert candidate.table["trips"].to_list() == list(map(len, rows))
    if rows:
        smallest = defaultdict(lambda: 99)
        for riders in ({trip[0] for trip in row} for row in rows):
            smallest |= {rider: min(smallest[rider], len(riders)) for rider in riders}
        result = trip_crowd.attack(candidate, [], Runner())
        assert least <= result.smallest_crowd == min(smallest.values())
        assert result.mean_risk == pytest.approx(np.mean([1 / crowd for crowd in smallest.values()]))


@settings(max_examples=25)
@given(RIDES)
def test_a_cap_on_riders_only_takes_trips_away(rides):
    frame = trips([*rides, *((rider, "AC", 0) for rider in range(10, 70)), *[(0, "AC", 0)] * 30])
    table = candidate_of(frame).table
    for figure, row in zip(table["trips"], by_row(table, frame), strict=True):
        assert 20 <= figure <= len(row)
    assert 60 <= table["trips"].sum() <= len(frame) - 25


@settings(max_examples=25)
@given(RIDES, st.integers(3, 6))
def test_without_riders_a_row_has_enough_trips_and_three_on_one_date(rides, least):
    gate = {"max_risk": 1 / least + 1e-6, "max_membership_auc": 1.0}
    candidate = candidate_of((frame := trips(rides)).drop("rider_id"), unit="trip", gate=gate)
    rows = by_row(candidate.table, frame)
    assert candidate.table["trips"].to_list() == list(map(len, rows))
    assert all(len(row) >= least and max(Counter(trip[1].date() for trip in row).values()) >= 3 for row in rows)
    assert not rows or commuter.attack(candidate, [], Runner()).passed


@pytest.mark.parametrize("count", [count_trips, count_flows])
@pytest.mark.parametrize("keys", [{"time_precision": "year"}, {"typical": "day", "start": "2026-03-02", "days": 90}])
def test_a_lone_commuter_is_never_a_crowd(count, keys):
    commutes = trips((0, route, 24 * day + hour) for day in range(80) for route, hour in (("AC", 0), ("CA", 9)))
    assert count(commutes, **keys).is_empty()
    assert count(commutes.drop("rider_id"), unit="trip", **keys).is_empty()


def test_busy_routes_stay_fine_and_quiet_ones_widen():
    table = count_trips(crowds((40, "AC", 0), (15, "CA", 0), (15, "CA", 1), (3, "EA", 30)), **WEEK)
    a, c = (h3.latlng_to_cell(*STOPS[name], 9) for name in "AC")
    hours = (pl.col("until") - pl.col("datetime")).dt.total_hours()
    assert table.select("origin", "destination", hours, "trips").rows() == [(a, c, 1, 40), (c, a, 2, 30)]


def test_a_category_widens_to_any_and_a_median_needs_a_crowd():
    frame = crowds((70, "AC", 0)).with_columns(
        kind=pl.Series(["member"] * 40 + ["day pass"] * 15 + ["guest"] * 15),
        fare=pl.Series([2.6] * 40 + [None] * 25 + [99.0] * 5),
    )
    table = count_trips(frame, attributes={"kind": {}}, measures={"duration": {}, "fare": {"round_to": 0.5}}, **WEEK)
    assert table["kind", "trips", "median_duration_minutes", "median_fare"].rows() == [
        ("member", 40, 10, 2.5),
        ("any", 30, 10, None),
    ]
    with pytest.raises(AuditError, match="stands for all"):
        count_trips(frame.with_columns(kind=pl.lit("any")), attributes={"kind": {}})


@pytest.mark.parametrize("count", [count_people, count_flows, count_trips])
def test_typical_days_pool_dates_and_keep_the_hour(count):
    frame = crowds(*((8, "AC", 24 * day) for day in range(5)), (15, "AC", 120), (15, "AC", 144))
    table = count(frame, typical="weekday_weekend", **WEEK).select(
        pl.col("datetime").dt.hour(), "^people|trips$", "day", "dates"
    )
    assert {(8, 40, "weekday", 5), (8, 30, "weekend", 2)} <= set(table.rows())


def test_several_trips_in_a_row_give_their_rider_more_leverage():
    cell, person = np.zeros(13, np.uint32), np.array([0, 0, 0, *range(1, 11)], np.uint32)
    assert leverage(Counted.of(person, cell, 1, 0)).estimate[:2] == pytest.approx([9 / 19, 1 / 19], abs=1e-3)


@pytest.mark.parametrize(
    ("by_person", "total"),
    [([1] * 19, None), ([1] * 1_234, 1_200), ([1] * 1_200 + [34], 1_000), ([1] * 20 + [900], None)],
)
def test_the_hidden_total_is_rounded_beyond_what_anyone_adds(by_person, total):
    assert hidden_total(np.array(by_person), 20) == total
