"""Synthetic trips as a mechanism: what it reads, what it publishes, and whom the self-check plants."""

from typing import Any

import numpy as np
import polars as pl

from release_audit.aggregates.private.domain import made_up_domain, public_domain
from release_audit.aggregates.private.mechanisms import Mechanism, Neighbours
from release_audit.aggregates.settings import SyntheticSettings
from release_audit.aggregates.synthetic.fitting import fit
from release_audit.aggregates.synthetic.journeys import Journeys, Network
from release_audit.core.columns import END
from release_audit.core.errors import InputError, PolicyError
from release_audit.ingest.steps import START, Travel
from release_audit.ingest.validate import in_period
from release_audit.places import Locations, look_up
from release_audit.settings import Policy

MOST_BUCKETS = 10_000

_REPEATED = 5_000  # times, that a planted rider makes one trip


class Synthetic(Mechanism[Journeys, Network]):
    def data(self, travel: Travel, place: pl.Series) -> Journeys:
        trips, times = travel.trips, travel.at_start("datetime")
        table = pl.DataFrame(
            {
                "person": travel.at_start("person"),
                "origin": place.gather(trips[START]),
                "destination": place.gather(trips[END]),
                "bucket": self.domain.bucket_of(times),
            }
        )
        if (table := table.filter(in_period(times, self.domain.release)).drop_nulls()).is_empty():
            raise InputError("No trip has both its ends in the release's places, so there is nothing to count.")
        return Journeys.of(table)

    def people(self, data: Journeys) -> int:
        return len(data.start) - 1

    def table(self, figures: Any) -> pl.DataFrame:
        places, (origin, destination, bucket, trips) = self.domain.places["place"], figures.T
        ends = {"origin": places.gather(origin), "destination": places.gather(destination)}
        window = {"datetime": self.domain.times.gather(bucket), "until": self.domain.untils.gather(bucket)}
        return pl.DataFrame(ends | window | {"trips": trips})

    def beside_truth(self, data: Journeys, released: pl.DataFrame) -> pl.DataFrame:
        """By origin."""
        true = pl.DataFrame({"series": data.origin, "datetime": self.domain.times.gather(data.bucket)})
        shown = released.select("datetime", "trips", series=look_up(released["origin"], self.domain.places["place"]))
        keys = ["series", "datetime"]
        both = true.lazy().group_by(keys).len("true")
        both = both.join(shown.lazy().group_by(keys).agg(released=pl.sum("trips")), keys, "full", coalesce=True)
        return both.with_columns(pl.col("series", "true", "released").fill_null(0).cast(pl.Int64)).sort(keys).collect()

    def neighbours(self, sigma: float) -> Neighbours[Journeys, Network]:
        """One planted rider goes from everywhere to everywhere all the time, and the other repeats one trip."""
        domain, rng = made_up_domain(places=8), np.random.default_rng(0)
        shape = len(domain.places), len(domain.places), len(domain.times)
        count = int(np.clip(4_000 * sigma, 1_000, 400_000))

        def trips(person: Any, cells: Any) -> pl.DataFrame:
            cell = dict(zip(("origin", "destination", "bucket"), np.unravel_index(cells, shape), strict=True))
            return pl.DataFrame({"person": np.broadcast_to(person, len(cells))} | cell)

        riders = np.arange(count) if self.public.one_each else rng.integers(count // 4, size=count)
        crowd = trips(riders, rng.integers(np.prod(shape), size=count))
        planted = trips(count, np.arange(np.prod(shape))), trips(count, np.full(_REPEATED, np.prod(shape) // 3))
        network = Network.of(domain, Locations(domain.places.rename({"place": "id"})), self.public.one_each)
        return Neighbours(network, Journeys.of(crowd), [Journeys.of(pl.concat([crowd, each])) for each in planted])


def synthetic_mechanism(policy: Policy[SyntheticSettings], locations: Locations | None) -> Synthetic:
    domain = public_domain(policy, locations, every_cell=False)
    if len(domain.times) > MOST_BUCKETS:
        raise PolicyError(
            f"The period has {len(domain.times):,} time buckets, and the limit is {MOST_BUCKETS:,}. Coarsen "
            "time_precision, or set typical."
        )
    return Synthetic(domain, Network.of(domain, policy.release.geography(locations), policy.input.unit == "trip"), fit)
