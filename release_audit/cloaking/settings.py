"""The keys of [release] that cloaking takes."""

from math import log
from typing import Annotated, Literal

import h3
from pydantic import Field

from release_audit.settings.release import File, Release
from release_audit.settings.section import Risk


class Cloaking(Release):
    cell_m: Annotated[float, Field(ge=1, le=10_000)] = 200
    partitioning: Literal["crp", "irp", "iip"] = "crp"
    max_location_probability: Risk = 0.0625
    privacy_levels: File = None
    prior: File = None

    @property
    def resolution(self) -> int:
        area = self.cell_m**2 / self.max_location_probability
        return min(range(16), key=lambda resolution: abs(log(h3.average_hexagon_area(resolution, "m^2") / area)))

    @property
    def grid(self) -> tuple[object, ...]:
        return self.partitioning, self.cell_m, self.max_location_probability, self.time_precision
