"""Measures where trips start and end, how they pair up, and when they start, each beside the model so far.

The trips are read only as cells for `Survey.count`. Every choice reads noisy answers and the public domain alone.
The constants were tuned on a week of taxi fares.
"""

from typing import Any

import numpy as np

from release_audit.aggregates.private.bands import ROW, Error, Estimate
from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.synthetic.ends import fit_ends
from release_audit.aggregates.synthetic.journeys import Journeys, Network
from release_audit.aggregates.synthetic.routes import Routes, fit_routes
from release_audit.aggregates.synthetic.shrinking import usual_spread
from release_audit.aggregates.synthetic.survey import Survey
from release_audit.aggregates.synthetic.timing import fit_timing
from release_audit.aggregates.synthetic.whole import whole_trips
from release_audit.engine.compiled import Floats, Keys

FROM, TO, BETWEEN = "trips from a place", "trips to a place", "trips from one place to another"
DURING = "trips in a time bucket"


def fit(journeys: Journeys, network: Network, curator: Curator) -> Estimate:
    survey = Survey(journeys, network, curator)
    ends = fit_ends(survey, journeys, network)
    routes = fit_routes(survey, journeys, network, ends.mean)
    timing = fit_timing(survey, journeys, network, routes, ends.mean.sum(0))
    rows = whole_trips(network, ends.mean, routes, timing)

    def error(figures: Floats, variance: Floats, modelled: Any = False) -> Error:
        """A figure that is `modelled` was not measured, and is off by chance and by what the model misses."""
        other = survey.lumpiness * figures + modelled * (figures + usual_spread(figures))
        return Error(figures, variance + survey.doubt * figures**2, other)

    starts = np.flatnonzero(np.diff(rows[:, 0] * len(ends.mean[0]) + rows[:, 1], prepend=-1))
    pairs, some = np.add.reduceat(rows[:, 3], starts).astype(float), rows[:: len(rows) // 200_000 + 1]
    wide = (routes.areas.sizes > 1)[routes.areas.of][rows[starts, :2]].any(1)
    errors = {
        FROM: error(ends.mean[0], ends.variance[0]),
        TO: error(ends.mean[1], ends.variance[1]),
        DURING: error(*timing.load),
        BETWEEN: error(pairs, _doubt(routes, rows[starts]) * pairs**2, wide),
        ROW: error(trips := some[:, 3].astype(float), _doubt(routes, some) * trips**2, True),
    }
    return Estimate(rows, errors, tested=(FROM, TO, DURING))


def _doubt(routes: Routes, rows: Keys) -> Floats:
    """The relative variance of each row's pair of areas."""
    mean, variance = routes.pairs
    return np.asarray((variance / mean.clip(1) ** 2)[routes.areas.of[rows[:, 0]], routes.areas.of[rows[:, 1]]])
