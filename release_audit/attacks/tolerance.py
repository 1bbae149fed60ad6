"""Which held values fit a known one: abs(known - held) <= tolerance * held, decided exactly."""

from bisect import bisect_left
from fractions import Fraction

import numpy as np

from release_audit.engine.arrays import pair
from release_audit.engine.compiled import Keys
from release_audit.engine.subsets import Fits

_ROUNDING = 1e-12


def fits_within(tolerance: float, items: Keys, ratios: Keys) -> Fits:
    """The range of items that fits each item.

    `items` are ascending (place, value number) pairs, and `ratios` each value's (numerator, denominator).
    """
    slack = Fraction(str(tolerance))
    place, value = items >> 32, items.astype(np.uint32)
    edges = _first_reaching(ratios, 1 + slack, strictly=False), _first_reaching(ratios, 1 - slack, strictly=True)
    return Fits(*(np.searchsorted(items, pair(place, edge[value])).astype(np.uint32) for edge in edges))


def _first_reaching(ratios: Keys, factor: Fraction, strictly: bool) -> Keys:
    """For each known value, the first held value with held * factor >= known or, `strictly`, > known."""
    above, below = ratios >> 32, ratios.astype(np.uint32)
    known = above / below
    scaled = known * float(factor)
    first = np.searchsorted(scaled, known * (1 - _ROUNDING))
    surely = np.searchsorted(scaled, known * (1 + _ROUNDING))
    # Floats decide all but the values on the very edge; whole numbers decide those.
    n, d = above.tolist(), below.tolist()
    for i in np.flatnonzero(first < surely).tolist():

        def reaches(held: int, i: int = i) -> bool:
            return bool(n[held] * factor.numerator * d[i] >= n[i] * factor.denominator * d[held] + strictly)

        first[i] = bisect_left(range(len(n)), True, int(first[i]), int(surely[i]), key=reaches)
    return first
