"""The two established mechanisms: plain Laplace noise, and the Fourier scheme."""

from heapq import heapify, heappop, heappush
from math import sqrt

import numpy as np
from scipy.fft import dct, idct

from release_audit.aggregates.private.bands import ROW, Error, Estimate
from release_audit.aggregates.private.bounding import UNIT, sampled_table
from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.private.domain import Domain
from release_audit.engine.compiled import Floats, Keys
from release_audit.engine.visits import Visits

MOST_VISITS = 30  # of one person

_MOST_IN_TOTAL = 732
_UNLIKE = 0.25  # how far a place's rhythm is taken to be from its cluster's


def laplace(visits: Visits, _domain: Domain, curator: Curator, most_visits: int = MOST_VISITS) -> Estimate:
    """Keep some random visits of each person, and add Laplace noise to every cell."""
    people = curator.laplace(sampled_table(visits, most_visits), most_visits, 1.0).clip(0)
    return Estimate(people, {ROW: Error(people, 2 * (most_visits / curator.epsilon) ** 2)}, [ROW])


def fourier(
    visits: Visits,
    domain: Domain,
    curator: Curator,
    most_visits: int = MOST_VISITS,
    shares: tuple[float, float, float, float] = (0.25, 0.25, 0.25, 0.25),
    cluster_size: float = 32,
) -> Estimate:
    """Sample, cluster, perturb and rescale, after Acs and Castelluccia (2014).

    The `shares` of epsilon go to the places' shares, the total, the number of frequencies to keep, and the series.
    """
    popularity = curator.laplace(sampled_table(visits, 1).sum(1), 1, shares[0]).clip(1e-9)
    total = np.array([visits.places.sizes.clip(max=_MOST_IN_TOTAL).sum()], np.int64)
    totals = curator.laplace(total, _MOST_IN_TOTAL, shares[1]).clip(0) * popularity / popularity.sum()

    curator.reserve_rho(shares[3])
    sigma, buckets = curator.sigma(sqrt(most_visits), 1.0), len(domain.times)
    cluster = _clusters(totals, domain.points, cluster_size * buckets * sigma)
    series = np.zeros((cluster.max() + 1, buckets), np.int64)
    # With one visit at a time, a person adds at most 1 to any entry, even where clustering joins their places.
    np.add.at(series, cluster, sampled_table(visits, most_visits, one_at_a_time=True))

    energy = dct(series.astype(float), norm="ortho") ** 2
    dropped = np.sqrt(np.pad(np.cumsum(energy[:, :0:-1], axis=1)[:, ::-1], ((0, 0), (0, 1))))
    error = np.rint(UNIT * (dropped + sigma * np.sqrt(np.arange(1, buckets + 1)))).astype(np.int64)
    last = curator.choose(-error, most_visits * (UNIT + 2), shares[2])  # Rounding adds under 2 in each of their rows.
    # The transform is a rotation, so noise on the integer series is the same as noise on its coefficients.
    noisy = dct(curator.gaussian(series, sqrt(most_visits), 1.0), norm="ortho")
    shapes = idct(noisy * (np.arange(buckets) <= last[:, None]), norm="ortho").clip(1e-9)
    sums = shapes.sum(1, keepdims=True)
    shapes, rough = (shapes / sums)[cluster], (sigma**2 * (last[:, None] + 1) / buckets / sums**2)[cluster]
    people, doubt = shapes * totals[:, None], 2 * (totals.sum() / popularity.sum() / (shares[0] * curator.epsilon)) ** 2
    noise = doubt * shapes**2 + rough * totals[:, None] ** 2
    noise += 2 * (people * _MOST_IN_TOTAL / (shares[1] * curator.epsilon) / max(totals.sum(), 1)) ** 2
    return Estimate(people, {ROW: Error(people, noise, people + (_UNLIKE * people) ** 2)}, [ROW])


def _clusters(totals: Floats, points: Floats, least: float) -> Keys:
    """Merge the smallest cluster into its nearest until each has a total of at least so much."""
    sizes, centres, parent = totals + 1e-9, points.T.copy(), np.arange(len(totals))
    smallest, merges = [(size, place) for place, size in enumerate(sizes)], list[int]()
    heapify(smallest)
    while len(merges) < len(totals) - 1 and smallest[0][0] < least:
        size, small = heappop(smallest)
        if size != sizes[small] or parent[small] != small:
            continue
        centre, centres[:, small] = centres[:, small].copy(), np.inf
        parent[small] = near = int(((centres - centre[:, None]) ** 2).sum(0).argmin())
        sizes[near] += size
        centres[:, near] += (centre - centres[:, near]) * size / sizes[near]
        heappush(smallest, (sizes[near], near))
        merges.append(small)
    for small in reversed(merges):
        parent[small] = parent[parent[small]]
    return np.unique(parent, return_inverse=True)[1]
