"""What every aggregate's table says of its unit and its days, and the total of what it hides."""

from math import floor, log10

import polars as pl

from release_audit.aggregates.settings import Aggregate
from release_audit.core.clock import wall_clock
from release_audit.engine.compiled import Keys
from release_audit.settings import Policy

FIGURE = pl.col("^(people|trips)$")

_STEP_OVER_PERSON = 10


def as_released(table: pl.DataFrame, policy: Policy[Aggregate]) -> pl.DataFrame:
    if policy.input.unit == "trip":
        table = table.rename({"people": "trips"}, strict=False)
    if (days := policy.release.days_in(policy.input.timezone)) is None:
        return table
    date = wall_clock(table["datetime"]).dt.truncate("1d").to_frame("date")
    return table.hstack(date.join(days, "date", "left", maintain_order="left")["day", "dates"])


def hidden_total(by_person: Keys, crowd: int) -> int | None:
    """The total of what each person has hidden, rounded; or None if that would tell too much of someone.

    It takes a crowd, and is rounded to two figures, or else to one, so that nobody is more than a tenth of a step.
    """
    total, most = int(by_person.sum()), int(by_person.max(initial=0))
    if (by_person > 0).sum() < crowd:
        return None
    steps = (10 ** max(floor(log10(total)) - finer, 0) for finer in (1, 0))
    return next((round(total / step) * step for step in steps if step >= _STEP_OVER_PERSON * most), None)
