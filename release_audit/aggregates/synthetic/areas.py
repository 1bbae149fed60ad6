"""Groups of places, as fine as the noise allows. They follow from the public ladder and from noisy figures alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from release_audit.engine.arrays import summed
from release_audit.engine.codes import rank
from release_audit.engine.compiled import Floats, Ids, Keys
from release_audit.places.ladder import Ladder


@dataclass(frozen=True)
class Areas:
    """Each is some of the places under one node of the ladder."""

    ladder: Ladder
    rung: Keys  # of each place's area

    @cached_property
    def of(self) -> Ids:
        """Each place's area."""
        nodes = np.stack([rung.node for rung in self.ladder.rungs])
        return rank(self.rung, nodes[self.rung, np.arange(len(self.rung))]).codes

    @cached_property
    def first(self) -> Ids:
        """A place in each area."""
        return rank(self.of.astype(np.int64)).rows

    @cached_property
    def sizes(self) -> Keys:
        return np.bincount(self.of)

    def __len__(self) -> int:
        return len(self.first)

    def total(self, by_place: Floats) -> Floats:
        return summed(self.of, by_place)

    def mean(self, by_place: Floats, weight: Floats) -> Floats:
        """Of each column."""
        return np.column_stack([self.total(each * weight) for each in by_place.T]) / self.total(weight)[:, None]

    def until(self, least: float, weight: Floats, most: int) -> "Areas":
        """Widened rung by rung, until a typical trip's area has at `least` this share of the weight."""
        for rung in range(len(self.ladder.rungs)):
            if typical_share((areas := self.widened(rung, weight, most)).total(weight)) >= least:
                break
        return areas

    def widened(self, rung: int, weight: Floats, most: int) -> "Areas":
        """To that rung or beyond. The lightest are joined until there are at most so many."""
        areas, least = Areas(self.ladder, self.rung.clip(rung)), 0.0
        if len(areas) > most:
            least = float(np.sort(areas.total(weight))[-most])
        while len(joined := areas._joined(weight, least)) > most:
            least *= 1.3
        return joined

    def _joined(self, weight: Floats, least: float) -> "Areas":
        """An area that is too light moves up the ladder, until it is heavy enough with others that did."""
        rung = self.rung.copy()
        for number, each in enumerate(self.ladder.rungs[:-1]):
            here = rung == number
            rung += here & (np.bincount(each.node, weight * here) < least)[each.node]
        return Areas(self.ladder, rung)


def at_rung(ladder: Ladder, rung: int) -> Areas:
    return Areas(ladder, np.full(len(ladder.rungs[0].node), rung))


def typical_share(sizes: Floats) -> float:
    """The share of all trips in the cell of a typical one."""
    return float(np.exp(np.average(np.log(sizes / sizes.sum()), weights=sizes)))
