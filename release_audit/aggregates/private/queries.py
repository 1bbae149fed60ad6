"""What the adaptive mechanisms ask of the data: how active people are, and sums that are clipped to suit that."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from release_audit.aggregates.private.bounding import UNIT, clipped_sum
from release_audit.aggregates.private.curator import Curator
from release_audit.engine.compiled import Floats
from release_audit.engine.visits import Visits

BY_PLACE, BY_BUCKET, BY_BOTH = (True, False), (False, True), (True, True)

_LEVELS = 2.0 ** np.arange(16)  # of activity, in visits


class Answer(NamedTuple):
    noisy: Floats
    sigma: Any  # of the noise: one figure, or one for each place

    def combined(self, other: "Answer") -> "Answer":
        weight = self.sigma**2 / (self.sigma**2 + other.sigma**2)
        return Answer(self.noisy + weight * (other.noisy - self.noisy), other.sigma * weight**0.5)

    def rescaled(self, sizes: Floats, expected: Floats) -> "Answer":
        """Clipping shrinks an answer by an unknown factor. Its own `sizes` beside the `expected` ones show it."""
        factor = max(sizes.sum(), self.sigma * sqrt(len(sizes))) / expected.sum()
        return Answer(self.noisy / factor, self.sigma / factor)


@dataclass(frozen=True)
class Queries:
    visits: Visits
    curator: Curator

    def activity(self, share: float) -> Floats:
        """The people at each level of activity, up to the highest that shows through the noise."""
        exact = np.histogram(self.visits.places.sizes, [*_LEVELS, np.inf])[0]
        noisy, sigma = self.curator.gaussian(exact, 1, share), self.curator.sigma(1, share)
        clear = np.flatnonzero(noisy > 4 * sigma + 0.5)
        return noisy[: clear[-1] + 1 if len(clear) else 4].clip(sigma / 4)

    def total(self, most: int, share: float) -> Answer:
        exact = np.array([self.visits.places.sizes.clip(max=most).sum()], np.int64)
        return Answer(self.curator.gaussian(exact, most, share)[0].clip(1), self.curator.sigma(most, share))

    def sum(self, by: tuple[bool, bool], weights: Floats, rows: Floats, bound: float, share: float) -> Answer:
        noisy = self.curator.gaussian(clipped_sum(self.visits, by, weights, rows, bound), UNIT, share) * (bound / UNIT)
        return Answer(noisy, self.curator.sigma(bound, share))


def level_of(activity: Floats, share: float) -> float:
    """The activity below which this share of all visits lies."""
    visits = np.cumsum(activity * _LEVELS[: len(activity)])
    return float(2 ** np.interp(share * visits[-1], [0, *visits], np.arange(len(visits) + 1)))
