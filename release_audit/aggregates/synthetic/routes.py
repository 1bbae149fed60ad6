"""Which origins go with which destinations: a gravity model, corrected by a noisy table of pairs."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from release_audit.aggregates.private.pooling import with_margins
from release_audit.aggregates.synthetic.areas import Areas, at_rung
from release_audit.aggregates.synthetic.journeys import LENGTHS_M, Journeys, Network
from release_audit.aggregates.synthetic.shrinking import Fitted, beside_neighbours, nearness, shrunk
from release_audit.aggregates.synthetic.survey import Survey
from release_audit.engine.arrays import gather, summed
from release_audit.engine.compiled import Floats
from release_audit.places.geography import EARTH_RADIUS_M

MOST_AREAS = 300

_MOST_SPOTS = 1_000
# The sigmas that a typical trip's pair of areas should have. Far fewer will do if the trips keep to a few areas.
_CLEAR, _CLEAR_AMONG_FEW, _FEW = 2.0, 0.05, 100


class Routes(NamedTuple):
    """Places lie in spots, between which trips are modelled, and spots in areas, between which they are measured."""

    spots: Areas
    areas: Areas
    flows: Floats  # between spots
    pairs: Fitted  # between areas


def fit_routes(survey: Survey, journeys: Journeys, network: Network, ends: Floats) -> Routes:
    weight = ends.sum(0)
    spots = at_rung(network.ladder, 0).widened(0, weight, _MOST_SPOTS)
    least, among_few = np.sqrt(np.array([_CLEAR, _CLEAR_AMONG_FEW]) * survey.sigma("pairs") / survey.total)
    areas = spots.until(min(least, max(among_few, 1 / _FEW)), weight, MOST_AREAS)
    flows, area = _gravity(survey, journeys, network, spots, ends), areas.of[spots.first]
    inside = sparse.csr_array((np.ones(len(area)), (area, np.arange(len(area)))))
    model, near = inside @ flows @ inside.T, nearness(areas, weight, network)
    cell = gather(areas.of, journeys.origin) * np.uint32(len(areas)) + gather(areas.of, journeys.destination)
    pairs = beside_neighbours(*survey.count(cell, model, "pairs"), model, near, near)
    flows = with_margins(flows * (pairs.mean / model)[area][:, area], *map(spots.total, ends))
    return Routes(spots, areas, flows, pairs._replace(mean=inside @ flows @ inside.T))


def _gravity(survey: Survey, journeys: Journeys, network: Network, spots: Areas, ends: Floats) -> Floats:
    """In proportion to both ends, and to whatever factor for each band of length gives the measured lengths."""
    (leaving, arriving), points = map(spots.total, ends), network.domain.points
    flows = np.outer(leaving, arriving) / survey.total
    if not network.has_positions:
        return flows
    centres = spots.mean(points, ends.sum(0))
    spread = (spots.mean(points**2, ends.sum(0)) - centres**2).sum(1).clip(0)
    apart = np.sqrt(cdist(centres, centres, "sqeuclidean") + spread + spread[:, None])
    band = np.searchsorted(LENGTHS_M, EARTH_RADIUS_M * apart)

    def by_length() -> Floats:
        return summed(band, flows, len(LENGTHS_M) + 1) + 1e-9

    lengths = shrunk(*survey.count(journeys.lengths(network.domain.places), by_length(), "lengths"), by_length()).mean
    for _ in range(6):
        flows = with_margins(flows * (lengths / by_length())[band], leaving, arriving)
    return flows
