"""Where trips start and end. Wide areas are measured first, and only those with trips are looked into."""

import numpy as np
from scipy.spatial import KDTree

from release_audit.aggregates.synthetic.areas import Areas, at_rung
from release_audit.aggregates.synthetic.journeys import Journeys, Network
from release_audit.aggregates.synthetic.shrinking import Fitted, shrunk
from release_audit.aggregates.synthetic.survey import Survey
from release_audit.engine.arrays import gather
from release_audit.engine.compiled import Floats, Ids

_FEW_AREAS = 200  # to start with
_WORTH_OPENING = 2.5  # sigmas
_FEWEST_TO_POOL, _NEIGHBOURS = 30, 6
_AROUND, _OTHER_END = 0.63, 0.4  # how far a place follows its neighbours, and its own figure at the other end


def fit_ends(survey: Survey, journeys: Journeys, network: Network) -> Fitted:
    """The trips from each place, in one row, and those to each, in another."""
    rungs, places = network.ladder.rungs, len(network.domain.places)
    top = next(number for number, rung in enumerate(rungs) if len(rung.labels) <= _FEW_AREAS)
    areas, opened = at_rung(network.ladder, len(rungs) - 1), np.ones(places, np.bool_)
    found = Fitted(np.full((2, 1), survey.total), np.zeros((2, 1)))
    for rung in range(top, -1, -1):
        before, areas = areas, Areas(network.ladder, np.where(opened, rung, areas.rung))
        parent = before.of[areas.first]
        models = found.mean[:, parent] * areas.sizes / before.sizes[parent]
        name, part = ("wide ends", 1 / top) if rung else ("ends", 1 + (not top) * _wide_to_fine(survey))
        answers = [
            survey.count(gather(areas.of, end), model, name, part / 2)
            for end, model in zip(journeys.ends, models, strict=True)
        ]
        each = [shrunk(*answer, model) for answer, model in zip(answers, models, strict=True)]
        if len(areas) > _FEWEST_TO_POOL and network.has_positions:
            guess = _from_around(np.stack([fit.mean for fit in each]), models, areas, network)
            guess = np.where(areas.rung[areas.first] == rung, guess, models)
            guess *= (_by_parent(models, parent) / _by_parent(guess, parent))[:, parent]
            each = [shrunk(*answer, model) for answer, model in zip(answers, guess, strict=True)]
        found = _adding_up(Fitted(*np.stack(each, axis=1)), found, parent)
        opened = (areas.rung == rung) & (found.mean.sum(0) > _WORTH_OPENING * answers[0].sigma)[areas.of]
    mean, sizes = (found.mean / areas.sizes)[:, areas.of], areas.sizes[areas.of]
    return Fitted(mean, found.variance[:, areas.of] / sizes**2 + (sizes > 1) * (mean + mean**2))


def _wide_to_fine(survey: Survey) -> float:
    return survey.shares["wide ends"] / survey.shares["ends"]


def _from_around(first: Floats, models: Floats, areas: Areas, network: Network) -> Floats:
    centres = areas.mean(network.domain.points, np.ones(len(areas.of)))
    dense = first / areas.sizes
    around = dense[:, KDTree(centres).query(centres, range(2, _NEIGHBOURS + 2))[1]].mean(2)
    return np.asarray(
        (around * areas.sizes) ** _AROUND * models ** (1 - _AROUND) * (dense / around)[::-1] ** _OTHER_END
    )


def _by_parent(rows: Floats, parent: Ids) -> Floats:
    return np.stack([np.bincount(parent, row) for row in rows])


def _adding_up(parts: Fitted, wholes: Fitted, parent: Ids) -> Fitted:
    """What parts lack of their whole is shared among them and it, by how doubtful each is."""
    lacking = wholes.mean - _by_parent(parts.mean, parent)
    each = lacking / (_by_parent(parts.variance, parent) + wholes.variance + 1e-9)
    mean = np.maximum(parts.mean + parts.variance * each[:, parent], parts.mean / 10)
    return Fitted(mean * (wholes.mean.sum(1) / mean.sum(1))[:, None], parts.variance)
