"""The most detailed private density that would still be accurate.

The trial noise is shown to nobody but the steward, so no budget is spent. But the settings then
depend on the raw data, and the lines to paste say so.
"""

from math import ceil, floor

import polars as pl

from release_audit.aggregates.closeness import accuracy_of
from release_audit.aggregates.density.grid import density_mechanism
from release_audit.aggregates.private.mechanisms import draw
from release_audit.aggregates.settings import DensitySettings, Private
from release_audit.core.errors import PolicyError
from release_audit.forms.study import Lines, Proposal, Study
from release_audit.settings import Policy

_PRECISIONS = ("day", "hour")
_MOST_ERROR = 0.2
_MOST_CELLS = 300_000


def propose_density(study: Study, policy: Policy[DensitySettings]) -> Proposal:
    rows, locations, release = study.extract.visits, study.extract.locations, policy.release
    if locations is not None and not locations.public and not release.zones:
        note = "Density was not tried. It needs a public list of your places, as [release] locations."
        return Proposal("density", [], otherwise=note)
    own, domain_keys, accurate = (
        locations or release.zones,
        missing_bounds(release, rows) | study.missing_period,
        dict[int, Lines](),
    )
    for precision in _PRECISIONS:
        for resolution in [release.h3_resolution] if own else range(max(study.coarsest, 4), 11):
            lines = {"h3_resolution": resolution, "time_precision": precision, **domain_keys, "chosen_from_data": True}
            try:
                mechanism = density_mechanism(tried := policy.with_release(**lines), locations)
            except PolicyError:
                break
            if (cells := len(mechanism.domain.places) * len(mechanism.domain.times)) > _MOST_CELLS and not own:
                break
            visits = mechanism.domain.visits(rows)
            if accuracy_of(mechanism.beside_truth(visits, draw(mechanism, visits, tried).table)).error > _MOST_ERROR:
                break
            accurate.setdefault(cells, lines)
    note = f"No density at epsilon {release.epsilon:g} came within {_MOST_ERROR:.0%} of the truth."
    return Proposal("density", [accurate[max(accurate)]] if accurate else [], otherwise=note)


def missing_bounds(release: Private, visits: pl.DataFrame) -> Lines:
    """If the policy has no places: bounds on a tenth of a degree, around most of the visits."""
    keys: Lines = {}
    if not (release.bounds or release.zones or release.locations):
        (south, west), (north, east) = (visits.select(pl.col("lat", "lng").quantile(q)).row(0) for q in (0.001, 0.999))
        low, high = [floor(10 * south) / 10, floor(10 * west) / 10], [ceil(10 * north + 1e-6), ceil(10 * east + 1e-6)]
        keys["bounds"] = [*low, min(high[0] / 10, 90), min(high[1] / 10, 180)]
    return keys
