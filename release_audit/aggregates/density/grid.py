"""Density's mechanisms, each of which gives people by place and bucket."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from release_audit.aggregates.density.adaptive import adaptive
from release_audit.aggregates.density.baselines import fourier, laplace
from release_audit.aggregates.private.bands import Error, Estimate
from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.private.domain import Domain, made_up_domain, public_domain
from release_audit.aggregates.private.mechanisms import Mechanism, Neighbours
from release_audit.aggregates.released import FIGURE
from release_audit.aggregates.settings import DensitySettings, Private
from release_audit.engine.visits import Visits
from release_audit.ingest.steps import Travel
from release_audit.places import Locations
from release_audit.settings import Policy

Measure = Callable[[Visits, Domain, Curator], Estimate]

MECHANISMS: dict[str, Measure] = {"auto": adaptive, "fourier": fourier, "laplace": laplace}


class Grid(Mechanism[Visits, Domain]):
    def data(self, travel: Travel, place: pl.Series) -> Visits:
        return self.domain.visits(travel.visits.select("person", "datetime", place=place))

    def people(self, data: Visits) -> int:
        return len(data.places)

    def run(self, data: Visits, curator: Curator) -> Estimate:
        estimate = super().run(data, curator)
        if self.domain.zones is None:
            return estimate

        def shared_out(error: Error) -> Error:
            """As if the errors of a zone's towers all went one way."""
            assert self.domain.zones
            share_out, shape = self.domain.zones[1], error.figures.shape
            spreads = (share_out(np.broadcast_to(np.sqrt(each), shape)) ** 2 for each in error[1:])
            return Error(share_out(error.figures), *spreads)

        return estimate._replace(errors={kind: shared_out(error) for kind, error in estimate.errors.items()})

    def table(self, figures: Any) -> pl.DataFrame:
        return self.domain.table(figures)

    def beside_truth(self, data: Visits, released: pl.DataFrame) -> pl.DataFrame:
        keys, true = ["place", "datetime"], self.table(self.domain.exact(data))
        both = true.join(released.select(*keys, released=FIGURE), keys, "left", maintain_order="left")
        return both.select(
            pl.col("place").rle_id().cast(pl.Int64).alias("series"), "datetime", "released", true="people"
        )

    def neighbours(self, sigma: float) -> Neighbours[Visits, Domain]:
        """One planted person is everywhere all the time, and one everywhere at once, which no sample can thin out."""
        domain = made_up_domain(places=6)
        cells = domain.places.select(pl.col("place").cast(pl.UInt32)).join(
            domain.times.to_frame("datetime"), how="cross"
        )
        # One visit each, so that no mechanism samples from them.
        crowd = pl.concat([cells] * min(int(5 * sigma) + 1, 500)).with_row_index("person")
        planted = cells.select(pl.lit(len(crowd), pl.UInt32).alias("person"), pl.all())
        at_once = planted.filter(pl.col("datetime") == domain.times[0])
        including = [domain.visits(pl.concat([crowd, person])) for person in (planted, at_once)]
        return Neighbours(domain, domain.visits(crowd), including)

    def fewest_people(self, release: Private) -> float:
        """Laplace noise adds half its scale to an empty cell, and a person adds its bound at most."""
        cells = len(self.domain.places) * len(self.domain.times)
        return super().fewest_people(release) * (max(cells / 4, 1) if self.measure is laplace else 1)


def density_mechanism(policy: Policy[DensitySettings], locations: Locations | None) -> Grid:
    domain = public_domain(policy, locations)
    return Grid(domain, domain, MECHANISMS[policy.release.mechanism])
