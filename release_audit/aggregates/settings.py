"""The keys of [release] that the aggregates take."""

from pathlib import Path
from typing import Annotated, Literal, Self

import polars as pl
from pydantic import Field, model_validator

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.private.accounting import Cost, cost_of
from release_audit.core.clock import zone_of
from release_audit.core.precision import bucket_seconds
from release_audit.core.typical import Typical, folded, typical_days
from release_audit.places import Cells, Geography, Locations
from release_audit.settings.release import Celled, File
from release_audit.settings.section import Delta

# Which rows of trips exist depends on who is there. An attack on that, in benchmarks/trips.py, learns somewhat more
# than one on the figures alone. This leaves a margin over what it finds.
LAYOUT_GAIN = 1.5


class Aggregate(Celled):
    zones: File = None
    zone_id: str | None = None
    typical: Typical | None = None

    @model_validator(mode="after")
    def _days_to_pool(self) -> Self:
        if self.typical and not (self.days or self.months):
            raise ValueError("needs the period whose dates typical pools: start, and days or months.")
        if self.typical and 86_400 % bucket_seconds(self.time_precision):
            raise ValueError("needs a time_precision that divides a day, with typical.")
        return self

    def days_in(self, zone: str | None) -> pl.DataFrame | None:
        """The typical days, if it has any."""
        return typical_days(self.typical, *self.period, zone) if self.typical and self.period else None

    def pooled(self, times: pl.Series) -> pl.Series:
        """Each time on the date that stands for its own."""
        return times if (days := self.days_in(zone_of(times))) is None else folded(times, days)

    def buckets(self, times: pl.Series) -> pl.Series:
        return super().buckets(self.pooled(times))

    def geography(self, locations: Locations | None) -> Geography:
        if not self.zones:
            return locations or Cells(self.h3_resolution)
        from release_audit.places.zones import read_zones  # Shapely is slow to load.

        return read_zones(Path(self.zones), self.zone_id, locations, getattr(self, "hierarchy", ()))

    @property
    def resolution(self) -> int | None:
        return None if self.zones else super().resolution

    @property
    def when(self) -> str:
        return self.time_precision + (f" of a typical {self.typical.replace('_', ' and ')}" if self.typical else "")

    @property
    def grid(self) -> tuple[object, ...]:
        """Counts have the cells of traces, and other forms have their own."""
        return super().grid + tuple(filter(None, [self.form != "counts" and self.form, self.typical]))

    @property
    def applied(self) -> dict[str, object]:
        return {key: value for key, value in super().applied.items() if key != "zone_id" or self.zones}


class Hiding(Aggregate):
    min_count: Annotated[int, Field(ge=1, le=10**9)] | None = None

    def defence(self, crowd: int) -> Defence:
        return Defence(self.min_count or crowd)


class Counting(Hiding):
    sticky_noise: bool = False

    def defence(self, crowd: int) -> Defence:
        return Defence(self.min_count or crowd, self.sticky_noise)


class TripSettings(Hiding):
    h3_resolution: Annotated[int, Field(ge=0, le=15)] = 9
    hierarchy: list[str] = []  # of the zones' properties, or else the catalogue's columns, from the finest
    series: bool = False

    def defence(self, crowd: int) -> Defence:
        return Defence(self.min_count or crowd, gain=LAYOUT_GAIN)

    @model_validator(mode="after")
    def _own_places_to_widen(self) -> Self:
        if self.hierarchy and not (self.zones or self.locations):
            raise ValueError("needs zones or locations with hierarchy.")
        if bucket_seconds(self.time_precision) < 60:
            raise ValueError("needs a time_precision of a minute or more, for trips.")
        return self


class Private(Aggregate):
    """With differential privacy for each person."""

    epsilon: Annotated[float, Field(ge=0.001, le=1_000)] = 0.3
    delta: Delta = 1e-7
    chosen_from_data: bool = False

    @model_validator(mode="after")
    def _delta_for_gaussian_noise(self) -> Self:
        if self.delta < 1e-30 and self.gaussian_share:
            raise ValueError('needs a delta of at least 1e-30, unless it is density with mechanism = "laplace".')
        return self

    @property
    def gaussian_share(self) -> float:
        """Of epsilon."""
        return 1

    @property
    def guarantee(self) -> tuple[float, float]:
        """The epsilon and delta of one release on its own."""
        return self.epsilon, self.delta if self.gaussian_share else 0.0

    @property
    def cost(self) -> Cost:
        return cost_of(self.epsilon, self.delta, self.gaussian_share)


class DensitySettings(Private):
    mechanism: Literal["auto", "fourier", "laplace"] = "auto"

    @property
    def gaussian_share(self) -> float:
        return {"auto": 1, "fourier": 0.25, "laplace": 0}[self.mechanism]

    @property
    def applied(self) -> dict[str, object]:
        return {key: value for key, value in super().applied.items() if key != "delta" or self.mechanism != "laplace"}


class SyntheticSettings(Private):
    h3_resolution: Annotated[int, Field(ge=0, le=15)] = 9
