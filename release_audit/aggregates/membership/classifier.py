"""The classifier attack: it learns from labelled aggregates what a target does to each place's series.

Every group is seen both without and with the target. Otherwise a classifier that has seen the
same groups before could just recognise them, which says nothing of what the release gives away.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from release_audit.aggregates.membership.groups import Groups
from release_audit.aggregates.presence import Presence
from release_audit.engine.arrays import ranges
from release_audit.engine.compiled import Floats, Keys, Mask
from release_audit.places import look_up

SUBSET, SAME_GROUPS, OTHER_GROUPS = "subset of people", "past, same groups", "past, different groups"
MODELS = ("logistic regression", "random forest")

_MOST_PLACES, _MOST_CELLS = 24, 6_000  # that one target's features cover
_TREES = 30


class Period(NamedTuple):
    """The people of one period, with its places numbered as in the release, or -1."""

    presence: Presence
    place: Keys  # of each cell
    profile: NDArray[np.int32]  # of each person, or -1
    matters: Mask  # the cells that might be shown

    @classmethod
    def of(cls, presence: Presence, release: Presence, groups: Groups, people: int) -> "Period":
        behind, profile = presence.behind, np.full(people, -1, np.int32)
        profile[behind.people.to_numpy()] = np.arange(len(behind.people), dtype=np.int32)
        place = look_up(behind.places["place"], release.behind.places["place"]).cast(pl.Int64).fill_null(-1).to_numpy()
        return cls(presence, place[presence.place], profile, groups.could_show(presence) & (place[presence.place] >= 0))

    def cells_of(self, person: int) -> Keys:
        own = self.presence.cells_of(int(self.profile[person])) if self.profile[person] >= 0 else np.zeros(0, np.uint32)
        return own[self.matters[own]].astype(np.int64)


class Classifier:
    def __init__(self, now: Period, past: Sequence[Period], training: Groups, released: Groups, seed: int) -> None:
        self._now, self._past, self._training, self._released, self._seed = now, past, training, released, seed

    def by_subset(self, people: Keys) -> Iterator[dict[tuple[str, str], Floats]]:
        """For each target, each model's scores when it is trained on the release's own period."""
        places = [self._places([self._now], person) for person in people]
        lessons, exams = (_features(self._now, groups, people, places) for groups in (self._training, self._released))
        for lesson, exam in zip(lessons, exams, strict=True):
            yield {(name, SUBSET): scores[0] for name, scores in self._learn([lesson], [exam])}

    def by_past(self, people: Keys) -> Iterator[dict[tuple[str, str], Floats]]:
        """The same when it is trained on earlier periods, and when it also knows the released groups' own past."""
        places = [self._places(self._past, person) for person in people]
        lessons = zip(*(_features(period, self._training, people, places) for period in self._past), strict=True)
        periods = (self._now, *self._past)
        exams = zip(*(_features(period, self._released, people, places) for period in periods), strict=True)
        for lesson, exam in zip(lessons, exams, strict=True):
            found: dict[tuple[str, str], Floats] = {}
            for name, scores in self._learn(lesson, exam):
                now, before = scores[0], scores[1:, 0].mean(0) - scores[1:, 0].mean()
                # What a group scored before, without the target, foretells part of its score now.
                foretold = before * (now[0] @ before) / (before @ before + 1e-12)
                found |= {(name, OTHER_GROUPS): now, (name, SAME_GROUPS): now - foretold}
            yield found

    def _places(self, periods: Sequence[Period], person: int) -> Keys:
        """Where the target is known to go most. Other places would only add noise."""
        seen = np.concatenate([period.place[period.cells_of(person)] for period in periods])
        places, visits = np.unique(seen, return_counts=True)
        most = np.clip(_MOST_CELLS // len(self._now.presence.behind.times), 1, _MOST_PLACES)
        return places[np.argsort(-visits, kind="stable")[:most]]

    def _learn(self, lessons: Sequence[Floats], exams: Sequence[Floats]) -> Iterator[tuple[str, Floats]]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        known, asked = np.concatenate(lessons, axis=1), np.stack(exams)
        telling = (known[0] != known[1]).any(0)
        if not telling.any():
            yield from ((name, np.zeros(asked.shape[:-1])) for name in MODELS)
            return
        rows, present = np.vstack(list(known[..., telling])), np.repeat([0, 1], known.shape[1])
        rows, questions = ((values - rows.mean(0)) / rows.std(0) for values in (rows, asked[..., telling]))
        questions = questions.reshape(-1, rows.shape[1])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            linear = LogisticRegression(max_iter=200).fit(rows, present).decision_function(questions)
        for name, scores in zip(MODELS, (linear, _forest(rows, present, questions, self._seed)), strict=True):
            yield name, scores.reshape(asked.shape[:-1]).round(9)


def _forest(rows: Floats, present: Keys, questions: Floats, seed: int) -> Floats:
    """A random forest's votes. On so few rows, scikit-learn's own takes three times as long as its trees do."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    rng, votes = np.random.RandomState(seed), np.zeros(len(questions))
    known, asked = (np.ascontiguousarray(each, np.float32) for each in (rows, questions))
    # Large leaves, since each row has a near twin with the other label, which a small leaf would learn by heart.
    tree = DecisionTreeRegressor(min_samples_leaf=10, max_features="sqrt", random_state=rng)
    with config_context(skip_parameter_validation=True):
        for _ in range(_TREES):
            drawn = np.bincount(rng.randint(len(rows), size=len(rows)), minlength=len(rows))
            votes += tree.fit(known, present, drawn, check_input=False).predict(asked, check_input=False)
    return votes / _TREES


def _features(period: Period, groups: Groups, people: Keys, places: Sequence[Keys]) -> Iterator[Floats]:
    """For each target: without and with them, by group, six statistics of each of their places' series."""
    wanted = np.flatnonzero(period.matters & np.isin(period.place, np.concatenate(places)))
    wanted = wanted[np.argsort(period.place[wanted], kind="stable")]
    counts, buckets = groups.counts(period.presence, wanted), len(period.presence.behind.times)
    for person, own_places in zip(people, places, strict=True):
        first, last = (np.searchsorted(period.place[wanted], own_places, side) for side in ("left", "right"))
        rows = ranges(first, last - first)
        published = groups.published(counts[rows], np.isin(wanted[rows], period.cells_of(person)), person)
        each = np.split(published.transpose(0, 2, 1).astype(float), np.cumsum(last - first)[:-1], axis=2)
        yield np.concatenate([_statistics(series, buckets) for series in each], axis=2)


def _statistics(series: Any, buckets: int) -> Floats:
    """Of series that are zero in the rest of so many buckets. The sum is left out: it is the mean once more."""
    mean = series.sum(2) / buckets
    variance = ((series**2).sum(2) / buckets - mean**2).clip(0)
    ordered, zeros = np.pad(np.sort(series), ((0, 0), (0, 0), (1, 0))), buckets - series.shape[2]
    lowest, median, highest = (ordered[..., max(0, rank - zeros + 1)] for rank in (0, buckets // 2, buckets - 1))
    return np.stack([mean, variance, np.sqrt(variance), lowest, median, highest], axis=2)
