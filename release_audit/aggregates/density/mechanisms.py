"""A mechanism, and the one way to run it."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from release_audit.aggregates.density.adaptive import adaptive
from release_audit.aggregates.density.baselines import fourier, laplace
from release_audit.aggregates.density.curator import Curator
from release_audit.aggregates.density.domain import Domain, public_domain
from release_audit.aggregates.released import FIGURE, as_released
from release_audit.aggregates.settings import DensitySettings, Private
from release_audit.engine.compiled import Floats
from release_audit.engine.visits import Visits
from release_audit.places import Locations
from release_audit.settings import Policy

Measure = Callable[[Visits, Domain, Curator], Floats]  # noisy people by place and bucket

MECHANISMS: dict[str, Measure] = {"auto": adaptive, "fourier": fourier, "laplace": laplace}


class Mechanism(NamedTuple):
    domain: Domain
    measure: Measure


def density_mechanism(policy: Policy[DensitySettings], locations: Locations | None) -> Mechanism:
    return Mechanism(public_domain(policy, locations), MECHANISMS[policy.release.mechanism])


def draw(mechanism: Mechanism, visits: Visits, policy: Policy[Private]) -> pl.DataFrame:
    """The table to publish. Each call draws anew, and so costs the release's budget again."""
    noisy = mechanism.measure(visits, mechanism.domain, curator := Curator(*policy.release.guarantee))
    curator.check_within(policy.release.cost)
    return as_released(mechanism.domain.table(noisy), policy)


def beside_truth(domain: Domain, visits: Visits, released: pl.DataFrame) -> pl.DataFrame:
    """Each cell's `series`, `datetime`, and `true` and `released` people."""
    keys, true = ["place", "datetime"], domain.table(domain.exact(visits))
    both = true.join(released.select(*keys, released=FIGURE), keys, "left", maintain_order="left")
    return both.select(pl.col("place").rle_id().cast(pl.Int64).alias("series"), "datetime", "released", true="people")
