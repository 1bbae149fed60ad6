"""Leaves the most exposing visits out of counts, until the covariance attack stays within its limits.

A visit in a cell of n people exposes its person by about 1/n. So whoever is too exposed loses
their visits in the smallest cells first. That shrinks those cells for everyone else, so it repeats.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.membership.counted import Counted
from release_audit.aggregates.membership.exposure import SERIES, Limits, Series, counted_in, leverage_at, telling
from release_audit.aggregates.presence import InCells
from release_audit.engine.arrays import counts, pair
from release_audit.engine.compiled import Floats, Mask

# Of the leverage that the limit allows. The rest is for the other attacks' intervals, and for what
# later releases show of a person by counting others.
_AIM = 0.85
_SERIES_AIM = 0.8 / SERIES
_ROUNDS = 40
_OVERSHOOT = 0.05  # in each round, times its number


def aim(limits: Limits, in_series: bool) -> float:
    """The leverage on one table that trimming leaves a person."""
    return leverage_at(min(limits.group, limits.person)) * (_SERIES_AIM if in_series else _AIM)


def trim(
    presence: InCells,
    kept: Mask,
    defence: Defence,
    series: Series,
    in_series: bool,
    progress: Callable[[float], Any] = lambda _share: None,
) -> Mask:
    """Which of the `kept` visits to count. `in_series` leaves room for the releases that follow."""
    limits, kept, seed = series.limits, kept.copy(), 1
    assert limits
    most, most_alone = aim(limits, False), aim(limits, True)
    for done in range(_ROUNDS):
        progress(done / _ROUNDS)
        table = counted_in(presence, defence, kept)
        exposure = series.exposure(table, seed)
        found = exposure.leverage
        # What each person's visits may keep of the exposure that they add.
        level = found.high if found.exact or limits.accept(found.low) else found.estimate
        before = 0 if exposure.beyond_repair else series.before.estimate
        share = np.where(level > most, (most - before) / (level - before).clip(1e-12), 1)
        passes = limits.accept(found.high)
        settled = passes and limits.accept(found.estimate / _AIM**0.5)
        if in_series and not exposure.beyond_repair:
            alone = series.leverage(table, seed).estimate if series.releases else found.estimate
            share = np.minimum(share, most_alone / alone.clip(1e-12))
            settled &= limits.accept((SERIES * alone).clip(0, 1))
        if settled and not (found.probed and seed):
            break
        if settled:  # Trimming must not be fitted to the very probes by which the gate judges it.
            seed = 0
            continue
        del table, exposure, found
        lost = _most_exposing(presence, kept, defence, np.where(share < 1, share * (1 - _OVERSHOOT * done), 1))
        if not lost.any():
            if passes or not series.earlier:
                break
            lost = _most_revealing(presence, kept, defence, series, level >= min(most, level.max()), done)
        if not lost.any():
            break
        kept &= ~lost
    return kept


def _most_exposing(presence: InCells, kept: Mask, defence: Defence, share: Floats) -> Mask:
    """Each person's visits in the smallest telling cells, so that the rest have their `share` of the exposure."""
    people = counts(presence.cell[kept], int(presence.cell.max()) + 1)
    rows = np.flatnonzero(kept & telling(people, defence)[presence.cell] & (share < 1)[presence.person])
    rows = rows[np.argsort(pair(presence.person[rows], people[presence.cell[rows]]), kind="stable")]
    person, weight = presence.person[rows], 1 / people[presence.cell[rows]]
    totals = np.bincount(person, weight)
    from_here_on = np.cumsum(totals)[person] - np.cumsum(weight) + weight
    lost = np.zeros_like(kept)
    lost[rows[from_here_on > share[person] * totals[person]]] = True
    return lost


def _most_revealing(presence: InCells, kept: Mask, defence: Defence, series: Series, exposed: Mask, done: int) -> Mask:
    """Someone who is in no cell can still be the difference between an earlier count and one of the same others.

    These are the visits of the cells most like the earlier ones of such people.
    """
    earlier = Counted.together(series.earlier, series.people).matrix
    company = earlier @ ((earlier.T @ exposed.astype(float)) / earlier.sum(0, dtype=float).clip(1))
    cell = presence.cell[kept]
    people = np.bincount(cell, minlength=int(presence.cell.max()) + 1)
    likeness = np.bincount(cell, company[presence.person[kept]], len(people)) / people.clip(1) ** 0.5
    likeness *= telling(people, defence)
    return np.asarray(kept & ((likeness > 0) & (likeness >= likeness.max() * 0.9 ** (1 + done)))[presence.cell])
