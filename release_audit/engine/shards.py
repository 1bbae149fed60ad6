"""Runs a search in shards, on threads or on a cluster, within a work limit."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from release_audit.core.errors import WorkLimitError
from release_audit.engine.compiled import Ids, Keys
from release_audit.engine.threads import core_count

WORK_LIMIT = 20_000_000_000
WORK_LIMIT_PER_ITEM = 20_000

# A kernel counts its steps in meter[SPENT], and gives up once they pass meter[ALLOWED].
SPENT, ALLOWED = 0, 1

_MOST_SHARDS = 24  # for each worker; every one copies all the crowds
_SMALLEST_SHARD = 10_000  # in root costs; a smaller one takes longer to hand out than to do


class Search(Protocol):
    """A search that splits by root: the item that its instances start with."""

    @property
    def root_costs(self) -> Keys:
        """A rough cost for each root."""

    def narrow(self, first: int, last: int, crowds: Ids, meter: Keys) -> None:
        """Lower `crowds` to the smallest that the instances with roots first..last-1 reach."""


class Shard(NamedTuple):
    first: int
    last: int
    crowds: Ids
    meter: Keys


class Findings(NamedTuple):
    lowered: Ids
    crowds: Ids
    steps: int


def run_shard(search: Search, shard: Shard) -> Findings:
    crowds, meter = shard.crowds.copy(), np.require(shard.meter, requirements="W")
    search.narrow(shard.first, shard.last, crowds, meter)
    lowered = np.flatnonzero(crowds < shard.crowds).astype(np.uint32)
    return Findings(lowered, crowds[lowered], int(meter[SPENT]))


class Pool(NamedTuple):
    width: int
    submit: Callable[[Shard], "Future[Findings]"]


@contextmanager
def threads(search: Search) -> Iterator[Pool]:
    with ThreadPoolExecutor(core_count()) as executor:
        yield Pool(core_count(), lambda shard: executor.submit(run_shard, search, shard))


@dataclass(frozen=True)
class Runner:
    """Where searches run, and who hears of their progress (a share from 0 to 1, about once a second).

    A search need not tell crowds of `enough` or more apart: it may report any of them as `enough`.
    """

    pool: Callable[[Search], AbstractContextManager[Pool]] = threads
    progress: Callable[[float], Any] = lambda _share: None
    enough: int = 2**32 - 1

    def run(self, search: Search, crowds: Ids, items: int) -> Ids:
        """The smallest crowds, given upper bounds on them and the number of items that the data holds."""
        limit = WORK_LIMIT + WORK_LIMIT_PER_ITEM * items
        crowds, spent = crowds.clip(max=self.enough), 0
        running: dict[Future[Findings], Shard] = {}
        handed_out = 0
        with self.pool(search) as pool:
            spans = _split(search.root_costs, pool.width)
            try:
                while running or handed_out < len(spans):
                    for first, last in spans[handed_out : handed_out + pool.width + 1 - len(running)]:
                        # Each shard starts from the crowds found so far, which lets it skip settled profiles.
                        shard = Shard(first, last, crowds.copy(), np.array([0, limit - spent], np.int64))
                        running[pool.submit(shard)] = shard
                        handed_out += 1
                    for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                        del running[future]
                        found = future.result()
                        crowds[found.lowered] = np.minimum(crowds[found.lowered], found.crowds)
                        spent += found.steps
                    if spent > limit:
                        raise WorkLimitError(
                            f"The attack needs more than its limit of {limit:,} steps, so it has no exact answer. "
                            "Use a lower knowledge_length, or a shorter period."
                        )
                    self.progress((handed_out - len(running)) / len(spans))
            finally:
                for shard in running.values():
                    shard.meter[ALLOWED] = -1
        return crowds


def _split(costs: Keys, width: int) -> list[tuple[int, int]]:
    total = np.cumsum(costs)
    count = int(np.clip(np.sqrt(total[-1] / _SMALLEST_SHARD * width), 1, total[-1] // _SMALLEST_SHARD + 1))
    count = min(count, _MOST_SHARDS * width)
    cuts = np.searchsorted(total, total[-1] * np.arange(1, count) // count, side="right")
    return list(pairwise(sorted({0, *cuts.tolist(), len(costs)})))
