"""Empirical Bayes: a noisy table is drawn towards a model, as far as their differences look like noise."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from release_audit.aggregates.synthetic.areas import Areas
from release_audit.aggregates.synthetic.journeys import Network
from release_audit.engine.compiled import Floats

_SPREADS = np.array([0, 0.04, 0.25, 1.5, 10, 100])  # A figure is a draw from one of these, around the model's.
_BELIEF = np.array([1, 1, 1, 0.5, 0.2, 0.05])  # in each, as so many figures, before any is seen
_MOST_FITTED = 20_000
_POWER = 1.5  # of a figure, with which its spread grows
_SMALL = 2.5  # more spread, for small figures
_FLOOR = 0.04  # of the model's figure
_NEAREST = 4
_STEADY = 3  # how much evidence it takes to move the model


class Fitted(NamedTuple):
    mean: Floats
    variance: Floats


def shrunk(noisy: Floats, sigma: float, model: Floats) -> Fitted:
    """Posterior means and variances. A figure differs from the model by chance, and by a spread that is learnt."""
    gap, size = (noisy - model).ravel(), model.ravel()
    prior = size + _SPREADS[:, None] * (size**_POWER + _SMALL * np.minimum(size, 1))
    misfit = gap**2 / (prior + sigma**2) + np.log(prior + sigma**2)
    likely = np.exp((misfit.min(0) - misfit) / 2)
    telling, weight = likely[:, np.argsort(size)[-_MOST_FITTED:]], _BELIEF
    for _ in range(30):
        weight = weight * (telling @ (1 / (weight @ telling))) + _BELIEF
    belief, kept = likely * weight[:, None] / (weight @ likely), prior / (prior + sigma**2)
    share = (belief * kept).sum(0)
    variance = share * sigma**2 + ((belief * kept**2).sum(0) - share**2) * gap**2
    return Fitted(np.maximum(size + share * gap, _FLOOR * size).reshape(model.shape), variance.reshape(model.shape))


def usual_spread(figures: Floats) -> Floats:
    """The variance of true figures around a model's, before anything is learnt of it."""
    return np.asarray(figures + _SPREADS[2] * figures**_POWER)


def beside_neighbours(noisy: Floats, sigma: float, model: Floats, rows: Any, columns: Any) -> Fitted:
    """As `shrunk`, with the model raised where the figures around are above it. Two matrices say what is near."""
    weight = model / (sigma**2 + usual_spread(model))
    # A figure's own noise is left out, since `shrunk` weighs that.
    above, due = (rows @ each @ columns.T - each for each in (weight * (noisy - model), weight * model))
    return shrunk(noisy, sigma, model * (1 + above / (due + _STEADY)).clip(0.1))


def nearness(areas: Areas, weight: Floats, network: Network) -> Floats:
    """From 1, for each area and itself, down to 0. It falls with the distance to the few nearest."""
    if not network.has_positions:
        return np.eye(len(areas))
    apart = cdist(centres := areas.mean(network.domain.points, weight), centres)
    reach = np.sort(apart, axis=1)[:, min(_NEAREST, len(areas) - 1)] + 1e-30
    return np.asarray(np.exp(-((apart / reach[:, None]) ** 2)))
