"""The questions, the true answers, and how far a release's are from them.

An error is the share of visits or trips that would have to shift to give the true picture. The truth has the same
fine scales whatever the form, and a question that a form cannot answer has the worst error, 1.
"""

from contextlib import suppress

import numpy as np
import polars as pl
from pydantic import BaseModel

from release_audit.core.clock import microseconds, wall_clock
from release_audit.core.columns import END
from release_audit.core.errors import InputError
from release_audit.core.sampling import at_random
from release_audit.core.wording import share
from release_audit.ingest.steps import START, Travel
from release_audit.places import POSITION, Locations, distance_m, index_cells
from release_audit.places.cells import parents_of
from release_audit.places.ladder import ANY
from release_audit.usefulness.answers import DAY_US, Points, Reading, as_points

# What each asks, whether it is about trips, and what it counts them by.
QUESTIONS = {
    "where": ("Where are people, to 400 m?", False, ["fine"]),
    "when": ("Where are they in each hour, to 1 km?", False, ["area", "hour"]),
    "time of day": ("At what time of day?", False, ["clock"]),
    "flows": ("From where to where, to 1 km?", True, ["area", "to_area"]),
    "peaks": ("From where to where by time of day, to 3 km?", True, ["district", "to_district", "clock"]),
    "length": ("How long are trips?", True, ["length"]),
}
MOST_TRUE = 200_000  # visits, and trips

_LENGTHS_M = (500, 1_000, 1_500, 2_000, 3_000, 4_000, 6_000, 8_000, 12_000, 16_000, 24_000)
_SCALES = {"fine": 9, "area": 8, "district": 7}
_FEWEST_POINTS, _MOST_POINTS = 5_000, 300_000
_FEWEST_IN_GROUP = 10  # people
_HOUR_US = 3_600_000_000


class Usefulness(BaseModel):
    """Errors run from 0 to 1, and `score` is their mean. Lower is better."""

    errors: dict[str, float | None]  # by question. None if it is unanswered, and left out if the data has no answer.
    bias: dict[str, float] = {}  # by declared group: how much of its due share it lacks
    score: float

    @property
    def shown(self) -> dict[str, str]:
        """Each error in words, and the worst bias."""
        errors = self.errors | ({"bias": max(self.bias.values())} if self.bias else {})
        return {name: "no answer" if error is None else share(error) for name, error in errors.items()}


