"""The likelihood-ratio attack. It knows the target's cells, and takes everyone else's count in each as Poisson."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import gammaln, pdtr

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.membership.groups import Groups
from release_audit.aggregates.presence import Presence
from release_audit.engine.arrays import offsets, pair
from release_audit.engine.codes import number
from release_audit.engine.compiled import Floats, Keys, Mask

_BATCH_CELLS = 20_000
_TINY = 1e-12


def log_ratios(published: Any, rate: Floats, defence: Defence) -> Floats:
    """How much likelier each figure is with one more person than the others' `rate` would give. Rows are cells.

    For Poisson counts that ratio is the mean of the true count, given the figure, over the rate.
    """
    if not published.size:
        return np.zeros(published.shape)
    rates, rate_code = np.unique(rate.clip(_TINY), return_inverse=True)
    which, keys, _ = number(pair(np.broadcast_to(rate_code[:, None], published.shape), published).ravel())
    figure, rate = keys & 0xFFFFFFFF, rates[keys >> 32]
    mean, hidden = figure.astype(float), figure < defence.min_count
    if defence.reach:
        mean[~hidden] = _mean_if_shown(figure[~hidden, None], rate[~hidden, None], defence)
    mean[hidden] = _mean_if_hidden(rate[hidden], defence)
    return np.asarray(np.log((mean / rate).clip(_TINY))[which].reshape(published.shape))


def _log_poisson(people: Any, rate: Floats) -> Floats:
    return np.asarray(people * np.log(rate) - rate - gammaln(people + 1))


def _mean_if_shown(figure: Keys, rate: Floats, defence: Defence) -> Floats:
    noise = np.arange(-defence.reach, defence.reach + 1)
    people = figure - noise
    # The lowest figure also stands for every lower one.
    chance = defence.chance_of_noise_below(noise + 0.5) - defence.chance_of_noise_below(noise - 0.5) * (
        figure > defence.min_count
    )
    with np.errstate(divide="ignore"):
        log_weight = _log_poisson(people.clip(0), rate) + np.log(chance * defence.chance_shown(people))
    weight = np.exp(log_weight - log_weight.max(1, keepdims=True))
    return np.asarray((weight * people).sum(1) / weight.sum(1))


def _mean_if_hidden(rate: Floats, defence: Defence) -> Floats:
    least = defence.min_count
    people = least + np.arange(defence.reach + 1)
    weight = np.exp(_log_poisson(people, rate[:, None])) * (1 - defence.chance_shown(people))
    total = (rate * pdtr(least - 2, rate) if least > 1 else 0) + weight @ people
    chance = pdtr(max(least - 1, 0), rate) + weight.sum(1)
    return np.where(chance > 1e-300, total / chance.clip(1e-300), least - 1)


class Background:
    """What an attacker who knows some people's traces expects of a group with each of the others `rate` times."""

    def __init__(self, presence: Presence, known: Mask, rate: float) -> None:
        self._known, self._rate, self._presence = known, rate, presence
        self._seen = presence.people_among(known)
        self._by_place, self._by_time = np.bincount(presence.place, self._seen), np.bincount(presence.time, self._seen)
        self._total, self._knows_all = max(self._by_time.sum(), 1), known.all()

    def around(self, cells: Any, person: Any) -> Floats:
        """The rate of people other than `person`. A count of few is drawn towards its place's and bucket's margins."""
        own, place, time = self._known[person], self._presence.place[cells], self._presence.time[cells]
        others = self._seen[cells] - own
        if self._knows_all:
            return np.asarray(self._rate * others, float)
        typical = ((self._by_place[place] - own) * (self._by_time[time] - own) / self._total).clip(1e-3)
        return np.asarray(self._rate * (others + 1) / (1 + 1 / typical))


def attack(presence: Presence, groups: Groups, background: Background, targets: Keys) -> Iterator[Floats]:
    """For each target, the score of every group without and with them."""
    matters = groups.could_show(presence)
    cells = [own[matters[own]] for own in map(presence.cells_of, targets)]
    batch = offsets(np.array([len(own) for own in cells]))[:-1] // _BATCH_CELLS
    for some in np.split(np.arange(len(targets)), np.flatnonzero(np.diff(batch)) + 1):
        distinct = np.unique(np.concatenate([cells[i] for i in some]))
        counts, published, rates = groups.counts(presence, distinct), [], []
        for i in some:
            person = presence.behind.people[int(targets[i])]
            own = counts[np.searchsorted(distinct, cells[i])]
            published.append(np.hstack(groups.published(own, np.ones(len(own), np.bool_), person)))
            rates.append(background.around(cells[i], person))
        ratios = log_ratios(np.concatenate(published), np.concatenate(rates), groups.defence)
        for own in np.split(ratios, np.cumsum([len(cells[i]) for i in some])[:-1]):
            yield own.sum(0).round(9).reshape(2, -1)
