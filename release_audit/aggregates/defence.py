"""What is done to counts before they are published: hiding the small ones, and noise.

Sticky noise follows Diffix. It has no differential privacy guarantee. Its draws are keyed, so a
repeated question gets the same answer and averaging gains nothing.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from release_audit.aggregates.presence import SAME_DAY, Presence, most_on_one_day
from release_audit.core.errors import InputError
from release_audit.core.keys import as_bytes, keyed_words, uniform
from release_audit.engine.compiled import Floats, Keys

_MARGIN = 2  # A sticky threshold lies about this far above min_count, and never below it.


@dataclass(frozen=True)
class Defence:
    """Counts below `min_count` are hidden. `laplace_scale` is for comparison in experiments: no form uses it."""

    min_count: int = 1
    sticky_noise: bool = False
    laplace_scale: float = 0
    gain: float = 1  # how many times as much the table tells as its figures alone, by which rows it has

    def __post_init__(self) -> None:
        if self.min_count < 0 or not 0 <= self.laplace_scale <= 100 or (self.sticky_noise and self.laplace_scale):
            raise InputError("A defence takes a min_count of 0 or more, and sticky noise or a laplace_scale up to 100.")

    @property
    def reach(self) -> int:
        """How far noise may move a count, but for a vanishing chance."""
        return 9 if self.sticky_noise else int(np.ceil(15 * self.laplace_scale))

    @property
    def sure_variance(self) -> float:
        """Of the noise that no other cell shares. Sticky noise has a layer that repeats wherever the people do."""
        return 1.0 if self.sticky_noise else 2 * self.laplace_scale**2

    def apply(self, people: Any, threshold: Any, noise: Any) -> Any:
        """The published figures, with 0 for a hidden one, given draws as `draws` makes them."""
        noisy = np.maximum(people + np.rint(noise).astype(np.int32), self.min_count) if self.reach else people
        return noisy * (people >= np.maximum(self.min_count, threshold))

    def draws(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[Any, Any]:
        """Thresholds and noise, as someone without the key must expect them."""
        if self.sticky_noise:
            threshold, noise = rng.standard_normal((2, *shape), np.float32)
            return threshold + np.float32(self.min_count + _MARGIN), noise * np.float32(sqrt(2))
        return 0, rng.laplace(0, self.laplace_scale, shape) if self.laplace_scale else 0

    def chance_shown(self, people: Any) -> Floats:
        chance = ndtr(people - self.min_count - _MARGIN) if self.sticky_noise else 1.0
        return np.asarray((people >= self.min_count) * chance)

    def chance_of_noise_below(self, value: Any) -> Floats:
        if self.sticky_noise:
            return np.asarray(ndtr(value / sqrt(2)))
        return np.asarray((1 - np.sign(value) * np.expm1(-abs(value) / (self.laplace_scale or 1e-9))) / 2)

    def published(self, presence: Presence, secret: bytes, ids: pl.Series) -> Keys:
        """The figure for each cell, with 0 for a hidden one. `ids` has each person's id."""
        people: Keys = self.apply(presence.people, 0, 0)
        if presence.days is not None:
            together = most_on_one_day(presence.cell, presence.days[presence.person], len(people))
            people = people * (together >= min(SAME_DAY, self.min_count))
        if not self.sticky_noise or not len(shown := np.flatnonzero(people)):
            return people
        start, members = presence.members
        tokens = keyed_words(secret + b"person", as_bytes(ids), 1)[:, 0]
        sets = np.add.reduceat(tokens[members], start[:-1])[shown]
        by_set = ndtri(uniform(keyed_words(secret + b"set", (each.tobytes() for each in sets), 2)))
        place, time = presence.behind.places["place"], presence.behind.times.to_physical().cast(pl.String)
        labels = place.gather(presence.place[shown]) + " " + time.gather(presence.time[shown])
        by_label = ndtri(uniform(keyed_words(secret + b"label", as_bytes(labels), 1)))
        threshold = by_set[:, 0] + self.min_count + _MARGIN
        people[shown] = self.apply(people[shown], threshold, by_set[:, 1] + by_label[:, 0])
        return people
