"""The keys of [release] that the aggregates take."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from release_audit.aggregates.defence import Defence
from release_audit.settings.release import Celled, File
from release_audit.settings.section import Delta


class Counting(Celled):
    min_count: Annotated[int, Field(ge=1, le=10**9)] | None = None
    sticky_noise: bool = False

    def defence(self, crowd: int) -> Defence:
        return Defence(self.min_count or crowd, self.sticky_noise)

    @property
    def grid(self) -> tuple[object, ...]:
        """Counts have the cells of traces, and flows have others."""
        return super().grid + ("flows",) * (self.form == "flows")


class Private(Celled):
    """With differential privacy for each person."""

    epsilon: Annotated[float, Field(ge=0.001, le=1_000)] = 0.3
    delta: Delta = 1e-7
    chosen_from_data: bool = False

    @property
    def cost(self) -> tuple[float, float]:
        """The epsilon and delta of one measurement."""
        return self.epsilon, self.delta


class DensitySettings(Private):
    mechanism: Literal["auto", "fourier", "laplace"] = "auto"
    zones: File = None
    zone_id: str | None = None

    @model_validator(mode="after")
    def _delta_for_gaussian_noise(self) -> Self:
        if self.delta < 1e-30 and self.mechanism != "laplace":
            raise ValueError('needs a delta of at least 1e-30, unless mechanism is "laplace".')
        return self

    @property
    def cost(self) -> tuple[float, float]:
        return self.epsilon, 0.0 if self.mechanism == "laplace" else self.delta

    @property
    def resolution(self) -> int | None:
        return None if self.zones else super().resolution

    @property
    def applied(self) -> dict[str, object]:
        idle = {"zone_id": not self.zones, "delta": self.mechanism == "laplace"}
        return {key: value for key, value in super().applied.items() if not idle.get(key)}
