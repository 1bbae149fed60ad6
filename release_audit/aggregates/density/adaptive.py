"""The `auto` mechanism: it spends the budget on what the data is large enough to show.

A person's visits are long as a vector over all places and buckets, but short once projected on a
few smooth daily rhythms. So those rhythms can be measured with several times less noise than the
whole table, which is measured too only where it would stand out. Every choice reads noisy values
alone. The constants were tuned on synthetic cities.
"""

from math import log, sqrt

import numpy as np
from scipy.linalg import block_diag
from scipy.ndimage import uniform_filter1d

from release_audit.aggregates.private.bands import ROW, Error, Estimate
from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.private.domain import Domain
from release_audit.aggregates.private.pooling import Neighbours, count_patterns, with_margins
from release_audit.aggregates.private.queries import BY_BOTH, BY_BUCKET, BY_PLACE, Answer, Queries, level_of
from release_audit.engine.compiled import Floats
from release_audit.engine.visits import Visits

# Shares of rho. What they leave goes to the table and the two measurements of rhythms.
_SHARES = {"activity": 0.01, "total": 0.02, "buckets": 0.05, "places": 0.08, "busy people": 0.04}
_REST = 0.8

_QUIET = 0.17  # of the average bucket: below this, error is no longer relative
_EVENT_SIGMAS = 4.5
# For the error bands: the share of a rhythm's noise that smoothing leaves, the most that noise puts a figure off,
# relative to itself, and how far off it is from what is not measured.
_LEFT, _MOST_OFF, _MISSED = 0.5, 1.5, 0.1


