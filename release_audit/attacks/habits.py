"""Pseudonyms' visits and habits, in terms that two tables share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from release_audit.attacks import knowledge
from release_audit.core.clock import wall_clock, zone_of
from release_audit.engine.arrays import gather, offsets
from release_audit.engine.codes import number
from release_audit.engine.compiled import Floats, Keys
from release_audit.engine.numbering import number_column, number_rows
from release_audit.engine.profiles import Profiles
from release_audit.traces.generalise import Generalised, periods_of


@dataclass(frozen=True)
class Traces:
    places: Profiles
    visits: Profiles  # the same, with a pair of time and place as the item
    north: Floats  # of each place
    east: Floats
    hour: Floats  # of each item of `visits`
    person: Keys  # of each profile
    period: Keys  # of each profile; only profiles of one period and one kind are compared
    kind: Keys  # of each profile: its known attributes
    value: Keys  # of each profile: its sensitive value, or 0 if there is no such column

    @cached_property
    def habits(self) -> list[Floats]:
        """For each profile: where its home and work are, its activity, its range and its mean hour."""
        distinct, count = self.places.tally
        top, first, sizes = knowledge.top_two(self.places), distinct.start[:-1], self.places.sizes
        habits, variance = [], np.zeros(len(sizes))
        for axis in (self.north, self.east):
            habits += [axis[top.item[top.start[:-1]]], axis[top.item[top.start[1:] - 1]]]
            along = axis[distinct.item]
            mean, mean_square = (np.add.reduceat(count * power, first) / sizes for power in (along, along**2))
            variance += mean_square - mean**2
        hours = np.add.reduceat(self.hour[self.visits.item], self.places.start[:-1]) if np.ptp(self.hour) else 0 * sizes
        return [*habits, np.log(sizes), np.sqrt(variance.round(12).clip(0)), hours / sizes]

    @cached_property
    def ranked_habits(self) -> list[Floats]:
        """For each habit, the share of the profiles that have less of it, and half of those that have as much."""
        return [(pl.Series(habit).rank().to_numpy() - 0.5) / len(habit) for habit in self.habits]

    def take(self, chosen: Keys) -> "Traces":
        each = {name: getattr(self, name)[chosen] for name in ("person", "period", "kind", "value")}
        return replace(self, places=self.places.take(chosen), visits=self.visits.take(chosen), **each)

    def with_strangers(self, count: int) -> "Traces":
        """With some more people, last, who each visit one place where nobody else goes."""
        new, places = np.arange(count, dtype=np.uint32), self.places
        profiles = Profiles(
            offsets(np.concatenate([places.sizes, np.ones(count, np.uint32)])),
            np.concatenate([places.item, places.item_count + new]),
            np.concatenate([places.person, places.people + new]),
            places.item_count + count,
        )
        visits = profiles.with_items(np.concatenate([self.visits.item, len(self.hour) + new]), len(self.hour) + count)
        alike = {name: np.pad(getattr(self, name), (0, count), "edge") for name in ("hour", "period", "kind", "value")}
        far = {name: getattr(self, name) for name in ("north", "east", "person")}
        far = {name: np.concatenate([values, values.max() + 1 + new]) for name, values in far.items()}
        return replace(self, places=profiles, visits=visits, **alike, **far)


def as_traces(sides: Sequence[Generalised], pseudonyms: str) -> list[Traces]:
    """Number the places and times of some tables alike. Their tables of places must have the same columns."""
    places = pl.concat(side.places for side in sides)
    place, place_rows = number_rows(places.drop("lat", "lng"))
    kind = number_rows(places.drop("place", "lat", "lng"))[0] if places.width > 3 else 0 * place
    zone = zone_of(sides[0].times) or "UTC"
    times = pl.concat(side.times.dt.convert_time_zone(zone) for side in sides)
    time, time_rows = number_column(times.to_physical())
    period = periods_of(times.gather(time_rows), pseudonyms)
    if places["lat"].has_nulls():
        north = east = np.arange(len(place_rows), dtype=float)
    else:
        north, lng = (places[name].gather(place_rows).to_numpy() for name in ("lat", "lng"))
        north, east = north - north[0], ((lng - lng[0] + 180) % 360 - 180) * np.cos(np.radians(north.mean()))
    hour = wall_clock(times.gather(time_rows)).dt.hour().to_numpy().astype(float)

    numbered, first_place, first_time = [], 0, 0
    for side in sides:
        moments = gather(time[first_time:], side.visits.time)
        numbered.append((moments, gather(place[first_place:], side.visits.places.item)))
        first_place, first_time = first_place + len(side.places), first_time + len(side.times)
    item, pairs, _ = number(*map(np.concatenate, zip(*numbered, strict=True)) if sides[1:] else numbered[0])

    shown = [side.sensitive for side in sides if side.sensitive is not None]
    values = pl.Enum(pl.concat(shown).unique().sort() if shown else [])

    traces, first_visit = [], 0
    for side, (moments, own_places) in zip(sides, numbered, strict=True):
        own, firsts = side.visits.places, side.visits.places.start[:-1]
        value = 0 * firsts if side.sensitive is None else side.sensitive.cast(values).to_physical().to_numpy()
        traces.append(
            Traces(
                places=own.with_items(own_places, len(place_rows)),
                visits=own.with_items(item[first_visit : first_visit + len(side)], len(pairs)),
                north=north,
                east=east,
                hour=hour[pairs >> 32],
                person=side.people.to_numpy().astype(np.int64)[own.person],
                period=period[moments[firsts]].astype(np.int64),
                kind=kind[place_rows][own_places[firsts]].astype(np.int64),
                value=value.astype(np.int64),
            )
        )
        first_visit += len(side)
    return traces
