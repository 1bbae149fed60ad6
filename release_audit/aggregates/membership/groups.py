"""Random groups of people, and their counts in chosen cells.

Each person is in a group a Poisson number of times. So groups can be as large as the extract
itself: they then stand for other extracts from the same population.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.presence import Presence
from release_audit.engine.compiled import Ids, Keys, Mask, kernel
from release_audit.engine.threads import core_count

_LONGEST_POOL = 1 << 21


class Groups:
    """`count` groups from the people `among`, in which each is `rate` times on average."""

    def __init__(self, among: Mask, rate: float, count: int, defence: Defence, rng: np.random.Generator) -> None:
        # A person's counts in all the groups are a window on one pool of draws, which stays in the cache.
        length = min(_LONGEST_POOL, 8 * count * len(among))
        self._pool = np.pad(rng.poisson(rate, length + count).astype(np.uint8), (0, count))
        self._window = rng.integers(length, size=len(among), dtype=np.uint32)
        self._window[~among] = length + count
        self.rate, self.count, self.defence, self._rng = rate, count, defence, rng

    def could_show(self, presence: Presence) -> Mask:
        """The cells that some group might not hide."""
        expected = self.rate * presence.people
        return np.asarray(expected + 5 * np.sqrt(expected) + 2 >= self.defence.min_count)

    def counts(self, presence: Presence, cells: Keys | Ids) -> Any:
        """By cell and group, before the defence."""
        (start, members), counts = presence.members, np.zeros((len(cells), self.count), np.int32)

        def add(some: Keys, rows: Any) -> None:
            _add(start, members, some, self._window, self._pool, rows)

        pieces = 4 * core_count()
        with ThreadPoolExecutor(core_count()) as pool:
            list(pool.map(add, np.array_split(cells.astype(np.int64), pieces), np.array_split(counts, pieces)))
        return counts

    def published(self, counts: Any, own: Mask, person: int) -> Any:
        """Some `counts` after the defence: first without a person, who is in the `own` cells, and then with them.

        Both have the same others and the same noise, which takes most of the chance out of comparing them.
        """
        window = self._window[person]
        absent = counts - own[:, None] * self._pool[window : window + self.count]
        draws = self.defence.draws(self._rng, absent.shape)
        return np.stack([self.defence.apply(people, *draws) for people in (absent, absent + own[:, None])])


@kernel
def _add(start: Ids, members: Ids, cells: Keys, window: Ids, pool: Any, counts: Any) -> None:
    for row in range(len(cells)):
        total = counts[row]
        for i in range(start[cells[row]], start[cells[row] + 1]):
            weights = pool[window[members[i]] :]
            for group in range(len(total)):
                total[group] += weights[group]
