"""How places widen: cells through their H3 parents, and one's own through a hierarchy or else through H3."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import NamedTuple

import numpy as np
import polars as pl

from release_audit.core.errors import InputError
from release_audit.engine.codes import rank
from release_audit.engine.compiled import Ids, Keys
from release_audit.engine.numbering import number_column
from release_audit.places.cells import Cells, as_indexes, describe_cells, parents_of
from release_audit.places.geography import Geography
from release_audit.places.indexing import index_cells

ANY = "any"

_FINEST_AROUND_OWN = 9
_LEAST_MERGING = 1.5  # A rung has at least so many times fewer places than the last.


class Rung(NamedTuple):
    """One way to group the finest places."""

    node: Ids  # of each of those
    labels: pl.Series  # of each node
    size: float  # the logarithm of how many times as large as the finest its places are


@dataclass(frozen=True)
class Ladder:
    rungs: Sequence[Rung]  # the finest first

    @cached_property
    def _labels(self) -> pl.DataFrame:
        return pl.concat(
            rung.labels.to_frame("label").with_row_index("node").with_columns(rung=pl.lit(number, pl.UInt32))
            for number, rung in enumerate(self.rungs)
        )

    def read(self, labels: pl.Series) -> pl.DataFrame:
        """The `rung` and `node` of each, or nulls."""
        return labels.to_frame("label").join(self._labels, "label", "left", maintain_order="left")["rung", "node"]

    def members(self) -> pl.DataFrame:
        """Each finest `place` under every `label` that holds it, its own too."""
        places = self.rungs[0].labels
        return pl.concat(pl.DataFrame({"label": rung.labels.gather(rung.node), "place": places}) for rung in self.rungs)


def ladder_of(geography: Geography, places: pl.DataFrame, hierarchy: Sequence[str] = (), coarsest: int = 0) -> Ladder:
    """Over a table of places. Cells widen no further than to the `coarsest` resolution."""
    own = Rung(np.arange(len(places), dtype=np.uint32), places["place"], 0)
    if isinstance(geography, Cells):
        cells, finest = as_indexes(places["place"]), geography.resolution
        wider = range(finest - 1, coarsest - 1, -1)
        return Ladder([own, *(_cells(cells, level)._replace(size=(finest - level) * log(7)) for level in wider)])
    between = _given(geography.details, hierarchy) if hierarchy else _around(places)
    rungs = [own, *between, *[Rung(np.zeros_like(own.node), pl.Series([ANY]), 0)] * (len(places) > 1)]
    if pl.concat(rung.labels for rung in rungs).is_duplicated().any():
        raise InputError(f'A place has the name of a wider one, such as "{ANY}". Rename it.')
    return Ladder([rung._replace(size=log(len(places) / len(rung.labels))) for rung in rungs])


def _cells(cells: Keys, h3_resolution: int) -> Rung:
    node, parents, _ = rank(parents_of(cells, h3_resolution))
    return Rung(node, describe_cells(pl.Series(parents))["place"], 0)


def _given(details: pl.DataFrame, hierarchy: Sequence[str]) -> Iterator[Rung]:
    for name in hierarchy:
        node, rows = number_column(values := details[name].fill_null("other"))
        yield Rung(node, f"{name}: " + values.gather(rows), 0)


def _around(places: pl.DataFrame) -> Iterator[Rung]:
    if places["lat"].has_nulls():
        return
    codes, cells = index_cells(places, _FINEST_AROUND_OWN)
    last = len(places)
    for level in range(_FINEST_AROUND_OWN, -1, -1):
        rung = _cells(cells.gather(codes).to_numpy(), level)
        if 1 < len(rung.labels) <= last / _LEAST_MERGING:
            last = len(rung.labels)
            yield rung
