"""What a form has to go on when `suggest` asks it for proposals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from release_audit.core.clock import wall_clock
from release_audit.core.errors import InputError
from release_audit.forms.screening import Estimate, screen
from release_audit.forms.values import Extract
from release_audit.places.cells import coarsest_resolution
from release_audit.places.geography import width_m
from release_audit.settings import Policy

Lines = dict[str, Any]  # keys of [release]

_LONGEST_GAP_DAYS = 31
_MOST_DAYS = 36_500


class Proposal(NamedTuple):
    purpose: str
    tries: Sequence[Lines]  # the best first
    unless: str | None = None  # a purpose that makes this one needless, once it is met
    otherwise: str | None = None  # what to say if none passes


@dataclass(frozen=True, eq=False)
class Study:
    extract: Extract
    policy: Policy  # the steward's own
    progress: Callable[[str, float], None]

    @cached_property
    def sample(self) -> Extract:
        """The extract or, if it is large, some of its people."""
        return replace(self.extract, travel=self.extract.travel.of(self.extract.yardstick.rows))

    @cached_property
    def coarsest(self) -> int:
        """The resolution of the largest cells that are no wider than the data."""
        return 0 if self.extract.locations else coarsest_resolution(width_m(self.extract.visits))

    @cached_property
    def screened(self) -> list[Estimate]:
        """Quick estimates for every distinct form of traces."""
        if self.policy.input.unit == "trip":
            return []
        return screen(self.extract, self.policy, self.coarsest, self.progress)

    @cached_property
    def missing_period(self) -> Lines:
        """If the policy has none: the run of dates with the most data, which a stray date does not stretch."""
        if self.policy.release.start:
            return {}
        days = wall_clock(self.extract.travel.times).dt.date().alias("day").value_counts().sort("day")
        run = (pl.col("day").diff().dt.total_days() > _LONGEST_GAP_DAYS).fill_null(False).cum_sum().alias("run")
        runs = days.group_by(run).agg(pl.sum("count"), first=pl.min("day"), last=pl.max("day"))
        first, last = runs.sort("count", "first").select("first", "last").row(-1)
        return {"start": first, "days": min((last - first).days + 1, _MOST_DAYS)}

    @property
    def days(self) -> int:
        period = self.policy.release.period
        return (period[1] - period[0]).days if period else int(self.missing_period["days"])

    @property
    def typical(self) -> str | None:
        """How the period's dates could be pooled, unless the policy says so itself."""
        if (self.policy.release.model_dump() | self.policy.other_keys).get("typical") or self.days == 1:
            return None
        return "weekday_weekend" if self.days >= 7 else "day"

    @cached_property
    def why_no_trips(self) -> str | None:
        try:
            return None if len(self.extract.travel.trips) else "Nobody goes anywhere, so there are no trips."
        except InputError as error:
            return f"Flows and trips were not tried. {error}"
