"""A table of *trips* has the rows of each one's two visits, as `START` and `END`, and then what else is known of it.

Where the data has only visits, a trip is a step from one to the person's next.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from release_audit.core.clock import microseconds, wall_clock
from release_audit.core.columns import END
from release_audit.core.errors import InputError
from release_audit.core.precision import bucket_seconds
from release_audit.core.sampling import at_random, evenly
from release_audit.engine.arrays import counts, gather
from release_audit.engine.codes import rank
from release_audit.engine.compiled import Ids
from release_audit.engine.threads import filled, in_slices
from release_audit.engine.visits import index_visits
from release_audit.places import distance_m
from release_audit.settings import Input

START = "<start>"

_STEPS_PER_TRIP = 3
_DENSE_US, _DENSE_STEPS = 3 * 60_000_000, 50  # Dense data mostly has shorter gaps, and more steps to a person.


class Travel:
    """Validated visits, and the trips between them. Those are `given`, unless they are only steps."""

    def __init__(
        self,
        visits: pl.DataFrame,
        given: pl.DataFrame | None,
        settings: Input,
        reload: Callable[[], pl.DataFrame] | None = None,
    ) -> None:
        self._visits: pl.DataFrame | None = visits
        self.given, self.settings, self._reload = given, settings, reload

    @property
    def visits(self) -> pl.DataFrame:
        if self._visits is None:
            assert self._reload
            self._visits = self._reload()
        return self._visits

    def set_aside(self) -> None:
        """Free the visits' memory, if they are stored. They are read again if they are needed after all."""
        if self._reload:
            self._visits = None

    @cached_property
    def steps(self) -> pl.DataFrame:
        """The trips, and also any steps that go nowhere."""
        return _steps_as_trips(self.visits, self.settings, steps_in(self.visits)) if self.given is None else self.given

    @cached_property
    def trips(self) -> pl.DataFrame:
        return _moving(self.steps, self.visits, self.settings) if self.given is None else self.given

    def some_trips(self, most: int) -> pl.DataFrame:
        """At most so many, at random. Of many steps, only enough are looked at."""
        if self.given is not None or len(self.visits) <= _STEPS_PER_TRIP * most:
            return at_random(self.trips, most)
        order, rng, tries = in_order(self.visits), np.random.default_rng(0), _STEPS_PER_TRIP * most
        while True:
            after = np.sort(rng.choice(len(order) - 1, min(tries, len(order) - 1), replace=False, shuffle=False))
            steps = _steps_as_trips(self.visits, self.settings, _steps(self.visits, order[after], order[after + 1]))
            if len(trips := _moving(steps, self.visits, self.settings)) >= most or tries >= len(order):
                return at_random(trips, most)
            tries *= _STEPS_PER_TRIP

    def at_start(self, column: str) -> pl.Series:
        """Of each trip: its own value, if it has one, or that of its first visit."""
        return self.trips[column] if column in self.trips else at_rows(self.visits[column], self.trips[START])

    @property
    def times(self) -> pl.Series:
        """Those that put the data in a period. A trip's end may lie in the next one."""
        if self.given is None:
            return self.visits["datetime"]
        return self.visits["datetime"].filter(
            self._mask(True).scatter(self.given[END], False).scatter(self.given[START], True)
        )

    @cached_property
    def days(self) -> Ids | None:
        """Where the unit is the trip, a number for the date of each."""
        return local_days(self.at_start("datetime")) if self.settings.unit == "trip" else None

    def of(self, rows: pl.Series) -> "Travel":
        """Only some rows of the visits, in that order. They must be all those of their people."""
        if self.given is None:
            return Travel(self.visits[rows], None, self.settings)
        new = self._mask(None).cast(pl.UInt32).scatter(rows, pl.int_range(len(rows), dtype=pl.UInt32, eager=True))
        trips = self.given.with_columns(new.gather(self.given[end]).alias(end) for end in (START, END))
        return Travel(self.visits[rows], trips.drop_nulls([START, END]), self.settings)

    def _mask(self, value: bool | None) -> pl.Series:
        return pl.repeat(value, len(self.visits), dtype=pl.Boolean, eager=True)


