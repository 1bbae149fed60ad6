"""Synthetic trips: the guarantee, the model, and the error bands of both private forms."""

from datetime import date
from functools import cache

import numpy as np
import polars as pl
import pytest

from benchmarks.density_city import DensityCity
from benchmarks.private_trips import coverage, covered
from benchmarks.trips import CITY_BOUNDS
from benchmarks.workloads import domain_and_visits
from release_audit import AuditError, Locations
from release_audit.aggregates import synthetic_trips
from release_audit.aggregates.density.grid import MECHANISMS
from release_audit.aggregates.private import queries
from release_audit.aggregates.private.bands import ROW, bands_of
from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.private.selfcheck import check
from release_audit.aggregates.settings import SyntheticSettings
from release_audit.aggregates.synthetic.mechanism import synthetic_mechanism
from release_audit.city import city_trips
from release_audit.ingest.calls import read_call
from tests.trip_tables import crowds

DOMAIN = {"bounds": CITY_BOUNDS, "start": date(2026, 3, 2), "days": 7, "h3_resolution": 8}


class Seeded(Curator):
    """The same scales as the real one, and far quicker."""

    def __init__(self, epsilon=1, delta=1e-7):
        super().__init__(epsilon, delta)
        self.rng, self.answers = np.random.default_rng(0), []

    def gaussian(self, exact, bound, share):
        self.answers.append(exact + self.rng.normal(0, self.sigma(bound, share), exact.shape))
        return self.answers[-1].copy()

    def laplace(self, exact, bound, share):
        return exact + self.rng.laplace(0, bound / share / self.epsilon, exact.shape)

    def choose(self, scores, bound, share):
        return (scores + self.rng.gumbel(0, 2 * bound / share / self.epsilon, scores.shape)).argmax(1)


@cache
def prepared(riders=15_000, unit="person"):
    frame = city_trips(riders, seed=riders).drop(["rider_id"] * (unit == "trip"))
    call = read_call(frame, DOMAIN | {"unit": unit}, SyntheticSettings)
    mechanism = synthetic_mechanism(call.policy, None)
    return mechanism, mechanism.data(call.travel, mechanism.domain.locate(call.visits))


@pytest.mark.parametrize("unit", ["person", "trip"])
def test_the_self_check_finds_it_at_its_bounds(unit):
    found = check(prepared(unit=unit)[0], 1.0, 1e-7)
    assert found.passed and 0.99 < found.largest_contribution <= 1
    assert found.auc == pytest.approx(found.expected_auc, abs=0.006)


@pytest.mark.parametrize("unbounded", [lambda cells: cells, np.unique], ids=["repeats", "everywhere"])
def test_the_self_check_catches_a_rider_whose_trips_are_not_clipped(monkeypatch, unbounded):
    """With `np.unique`, repeats are bounded, and only the rider who is everywhere adds too much."""
    clipped = queries.clipped_sum

    def faulty(visits, *arguments):
        total, last = clipped(visits, *arguments), visits.places.item[visits.places.start[-2] :]
        if len(last) > 1_000 and (unbounded is np.unique) == (len(set(last)) > 1):
            np.add.at(total[:, 0], unbounded(last), queries.UNIT)
        return total

    monkeypatch.setattr(queries, "clipped_sum", faulty)
    monkeypatch.setattr(
        Curator, "draw", lambda self, noise, exact: exact + np.random.default_rng(0).normal(size=exact.shape)
    )
    assert check(prepared()[0], 1.0, 1e-7).largest_contribution > 2


def test_only_noisy_answers_shape_the_table_and_its_bands():
    (mechanism, data), first = prepared(), Seeded()
    one = mechanism.run(data, first)

    class Replaying(Curator):
        def gaussian(self, *_):
            return first.answers.pop(0)

    other = mechanism.run(prepared(300)[1], Replaying(1, 1e-7))
    assert np.array_equal(one.figures, other.figures) and bands_of(one.errors).equals(bands_of(other.errors))


@pytest.mark.parametrize("unit", ["person", "trip"])
def test_its_bands_cover_the_truth(unit):
    mechanism, data = prepared(unit=unit)
    estimate = mechanism.run(data, Seeded())
    assert estimate.figures[:, 3].sum() == pytest.approx(len(data.origin), rel=0.05) and estimate.noise_share < 0.3
    assert min(coverage(estimate, data).values()) > 0.82


@pytest.mark.parametrize(("name", "epsilon"), [("auto", 0.3), ("auto", 3), ("fourier", 1), ("laplace", 0.3)])
def test_the_bands_of_density_cover_the_truth(name, epsilon):
    domain, visits = domain_and_visits(DensityCity(40_000, rough=True, seed=3), merge=3)
    estimate = MECHANISMS[name](visits, domain, Seeded(epsilon))
    share = covered(bands_of(estimate.errors), ROW, np.rint(estimate.figures).ravel(), domain.exact(visits).ravel())
    assert 0.85 < share < 0.99


def test_a_few_riders_are_lost_in_the_noise():
    mechanism, data = prepared(30)
    assert mechanism.run(data, Seeded()).noise_share > 0.8


@pytest.mark.parametrize("positions", [True, False])
@pytest.mark.parametrize("keys", [{"typical": "day"}, {"time_precision": "month"}, {"time_precision": "15m"}])
def test_it_keeps_the_direction_and_the_hour_between_own_places(positions, keys, monkeypatch):
    monkeypatch.setattr("release_audit.aggregates.private.mechanisms.Curator", Seeded)
    stops = pl.DataFrame({"id": ["A", "C", "unused"], "lat": [48.85, 48.9, 48.7], "lng": [2.35, 2.4, 2.1]})
    ids = {
        f"{end}_station_id": pl.when(pl.col(f"{end}_lat") < 48.88).then(pl.lit("A")).otherwise(pl.lit("C"))
        for end in ("start", "end")
    }
    frame = crowds((900, "AC", 0), (600, "CA", 9)).select("rider_id", "start_time", **ids)
    locations = Locations(stops if positions else stops.select("id"))
    table = synthetic_trips(frame, locations=locations, start="2026-03-02", days=2, epsilon=50, **keys)
    for origin, destination, hour, due in (("A", "C", 8, 900), ("C", "A", 17, 600)):
        rows = table.filter(origin=origin, destination=destination)
        timely = pl.col("datetime").dt.hour() == (0 if keys.get("time_precision") == "month" else hour)
        assert rows.filter(timely)["trips"].sum() == pytest.approx(due, rel=0.06)
    assert (table["until"] > table["datetime"]).all() and table["until"].max().date() <= date(2026, 3, 4)


@pytest.mark.parametrize("epsilon", [0.001, 1_000])
@pytest.mark.parametrize("h3_resolution", [0, 7])
def test_one_trip_at_the_ends_of_the_range(epsilon, h3_resolution):
    table = synthetic_trips(crowds((1, "AC", 0)), epsilon=epsilon, **DOMAIN | {"h3_resolution": h3_resolution})
    assert table.columns == ["origin", "destination", "datetime", "until", "trips"] and (table["trips"] > 0).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"bounds": None}, "public domain"),
        ({"days": 500}, "time buckets"),
        ({"h3_resolution": 13}, "Lower h3_resolution"),
    ],
)
def test_a_bad_domain_is_refused(keys, message):
    with pytest.raises(AuditError, match=message):
        synthetic_trips(crowds((1, "AC", 0)), epsilon=1, **DOMAIN | keys)
