"""The most detailed private density that would still be accurate.

The trial noise is shown to nobody but the steward, so no budget is spent. But the settings then
depend on the raw data, and the lines to paste say so.
"""

from datetime import date
from math import ceil, floor
from typing import Any

import polars as pl

from release_audit.aggregates.closeness import accuracy_of
from release_audit.aggregates.density.mechanisms import cost, measure
from release_audit.core.clock import wall_clock
from release_audit.core.errors import PolicyError
from release_audit.forms.density import compared, domain_of
from release_audit.gate.budget import overspending
from release_audit.suggest.rehearsal import Rehearsal

_PRECISIONS = ("day", "hour")
_MOST_ERROR = 0.2
_MOST_CELLS = 300_000
_LONGEST_GAP_DAYS = 31
_MOST_DAYS = 36_500


def suggest_density(rehearsal: Rehearsal) -> list[str]:
    """Returns a note, if density cannot be offered."""
    work, policy = rehearsal.work, rehearsal.work.whole_policy
    if policy.budget.epsilon is None or not work.home.initialised:
        return ["Density was not tried. It needs [budget] epsilon, and a home made by `release-audit init`."]
    if refusal := overspending(rehearsal.ledger, policy.budget, *cost(policy.release)):
        return [f"Density was not tried. {refusal}"]
    if work.locations is not None and not work.locations.public:
        return ["Density was not tried. It needs a public list of your places, as [release] locations."]
    own, domain_keys = work.locations or policy.release.zones, _missing_domain(rehearsal)
    best: tuple[int, dict[str, Any], Any] | None = None
    for done, precision in enumerate(_PRECISIONS):
        rehearsal.progress("trying private density", done / len(_PRECISIONS))
        for resolution in [policy.release.h3_resolution] if own else range(4, 11):
            form = {"form": "density", "h3_resolution": resolution, "time_precision": precision}
            form |= domain_keys | {"chosen_from_data": True}
            sketch = rehearsal.sketch(form)
            try:
                domain = domain_of(sketch)
            except PolicyError:
                break
            if len(domain.places) * len(domain.times) > _MOST_CELLS and not own:
                break
            visits = domain.visits(sketch.validated().with_columns(place=domain.locate(sketch.validated())))
            true, noisy = (
                domain.table(domain.exact(visits)),
                domain.table(measure(visits, domain, sketch.policy.release)),
            )
            accuracy = accuracy_of(compared(true, noisy))
            if accuracy.error > _MOST_ERROR:
                break
            if best is None or len(noisy) > best[0]:
                best = len(noisy), form, accuracy
    if best is None:
        return [f"No density at epsilon {policy.release.epsilon:g} came within {_MOST_ERROR:.0%} of the truth."]
    rows, form, accuracy = best
    rehearsal.tried["density"] = suggestion = rehearsal.describe(form, rows, accuracy=accuracy)
    suggestion.purposes.append("density")
    return []


def _missing_domain(rehearsal: Rehearsal) -> dict[str, Any]:
    """What the policy lacks of a domain: whole days, and bounds on a tenth of a degree, around most of the visits."""
    release, visits, keys = rehearsal.work.whole_policy.release, rehearsal.validated.visits, dict[str, Any]()
    if not (release.bounds or release.zones or release.locations):
        (south, west), (north, east) = (visits.select(pl.col("lat", "lng").quantile(q)).row(0) for q in (0.001, 0.999))
        low, high = [floor(10 * south) / 10, floor(10 * west) / 10], [ceil(10 * north + 1e-6), ceil(10 * east + 1e-6)]
        keys["bounds"] = [*low, min(high[0] / 10, 90), min(high[1] / 10, 180)]
    if not release.start:
        first, last = _busiest_period(visits["datetime"])
        keys |= {"start": first, "days": min((last - first).days + 1, _MOST_DAYS)}
    return keys


def _busiest_period(times: pl.Series) -> tuple[date, date]:
    """The run of dates with the most visits, so that a stray date does not stretch the period."""
    days = wall_clock(times).dt.date().alias("day").value_counts().sort("day")
    run = (pl.col("day").diff().dt.total_days() > _LONGEST_GAP_DAYS).fill_null(False).cum_sum().alias("run")
    runs = days.group_by(run).agg(pl.sum("count"), first=pl.min("day"), last=pl.max("day"))
    first, last = runs.sort("count", "first").select("first", "last").row(-1)
    return first, last