def local_days(times: pl.Series) -> Ids:
    days = filled(len(times), np.int32, lambda rows: microseconds(wall_clock(times[rows])) // 86_400_000_000)
    days -= days.min(initial=2**30)
    return days.view(np.uint32)


def at_rows(column: pl.Series, rows: pl.Series) -> pl.Series:
    """Without a copy where the rows follow each other, as the starts and the ends of a table of trips do."""
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
        return column.slice(rows[0], len(rows))
    return column.gather(rows)


def is_in_order(visits: pl.DataFrame) -> bool:
    """By person and time."""

    def ascends(rows: slice) -> bool:
        some = visits[rows.start : rows.stop + 1]
        person, time = some["person"].to_numpy(), microseconds(some["datetime"])
        return bool(((person[1:] > person[:-1]) | (person[1:] == person[:-1]) & (time[1:] >= time[:-1])).all())

    return ascends(slice(0, 1_000)) and all(in_slices(len(visits), ascends))


def in_order(visits: pl.DataFrame) -> Ids:
    """The rows by person and time. Those of one instant keep their order, which is all that tells them apart."""
    rows = np.arange(len(visits), dtype=np.uint32)
    if is_in_order(visits):
        return rows
    (profile, people, _), time = rank(visits["person"].to_numpy()), rank(visits["datetime"], by=microseconds)
    return index_visits(profile, np.arange(len(people), dtype=np.uint32), rows, len(rows), time).places.item


def steps_in(visits: pl.DataFrame) -> pl.DataFrame:
    order = in_order(visits)
    return _steps(visits, order[:-1], order[1:])


def _steps(visits: pl.DataFrame, start: Ids, end: Ids) -> pl.DataFrame:
    """Those pairs of rows that are one person's."""
    person = visits["person"].to_numpy()
    return pl.DataFrame({START: start, END: end}).filter(gather(person, start) == gather(person, end))


def lasting(trips: pl.DataFrame, visits: pl.DataFrame) -> pl.Series:
    """Each trip's microseconds."""
    time = visits["datetime"].to_physical()
    return at_rows(time, trips[END]) - at_rows(time, trips[START])


def within_gap(trips: pl.DataFrame, visits: pl.DataFrame, settings: Input) -> pl.DataFrame:
    if settings.max_gap is None:
        return trips
    return trips.filter(lasting(trips, visits) <= bucket_seconds(settings.max_gap) * 10**6)


def _steps_as_trips(visits: pl.DataFrame, settings: Input, steps: pl.DataFrame) -> pl.DataFrame:
    """Of all the steps, or of a fair sample."""
    people = np.count_nonzero(counts(visits["person"].to_numpy()))
    if settings.shape is None and len(visits) - people >= _DENSE_STEPS * people:
        gaps = lasting(evenly(steps, 100_000), visits)
        if 2 * gaps.is_between(1, _DENSE_US).sum() > len(gaps):
            raise InputError(
                "Most points follow the last within three minutes, so steps between them are pieces of trips. Set "
                'shape = "gps" under [input] to find stays and the trips between them, or "visits" to count every step.'
            )
    return within_gap(steps, visits, settings)


def _moving(steps: pl.DataFrame, visits: pl.DataFrame, settings: Input) -> pl.DataFrame:
    if "location" in visits:
        return steps.filter(visits["location"].gather(steps[START]) != visits["location"].gather(steps[END]))
    ends = visits["lat", "lng"][steps[START]].hstack(visits.select(to_lat="lat", to_lng="lng")[steps[END]])
    far = ends.lazy().select(distance_m("lat", "lng", "to_lat", "to_lng") >= settings.stay_m)
    return steps.filter(far.collect().to_series())
