"""An extract's trips, and every row that they could be published in."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, prod
from typing import NamedTuple

import numpy as np
import polars as pl

from release_audit.aggregates.settings import TripSettings
from release_audit.aggregates.trips.windows import Windows, bucket_of, windows_of
from release_audit.core.columns import END
from release_audit.core.errors import InputError
from release_audit.core.sampling import evenly
from release_audit.engine.arrays import gather, read_only, where
from release_audit.engine.compiled import Ids, Keys
from release_audit.engine.numbering import number_rows
from release_audit.engine.threads import filled
from release_audit.ingest.steps import START, Travel, at_rows, lasting
from release_audit.places import Cells, Geography
from release_audit.places.cells import coarsest_resolution
from release_audit.places.geography import width_m
from release_audit.places.ladder import ANY, Ladder, ladder_of
from release_audit.settings import Policy
from release_audit.settings.sensitive import DURATION

_CATEGORY_SIZE = 2 * log(7)  # To lose a category counts as much as two steps of H3.


class Level(NamedTuple):
    """How wide a row is: its rung in each dimension."""

    origin: int
    destination: int
    kind: int
    time: int


class Kinds(NamedTuple):
    """One way to group the combinations of categories."""

    node: Ids  # of each of those
    labels: pl.DataFrame  # of each node
    size: float


@dataclass(frozen=True)
class Space:
    """The arrays have an entry for each trip with both ends in a place."""

    origin: Ids
    destination: Ids
    kind: Ids
    bucket: Ids  # A trip outside every window has the number after the last.
    person: Ids
    day: Ids | None  # where the unit is the trip
    measures: pl.DataFrame
    places: Ladder
    kinds: Sequence[Kinds]
    windows: Sequence[Windows]
    zone: str

    def __len__(self) -> int:
        return len(self.person)

    def timely(self) -> Ids:
        """The trips that lie in some window."""
        return where(self.bucket < len(self.windows[0].node))

    def size(self, level: Level) -> float:
        """The logarithm of a row's volume."""
        ends = self.places.rungs[level.origin].size + self.places.rungs[level.destination].size
        return ends + self.kinds[level.kind].size + self.windows[level.time].size

    def route_of(self, level: Level, trips: Ids) -> Keys:
        """One key for each trip's ends and categories, at a level."""
        origins, destinations = self.places.rungs[level.origin], self.places.rungs[level.destination]
        key: Keys = gather(origins.node, gather(self.origin, trips)) * np.int64(len(destinations.labels))
        key += gather(destinations.node, gather(self.destination, trips))
        if len(self.kinds) == 1:
            return key
        key *= len(self.kinds[0].node)
        key += gather(self.kinds[level.kind].node, gather(self.kind, trips))
        return key

    def window_of(self, level: Level, trips: Ids) -> Ids:
        return gather(self.windows[level.time].node, gather(self.bucket, trips))


def space_of(
    travel: Travel, geography: Geography, place: pl.Series, places: pl.DataFrame, policy: Policy[TripSettings]
) -> Space:
    """`place` is each visit's row in `places`, or null."""
    release, trips = policy.release, travel.trips
    table = pl.DataFrame(
        {"origin": at_rows(place, trips[START]), "destination": at_rows(place, trips[END])}
        | {name: travel.at_start(name) for name in ("person", "datetime")}
    )
    if not (placed := table["origin"].is_not_null() & table["destination"].is_not_null()).any():
        raise InputError("No trip has both its ends in the release's places, so there is nothing to count.")
    table = table if placed.all() else table.filter(placed)
    measures = {
        name: lasting(trips, travel.visits) / 60e6 if name == DURATION else trips[name] for name in policy.measures
    }
    windows = windows_of(release, table["datetime"], table["person"], policy.gate.crowd)
    kind, kinds = _kinds(pl.DataFrame([travel.at_start(name).filter(placed) for name in policy.attributes]), len(table))
    if prod([len(places), len(places), len(kinds[0].node), len(windows[0].node)]) >= 2**61:
        raise InputError("There are too many places, categories and buckets to count. Make one of them coarser.")
    width = width_m(places[evenly(table["origin"], 20_000)]) if isinstance(geography, Cells) else 0
    origin, destination, person = (
        read_only(table[name].to_numpy(), np.uint32) for name in ("origin", "destination", "person")
    )
    return Space(
        origin=origin,
        destination=destination,
        kind=kind,
        bucket=filled(
            len(table),
            np.uint32,
            lambda rows: (
                bucket_of(release, table["datetime"][rows], windows[0]).fill_null(len(windows[0].node)).to_numpy()
            ),
        ),
        person=person,
        day=None if travel.days is None else gather(travel.days, person),
        measures=pl.DataFrame({name: values.filter(placed) for name, values in measures.items()}),
        places=ladder_of(geography, places, release.hierarchy, coarsest_resolution(width)),
        kinds=kinds,
        windows=windows,
        zone=policy.input.timezone,
    )


def _kinds(categories: pl.DataFrame, trips: int) -> tuple[Ids, list[Kinds]]:
    """Each trip's combination of categories. The last that was declared is the first to widen."""
    if not categories.width:
        return np.zeros(trips, np.uint32), [Kinds(np.zeros(1, np.uint32), pl.DataFrame(), 0)]
    kind, rows = number_rows(categories.select(pl.all().to_physical()))
    finest, kinds = categories[rows].cast(pl.String), []
    if finest.select(pl.any_horizontal(pl.all() == ANY).any()).item():
        raise InputError(f'A category has the value "{ANY}", which stands for all. Rename it with a hierarchy.')
    for lost in range(finest.width + 1):
        labels = finest.with_columns(pl.lit(ANY).alias(name) for name in finest.columns[finest.width - lost :])
        node, rows = number_rows(labels)
        kinds.append(Kinds(node, labels[rows], lost * _CATEGORY_SIZE))
    return kind, kinds