def adaptive(visits: Visits, domain: Domain, curator: Curator) -> Estimate:
    curator.reserve_rho(1.0)
    ask, neighbours = Queries(visits, curator), Neighbours(domain.points)
    each_place, each_bucket = np.ones(len(domain.places)), np.ones((len(domain.times), 1))
    activity = ask.activity(_SHARES["activity"])
    total, total_sigma = map(float, ask.total(2 ** len(activity), _SHARES["total"]))
    buckets = ask.sum(BY_BUCKET, each_place, each_bucket, sqrt(level_of(activity, 0.7)), _SHARES["buckets"])
    load = _load(buckets, domain)
    first = ask.sum(BY_PLACE, each_place, each_bucket, _length(level_of(activity, 0.03), 1, 1), _SHARES["places"])
    totals = neighbours.totals(first.noisy[:, 0], first.sigma * each_place)

    # How a typical visit's cell of the table would compare with its noise. It sets every trade-off.
    typical = np.exp(np.average(np.log(totals / totals.sum()), weights=totals)) * total / len(load)
    clarity = float(typical / sqrt(level_of(activity, 0.5)) / curator.sigma(1, 1))
    usual = level_of(activity, _between(0.01, 0.03 * clarity**0.8, 0.98))
    table_percent = round(_between(0, 12 * sqrt(clarity), 60)) if clarity > 1 else 0
    rest_percent = round(100 * _REST) - table_percent
    # Quiet places and buckets count for more, since the same error matters more there.
    boost = _between(0.1, 0.45 - 0.16 * log(clarity), 0.7)
    by_place = _unit_mean_square(np.maximum(totals, totals.mean() / 10) ** -boost, totals)
    by_bucket = _unit_mean_square(np.maximum(load * len(load), _QUIET) ** -0.6, load)
    common = by_bucket * load / np.linalg.norm(by_bucket * load)

    def project(basis: Floats, percent: int) -> Answer:
        rows = basis * by_bucket[:, None]
        length = _length(usual, load @ (rows**2).sum(1), float(((load @ rows) ** 2).sum()))
        answer = ask.sum(BY_PLACE, by_place, rows, length, percent / 100)
        return answer.rescaled(answer.noisy[:, 0], totals * by_place)

    waves = _waves(common, domain, harmonics=int(_between(2, 8 * clarity**0.7, 12)))
    rhythms = project(waves, 2 * rest_percent // 5)
    if table_percent:
        table = ask.sum(BY_BOTH, by_place, by_bucket[:, None], sqrt(usual), table_percent / 100)
        table = table.rescaled(table.noisy @ common, totals * by_place)
        rhythms = rhythms.combined(Answer(table.noisy @ waves, table.sigma))
    # Places differ along only a few mixtures of those waves, which can now be measured more sharply.
    mixtures = _main_mixtures(rhythms, totals * by_place)
    basis = waves @ mixtures
    rhythms = Answer(rhythms.noisy @ mixtures, rhythms.sigma)
    rhythms = rhythms.combined(project(basis, rest_percent - 2 * rest_percent // 5))

    second = Answer(rhythms.noisy[:, 0] / by_place, rhythms.sigma / by_place)
    totals = neighbours.totals(*Answer(first.noisy[:, 0], first.sigma).combined(second))
    sizes = totals * by_place
    usual_shapes = np.outer(sizes, common)
    shapes = usual_shapes + neighbours.patterns(rhythms.noisy[:, 1:], rhythms.sigma, sizes) @ basis[:, 1:].T
    if table_percent:
        shapes += _irregular(Answer(table.noisy - table.noisy @ basis @ basis.T, table.sigma), sizes, neighbours)
    shapes = np.maximum(shapes, 0.15 * usual_shapes) / by_bucket

    # Hard clipping undercounts the places where busy people go. A lightly clipped sum corrects that.
    busy = ask.sum(BY_PLACE, each_place, each_bucket, _length(level_of(activity, 0.75), 1, 1), _SHARES["busy people"])
    noisy, sigma = busy.rescaled(busy.noisy[:, 0], totals)
    totals *= (1 + neighbours.shrink(noisy[:, 0] / totals - 1, (sigma / totals) ** 2, [np.log(totals)])).clip(0.3)
    people = with_margins(shapes, totals * (total / totals.sum()), load * total)
    # A place's level is as noisy as it was measured, and much of the noise in its rhythm is smoothed away.
    by_time = load**2 + _LEFT * ((basis[:, 1:] / by_bucket[:, None]) ** 2).sum(1) * (common @ (load * by_bucket)) ** 2
    noise = np.outer((second.sigma * total / totals.sum()) ** 2, by_time)
    noise += _LEFT * (people * buckets.sigma / (load * max(buckets.noisy.sum(), buckets.sigma))) ** 2
    noise = np.minimum(noise, (people * _MOST_OFF) ** 2) + (people * total_sigma / total) ** 2
    return Estimate(people, {ROW: Error(people, noise, people + (_MISSED * people) ** 2)}, [ROW])


def _between(low: float, value: float, high: float) -> float:
    return min(max(low, value), high)


def _length(visits: float, apart: float, together: float) -> float:
    """The usual length of a person's vector: about a third of their pairs of visits share a place."""
    return sqrt(visits * apart + 0.36 * visits * (visits - 1) * together)


def _load(answer: Answer, domain: Domain) -> Floats:
    """Each bucket's share of all visits, drawn towards that of the same time on like days."""
    noisy, phase = answer.noisy[0], np.unique(domain.time_of_day + domain.weekend, return_inverse=True)[1]
    odd = noisy - (np.bincount(phase, noisy) / np.bincount(phase))[phase]
    by_chance = (len(odd) - phase.max() - 1) * answer.sigma**2
    load: Floats = (noisy - odd * min(1, by_chance / (odd @ odd + 1e-300))).clip(answer.sigma / 2)
    return load / float(load.sum())


def _waves(common: Floats, domain: Domain, harmonics: int) -> Floats:
    """An orthonormal basis: the `common` series, and its changes by daily waves on weekdays and at weekends."""
    changes = np.column_stack(
        [
            common * days * wave(2 * np.pi * harmonic * domain.time_of_day)
            for days, most in ((~domain.weekend, harmonics), (domain.weekend, harmonics // 2))
            for harmonic in range(most + 1)
            for wave in (np.cos, np.sin)
        ]
    )
    vectors, strengths, _ = np.linalg.svd(changes - np.outer(common, common @ changes), full_matrices=False)
    return np.column_stack([common, vectors[:, strengths > 1e-6]])


def _main_mixtures(rhythms: Answer, sizes: Floats) -> Floats:
    """Orthonormal mixtures of the waves: the common series, and those along which places differ most."""
    changes = rhythms.noisy[:, 1:]
    _, strengths, vectors = np.linalg.svd(changes - np.outer(sizes, sizes @ changes / (sizes @ sizes)), False)
    return np.asarray(block_diag(1.0, vectors[: max(2, count_patterns(strengths, rhythms.sigma, changes.shape))].T))


def _irregular(rest: Answer, sizes: Floats, neighbours: Neighbours) -> Floats:
    """What daily rhythms miss: events at one place, and shared patterns such as a holiday."""
    high = rest.noisy / rest.sigma
    lasting = (uniform_filter1d(high, 3, axis=1, mode="constant") * sqrt(3) > _EVENT_SIGMAS) & (high > 2)
    events: Floats = rest.noisy * ((high > _EVENT_SIGMAS) | lasting)
    return np.asarray(events + neighbours.patterns(rest.noisy - events, rest.sigma, sizes))


def _unit_mean_square(weights: Floats, frequency: Floats) -> Floats:
    return weights / sqrt(np.average(weights**2, weights=frequency))
