"""The one way in which a model reads the trips: as noisy counts, to which each person adds only so much."""

from dataclasses import replace
from math import sqrt

import numpy as np

from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.private.queries import BY_PLACE, Answer, Queries, level_of
from release_audit.aggregates.synthetic.journeys import Journeys, Network
from release_audit.engine.compiled import Floats, Ids
from release_audit.engine.profiles import Profiles
from release_audit.engine.visits import Visits

# Percent of rho. What a release has no use for is shared among the rest.
SHARES = {
    "activity": 1,
    "total": 1,
    "wide ends": 3,
    "ends": 40,
    "lengths": 1,
    "pairs": 22,
    "load": 4,
    "leaving": 12,
    "arriving": 6,
    "dates": 10,
}

_UNCLIPPED = 0.02  # the share of trips whose riders are within the bound, if there are as many riders as this:
_RIDERS_TO_SIGMA = 5_000
_MOST_UNCLIPPED = 0.9
_REPEATS = 0.3  # the share of a rider's pairs of trips that are taken to be in one cell


class Survey:
    def __init__(self, journeys: Journeys, network: Network, curator: Curator) -> None:
        curator.reserve_rho(1.0)
        self._curator, self.shares = curator, _shares(network)
        people = Profiles(journeys.start, journeys.origin, np.arange(len(journeys.start) - 1, dtype=np.uint32), 1)
        self._people = Visits(people, np.zeros(len(journeys.origin), np.uint32), np.zeros(1, np.int64))
        ask, self._usual, self.lumpiness = Queries(self._people, curator), 1.0, 0.0
        activity = None if network.one_each else ask.activity(self.shares["activity"])
        total = ask.total(1 if activity is None else 2 ** len(activity), self.shares["total"])
        self.total, self.doubt = float(total.noisy), float(total.sigma / total.noisy) ** 2
        if activity is not None:
            # Clipping hard lessens the noise, and gives frequent riders too little weight. Large data can afford less.
            clarity = activity.sum() / curator.sigma(1, 1) / _RIDERS_TO_SIGMA
            self._usual = level_of(activity, min(_UNCLIPPED * clarity, _MOST_UNCLIPPED))
            self.lumpiness = _REPEATS * level_of(activity, 0.5)  # the variance that clipping adds, for each trip

    def sigma(self, name: str) -> float:
        """About that of a large table."""
        return self._curator.sigma(sqrt(self._usual), self.shares[name])

    def count(self, cell: Ids, model: Floats, name: str, part: float = 1) -> Answer:
        """The trips in each `cell` of a table that should look like the `model`, for a `part` of a named share."""
        alike = min(_REPEATS + float(((model / model.sum()) ** 2).sum()), 1)
        bound = sqrt(self._usual * (1 + (self._usual - 1) * alike))
        ask = Queries(replace(self._people, places=self._people.places.with_items(cell, model.size)), self._curator)
        noisy, sigma = ask.sum(BY_PLACE, np.ones(model.size), np.ones((1, 1)), bound, self.shares[name] * part)
        noisy, trust = noisy.reshape(model.shape), model / (model + sigma)
        if not self.lumpiness:
            return Answer(noisy, sigma)
        # Clipping shrinks a table by an unknown factor, which its large cells show.
        scale = max((trust * model).sum() / max((trust * noisy).sum(), sigma * np.linalg.norm(trust)), 1)
        return Answer(noisy * scale, sigma * scale)


def _shares(network: Network) -> dict[str, float]:
    shares, buckets = dict(SHARES), len(network.domain.times)
    if len(network.phases[0]) == buckets:
        shares["leaving"] += shares.pop("dates")
    useless = ["activity"] * network.one_each + ["lengths"] * (not network.has_positions)
    useless += ["load", "leaving", "arriving"] * (buckets == 1)
    whole = sum(share for name, share in shares.items() if name not in useless) * (1 + 1e-9)
    return {name: share / whole for name, share in shares.items() if name not in useless}
