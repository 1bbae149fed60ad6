"""What a mechanism is, and the one way to run it."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import polars as pl

from release_audit.aggregates.private.bands import Estimate, bands_of
from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.private.domain import Domain
from release_audit.aggregates.released import as_released
from release_audit.aggregates.settings import Private
from release_audit.ingest.steps import Travel
from release_audit.settings import Policy

D = TypeVar("D")  # the data, as it is measured
P = TypeVar("P")  # what is public about it


class Neighbours(NamedTuple, Generic[D, P]):
    """Made-up data, and the same with one planted person or another."""

    public: P
    without: D
    including: Sequence[D]


@dataclass(frozen=True)
class Mechanism(ABC, Generic[D, P]):
    domain: Domain
    public: P
    measure: Callable[[D, P, Curator], Estimate]

    @abstractmethod
    def data(self, travel: Travel, place: pl.Series) -> D:
        """From each visit's row in the domain's places, or null. No person's part depends on anyone else."""

    @abstractmethod
    def people(self, data: D) -> int: ...

    @abstractmethod
    def table(self, figures: Any) -> pl.DataFrame: ...

    @abstractmethod
    def beside_truth(self, data: D, released: pl.DataFrame) -> pl.DataFrame:
        """Each cell's `series`, `datetime`, and `true` and `released` figures."""

    @abstractmethod
    def neighbours(self, sigma: float) -> Neighbours[D, P]:
        """For the self-check: a crowd that brings out every step, under noise of this size for a bound of 1."""

    def fewest_people(self, release: Private) -> float:
        """With fewer, the table is sure to be mostly noise."""
        return 1 / release.epsilon

    def run(self, data: D, curator: Curator) -> Estimate:
        return self.measure(data, self.public, curator)


class Drawn(NamedTuple):
    """All that a measurement gives. Nothing in it is exact."""

    table: pl.DataFrame
    bands: pl.DataFrame | None  # Version 1 stored the table alone.
    noise_share: float

    def stored(self) -> bytes:
        about = {"bands": None if self.bands is None else self.bands.to_dicts(), "noise_share": self.noise_share}
        self.table.write_parquet(content := io.BytesIO(), metadata={"release_audit": json.dumps(about)})
        return content.getvalue()

    @staticmethod
    def read(content: bytes) -> "Drawn":
        about = json.loads(pl.read_parquet_metadata(content).get("release_audit", "{}"))
        bands = pl.DataFrame(about["bands"]) if about else None
        return Drawn(pl.read_parquet(content), bands, about.get("noise_share", 0))


def draw(mechanism: Mechanism[D, P], data: D, policy: Policy[Private]) -> Drawn:
    """Each call draws anew, and so costs the release's budget again."""
    estimate = mechanism.run(data, curator := Curator(*policy.release.guarantee))
    curator.check_within(policy.release.cost)
    table = as_released(mechanism.table(estimate.figures), policy)
    return Drawn(table, bands_of(estimate.errors), estimate.noise_share)