class Truth:
    """An extract's own answers. A large one is sampled."""

    def __init__(self, travel: Travel, locations: Locations | None) -> None:
        self._locations = locations
        self._by_id = locations is not None and locations.table["lat"].has_nulls()
        self._groups = [name for name in travel.visits.columns if name not in ("person", "datetime", *POSITION)]
        self._facts = self._facts_of(travel)
        self._answers = {
            name: _shares(true, by, "true")
            for name, (_, of_trips, by) in QUESTIONS.items()
            if (true := self._facts[of_trips]) is not None and set(by) <= set(true.columns)
        }

    def judge(self, reading: Reading) -> Usefulness:
        visits, times = self._facts[0], self._facts[0]["time"].to_numpy()
        period = int(times.min()) // DAY_US * DAY_US, (int(times.max()) // DAY_US + 1) * DAY_US
        count = int(np.clip(6 * len(visits), _FEWEST_POINTS, _MOST_POINTS))
        shown = _facts(as_points(reading, count, period, self._by_id)) if len(reading.table) else (visits.clear(), None)
        errors = {
            name: _error(true, shown[QUESTIONS[name][1]], QUESTIONS[name][2]) for name, true in self._answers.items()
        }
        bias = {
            label: value for name in self._groups for label, value in self._bias(name, shown[0], reading.table).items()
        }
        counted = [1 if error is None else error for error in errors.values()] + [max(bias.values(), default=0)] * bool(
            bias
        )
        return Usefulness(errors=errors, bias=bias, score=round(float(np.mean(counted)), 4))

    def _facts_of(self, travel: Travel) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        ends = None
        with suppress(InputError):  # Dense points have no trips until the policy says how to find them.
            if len(trips := travel.some_trips(MOST_TRUE)):
                first = self._points(travel.visits[trips[START]])
                first = first.with_columns(
                    trips[name].cast(pl.String).alias(_group(name)) for name in self._groups if name in trips
                )
                ends = (
                    first,
                    self._points(travel.visits[trips[END]]).with_columns(first[["time", *map(_group, self._groups)]]),
                )
        has_own_trips = ends is not None and travel.given is not None
        visits = pl.concat(ends or ()) if has_own_trips else self._points(at_random(travel.visits, MOST_TRUE))
        return _facts(Points(visits, ends))

    def _points(self, visits: pl.DataFrame) -> pl.DataFrame:
        own = self._locations.table[visits["location"]] if self._locations else visits
        where = own.select("place") if self._by_id else own.select("lat", "lng")
        rest = visits.select("person", *(pl.col(name).cast(pl.String).alias(_group(name)) for name in self._groups))
        return where.hstack(rest).with_columns(time=microseconds(wall_clock(visits["datetime"])), timed=True)

    def _bias(self, name: str, shown: pl.DataFrame, table: pl.DataFrame) -> dict[str, float]:
        """By its share of the table, if that has the column. Otherwise by how well its places are covered."""
        true = self._facts[0].rename({_group(name): "group"})
        groups = true.group_by("group").agg(due=pl.len() / len(true), people=pl.n_unique("person"))
        figure = pl.col("trips") if "trips" in table else pl.lit(1)
        if name in table and len(
            named := table.select(group=pl.col(name).cast(pl.String), figure=figure).filter(pl.col("group") != ANY)
        ):
            groups = groups.join(
                named.group_by("group").agg(has=pl.sum("figure") / named["figure"].sum()), "group", "left"
            )
        else:
            cover = _beside(_shares(true, ["area"], "true"), shown, ["area"]).select(
                "area", cover=(pl.col("shown") / pl.col("true")).clip(0, 1)
            )
            covered = true.join(cover, "area").with_columns(pl.col("cover") / pl.sum("cover"))
            groups = groups.join(covered.group_by("group").agg(has=pl.sum("cover")), "group", "left")
        lacking = (1 - pl.col("has").fill_nan(0).fill_null(0) / pl.col("due")).clip(0, 1).round(4)
        groups = groups.filter(pl.col("people") >= _FEWEST_IN_GROUP).sort("group")
        return dict(groups.select(pl.lit(f"{name}: ") + pl.col("group"), lacking.alias("lacking")).rows())


def _group(name: str) -> str:
    return f"<group>{name}"


def _facts(points: Points) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """What the questions count visits and trips by."""
    visits = _scales(points.visits.drop_nulls(pl.selectors.matches("^(place|lat)$")))
    if points.ends is None:
        return visits, None
    known = points.ends[0].to_series().is_not_null() & points.ends[1].to_series().is_not_null()
    start, end = (_scales(each.filter(known)) for each in points.ends)
    trips = start.hstack(end.select(pl.selectors.by_name("lat", "lng", *_SCALES, require_all=False).name.prefix("to_")))
    if "lat" in trips:
        length = trips.select(distance_m("lat", "lng", "to_lat", "to_lng")).to_series().to_numpy()
        trips = trips.with_columns(length=np.searchsorted(_LENGTHS_M, length))
    return visits, trips


def _scales(points: pl.DataFrame) -> pl.DataFrame:
    """Places without positions are all that there is, at any scale."""
    points = points.with_columns(hour=pl.col("time") // _HOUR_US, clock=pl.col("time") // _HOUR_US % 24)
    if "lat" not in points:
        return points.with_columns(**dict.fromkeys(_SCALES, "place"))
    if points.is_empty():
        return points.with_columns(**dict.fromkeys(_SCALES, pl.lit(0, pl.Int64)))
    codes, cells = index_cells(points, _SCALES["fine"])
    return points.with_columns(**{name: parents_of(cells.to_numpy(), level)[codes] for name, level in _SCALES.items()})


def _shares(points: pl.DataFrame, by: list[str], name: str) -> pl.DataFrame:
    return points.group_by(by).agg((pl.len() / len(points)).alias(name))


def _beside(true: pl.DataFrame, shown: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """The `true` shares, with those of the points that are shown."""
    return true.join(_shares(shown, by, "shown"), by, "left").with_columns(pl.col("shown").fill_null(0))


def _error(true: pl.DataFrame, shown: pl.DataFrame | None, by: list[str]) -> float | None:
    """Only rows that are shorter than a day say anything of the time of day."""
    if shown is None or (shown := shown.filter("timed") if "clock" in by else shown).is_empty():
        return None
    return round(max(0, 1 - _beside(true, shown, by).select(pl.min_horizontal("true", "shown").sum()).item()), 4)
