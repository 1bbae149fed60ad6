"""When trips start. A trip's time follows the product of two series, its origin's and its destination's."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from release_audit.aggregates.private.pooling import with_margins
from release_audit.aggregates.synthetic.areas import typical_share
from release_audit.aggregates.synthetic.journeys import Journeys, Network
from release_audit.aggregates.synthetic.routes import MOST_AREAS, Routes
from release_audit.aggregates.synthetic.shrinking import Fitted, beside_neighbours, nearness, shrunk
from release_audit.aggregates.synthetic.survey import Survey
from release_audit.engine.arrays import gather, summed
from release_audit.engine.compiled import Floats, Ids

_MOST_CELLS = 100_000  # of a table
_CLEAR = {"leaving": 1.0, "arriving": 3.8, "dates": 1.5}  # sigmas, that a typical trip's cell should have
_REACH = 1.5  # in hours of the day, or else in buckets
_OTHER_DAYS = 0.3  # how near a weekend's hour is to a weekday's


class Timing(NamedTuple):
    series: Floats  # by end, area and bucket
    load: Fitted  # the trips in each bucket

    def trips(self, pairs: Floats, end: int) -> Floats:
        """By bucket, and the area of their origin or destination."""
        scaled = pairs / (self.series[0] @ self.series[1].T)
        return np.asarray(self.series[end] * ((scaled.T if end else scaled) @ self.series[1 - end]))


def fit_timing(survey: Survey, journeys: Journeys, network: Network, routes: Routes, weight: Floats) -> Timing:
    """`weight` is how busy each place is."""
    load, pairs = _load(survey, journeys, network), routes.pairs.mean
    timing = Timing(np.ones((2, len(pairs), len(load.mean))), load)
    timing.series[0] *= load.mean
    targets: dict[int, Floats] = {}
    for name, end in (("leaving", 0), ("arriving", 1), ("dates", 0)):
        if name not in survey.shares:
            continue
        column, near = _buckets(len(load.mean)) if name == "dates" else _phases(network)
        columns = near.shape[0]
        least = _CLEAR[name] * survey.sigma(name) / survey.total / typical_share(summed(column, load.mean))
        most = min(MOST_AREAS, _MOST_CELLS // columns)
        wide = routes.areas.until(least, weight, most)
        now, cells = timing.trips(pairs, end), wide.of[routes.areas.first, None] * columns + column
        model = summed(cells, now).reshape(-1, columns)
        cell = gather(wide.of, journeys.ends[end]) * np.uint32(columns) + gather(column, journeys.bucket)
        found = beside_neighbours(*survey.count(cell, model, name), model, nearness(wide, weight, network), near)
        targets[end] = with_margins(now * (found.mean / model).ravel()[cells], now.sum(1), load.mean)
        for each in sorted(targets, reverse=True) * 4:
            timing.series[each] *= targets[each] / timing.trips(pairs, each)
    return timing


def _load(survey: Survey, journeys: Journeys, network: Network) -> Fitted:
    """Each bucket is drawn towards the same time on like days."""
    domain = network.domain
    even = np.full(len(domain.times), survey.total / len(domain.times))
    if "load" not in survey.shares:
        return Fitted(even, np.zeros(1))
    noisy, sigma = survey.count(journeys.bucket, even, "load")
    alike = np.unique(domain.time_of_day + domain.weekend, return_inverse=True)[1]
    pooled = np.bincount(alike)[alike]
    mean, variance = shrunk(noisy, sigma, (np.bincount(alike, noisy)[alike] / pooled).clip(sigma / 4 / np.sqrt(pooled)))
    return Fitted(mean * (survey.total / mean.sum()), np.minimum(variance + sigma**2 / pooled, sigma**2))


def _phases(network: Network) -> tuple[Ids, Floats]:
    """Each bucket's hour, on weekdays or at weekends, and how near each of those is to each."""
    phases, phase = network.phases
    hours = 24 * np.abs((phases[:, None] - phases + 0.5) % 1 - 0.5)
    return phase, np.exp(-((hours / _REACH) ** 2)) * np.where(phases[:, None] // 1 == phases // 1, 1, _OTHER_DAYS)


def _buckets(count: int) -> tuple[Ids, Any]:
    steps = np.arange(-min(count - 1, 3), min(count, 4))
    near = sparse.diags_array(np.exp(-((steps / _REACH) ** 2)), offsets=steps, shape=(count, count))
    return np.arange(count, dtype=np.uint32), near
