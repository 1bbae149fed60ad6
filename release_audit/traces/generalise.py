"""Coarsens visits to places, time buckets and pseudonyms."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from release_audit.core.precision import start_of_bucket
from release_audit.engine.arrays import counts, gather, pair, ranges
from release_audit.engine.codes import rank
from release_audit.engine.compiled import Ids, Mask
from release_audit.engine.numbering import number_rows
from release_audit.engine.visits import Visits, index_visits
from release_audit.places import POSITION, Cells, Locations
from release_audit.settings import Pseudonymous, Release

_ROTATION = {"per_day": "day", "per_week": "week"}


@dataclass(frozen=True)
class Generalised:
    """Distinct (pseudonym, time bucket, place) visits, with what their numbers stand for.

    One place has a number for each combination of known attributes. People who differ in those
    then share no place, and so no crowd.
    """

    visits: Visits
    places: pl.DataFrame  # `place`, `lat`, `lng` and the known attributes, for each place number
    times: pl.Series  # the start of each time bucket
    people: pl.Series  # each person's number in the validated extract
    sensitive: pl.Series | None  # each pseudonym's value of the sensitive attribute

    def __len__(self) -> int:
        return len(self.visits.places.item)

    def rows(self, people: pl.Series) -> pl.DataFrame:
        """Some people's visits: `person`, `pseudonym` and `place` as numbers, and `datetime`."""
        profiles = self.visits.places
        chosen = np.flatnonzero(self.people.is_in(people.implode()).to_numpy()[profiles.person])
        rows, pseudonym = (
            ranges(profiles.start[chosen], profiles.sizes[chosen]),
            ranges(chosen, profiles.sizes[chosen], 0),
        )
        return pl.DataFrame(
            {
                "person": self.people.gather(gather(profiles.person, pseudonym)),
                "pseudonym": pseudonym,
                "place": gather(profiles.item, rows),
                "datetime": self.times.gather(gather(self.visits.time, rows)),
            }
        )

    def keep(self, kept: Mask) -> "Generalised":
        """Only some of the visits, at least one."""
        visits, profiles = self.visits.keep(kept)
        people = np.flatnonzero(counts(self.visits.places.person[profiles]))
        sensitive = None if self.sensitive is None else self.sensitive.gather(profiles)
        return replace(self, visits=visits, people=self.people.gather(people), sensitive=sensitive)


def assign_places(
    validated: pl.DataFrame, h3_resolution: int, locations: Locations | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Visits as `person`, `datetime`, any attributes and `place` number, and the table of those places."""
    place, places = (locations or Cells(h3_resolution)).locate(validated)
    return validated.drop(POSITION, strict=False).with_columns(place), places


def rotation_of(release: Release | None) -> str:
    return release.pseudonyms if isinstance(release, Pseudonymous) else "per_release"


def suppresses(release: Release) -> bool:
    return isinstance(release, Pseudonymous) and release.suppress


def periods_of(times: pl.Series, pseudonyms: str) -> Ids:
    """Number the periods in which a person keeps one pseudonym."""
    if pseudonyms not in _ROTATION:
        return np.zeros(len(times), np.uint32)
    return rank(start_of_bucket(times, _ROTATION[pseudonyms]).to_physical().to_numpy()).codes


def generalise(
    placed: pl.DataFrame, places: pl.DataFrame, release: Release | None, sensitive: str | None = None
) -> Generalised:
    """Cut times to buckets, split people into pseudonyms, and collapse repeats. With no `release`, only the last."""
    buckets_of = release.buckets if release else pl.Series.clone
    time = rank(placed["datetime"], by=lambda times: buckets_of(times).to_physical().to_numpy())
    times = buckets_of(placed["datetime"].gather(time.rows))
    # Periods come from the buckets, so that pseudonyms reveal no finer time than is published.
    period = periods_of(times, rotation_of(release))
    profile, keys, profile_rows = rank(
        placed["person"], time.codes, by=lambda person, moment: pair(person.to_numpy(), gather(period, moment))
    )
    person, people, _ = rank(keys >> 32)
    place = placed["place"].to_numpy(writable=True)
    if known := [name for name in placed.columns if name not in ("person", "datetime", "place", sensitive)]:
        place, rows = number_rows(placed.select(*known, "place"))
        places = places[placed["place"].gather(rows)].hstack(placed.select(known)[rows].cast(pl.String))
    secrets = placed[sensitive].gather(profile_rows).cast(pl.String) if sensitive else None
    visits = index_visits(profile, person, place, len(places), time).distinct()
    return Generalised(visits, places, times, pl.Series("person", people, pl.UInt32), secrets)
