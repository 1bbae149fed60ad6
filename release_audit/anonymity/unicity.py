"""Unicity (de Montjoye et al. 2013): how often a few random points match one person alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from release_audit.attacks import knowledge
from release_audit.attacks.assessment import read_visits
from release_audit.attacks.instances import crowds_of
from release_audit.core.errors import InputError
from release_audit.engine.profiles import Profiles
from release_audit.engine.shards import Runner
from release_audit.engine.subsets import smallest_set_crowds
from release_audit.places import Locations

POINTS = (1, 2, 3, 4, 5)
DRAWS = 2_000


def unicity(
    traj: Any,
    points: Sequence[int] = POINTS,
    *,
    draws: int = DRAWS,
    seed: int = 0,
    time_precision: str = "Hour",
    datetime_col: str | None = None,
    lat_col: str | None = None,
    lng_col: str | None = None,
    uid_col: str | None = None,
    h3_resolution: int = 12,
    locations: Locations | None = None,
    location_id_col: str = "location_id",
) -> pl.DataFrame:
    """For each number of `points`: the `unicity`, its exact 95% interval (`low`, `high`), and the people
    `excluded` for having too few distinct (place, time) points.
    """
    visits = read_visits(locals()).visits
    if draws < 1 or not points or min(points) < 1:
        raise InputError("draws and every number of points must be 1 or more.")
    return estimate_unicity(knowledge.location_time(visits).facts.tally[0], Runner(), points, draws, seed)


def estimate_unicity(
    facts: Profiles, runner: Runner, points: Sequence[int] = POINTS, draws: int = DRAWS, seed: int = 0
) -> pl.DataFrame:
    from scipy.special import betaincinv

    rng, eligible = np.random.default_rng(seed), [np.flatnonzero(facts.sizes >= size) for size in points]
    drawn = [rng.choice(some, draws) if len(some) else some for some in eligible]
    profiles, sizes = np.concatenate(drawn), np.repeat(points, [len(some) for some in drawn])
    picks = [facts.start[p] + rng.permutation(int(facts.sizes[p]))[:n] for p, n in zip(profiles, sizes, strict=True)]
    crowds = np.empty(0, np.uint32)
    if picks:
        items = facts.item[np.concatenate(picks)]
        crowds = crowds_of(facts, smallest_set_crowds, profiles, sizes, items, replace(runner, enough=2))
    rows = []
    for size, some in zip(points, np.split(crowds, np.cumsum([len(some) for some in drawn])), strict=False):
        unique, n = int((some == 1).sum()), len(some)
        # Clopper and Pearson's interval. scipy.stats has it too, but takes half a second to load.
        low = float(betaincinv(unique, n - unique + 1, 0.025)) if unique else 0.0
        high = float(betaincinv(unique + 1, n - unique, 0.975)) if unique < n else 1.0
        rows.append((size, unique / n if n else None, low, high, n, int((facts.sizes < size).sum())))
    schema = {"points": int, "unicity": float, "low": float, "high": float, "draws": int, "excluded": int}
    return pl.DataFrame(rows, schema, orient="row")
