"""What people are promised: how likely any one cell of their rectangles may be, and where."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from release_audit.cloaking.grid import Boxes, Grid
from release_audit.cloaking.partitions import cells_needed, most_visited
from release_audit.cloaking.settings import Cloaking
from release_audit.core.columns import Wanted
from release_audit.core.errors import InputError
from release_audit.core.values import as_amounts, as_degrees, as_text
from release_audit.engine.arrays import pair
from release_audit.engine.compiled import Floats, Keys, Mask, kernel
from release_audit.engine.numbering import number_rows
from release_audit.ingest.people import id_text, loosely
from release_audit.places import contains, in_range

LEVEL = "max_location_probability"
LEVELS_COLUMNS = Wanted({"uid": None}, optional=("lat", "lng"), if_named=(LEVEL,), strict=True)
PRIOR_COLUMNS = Wanted({"lat": None, "lng": None}, if_named=("weight",), strict=True)


def promises(
    grid: Grid, release: Cloaking, visits: pl.DataFrame, ids: pl.Series, own: pl.DataFrame | None
) -> pl.DataFrame:
    """`person` and `level`, with a `lat` and `lng` that are null where the promise holds everywhere.

    `own` has the `LEVELS_COLUMNS`. A person's own level counts where it is the stricter.
    """
    levels, private = np.full(len(ids), release.max_location_probability), visits.select("person", "lat", "lng").clear()
    if own is not None:
        if LEVEL not in own and (release.partitioning != "iip" or "lat" not in own):
            raise InputError(f'The table of privacy levels needs a column {LEVEL} or, under "iip", private places.')
        declared = with_people(_declared(own), own["uid"], ids)
        if declared.is_empty():
            raise InputError("None of the ids in the table of privacy levels is in the extract.")
        np.minimum.at(levels, declared["person"].to_numpy(), declared["level"].to_numpy())
        private = declared.select("person", "lat", "lng").drop_nulls().unique(maintain_order=True)
    cells_needed(levels)
    if release.partitioning != "iip":
        return pl.DataFrame({"level": levels}).with_row_index("person").hstack(private.drop("person").clear(len(ids)))
    private = pl.concat([private, most_visited(grid, visits).join(private, "person", "anti")]).sort("person")
    return private.select("person", pl.Series("level", levels).gather(private["person"]), "lat", "lng")


def with_people(table: pl.DataFrame, uid: pl.Series, ids: pl.Series) -> pl.DataFrame:
    """A table's rows, each with the `person` that its id names in any spelling: a promise must not miss its owner."""
    people = loosely(id_text(ids)).to_frame("id").with_row_index("person")
    return table.with_columns(id=loosely(id_text(uid))).join(people, "id", maintain_order="left").drop("id")


def _declared(own: pl.DataFrame) -> pl.DataFrame:
    text = {name: as_text(own.get_column(name, default=own["uid"].clear(len(own)))) for name in (LEVEL, "lat", "lng")}
    table = pl.DataFrame({name: as_degrees(column) for name, column in text.items()})
    good_level = pl.col(LEVEL).is_between(0, 1, "right").fill_null(False) | text[LEVEL].is_null()
    good_place = in_range(pl.col("lat"), pl.col("lng")) | (text["lat"].is_null() & text["lng"].is_null())
    if bad := table.select((~(good_level & good_place & as_text(own["uid"]).is_not_null())).sum()).item():
        raise InputError(
            f"{bad:,} rows of the table of privacy levels lack an id, or have a {LEVEL} that is not above 0 and "
            "at most 1, or a position that is not in degrees."
        )
    return table.select("lat", "lng", level=pl.col(LEVEL).fill_null(1.0))


def promised(held: pl.DataFrame, made: pl.DataFrame) -> Floats:
    """The level that each rectangle (a `person` and four edges) must meet, or 1, given the promises `made`."""
    pairs = held.lazy().with_row_index().join(made.lazy(), "person")
    applies = pl.col("lat").is_null() | contains(pl.col("lat"), pl.col("lng"))
    owed = pairs.filter(applies).select("index", "level").collect()
    levels = np.ones(len(held))
    levels[owed["index"].to_numpy()] = owed["level"].to_numpy()  # A person has one level.
    return levels


@dataclass(frozen=True)
class Odds:
    """How likely the likeliest cell of a rectangle is. Cells that a `prior` does not list are unreachable."""

    grid: Grid
    prior: pl.DataFrame | None = None

    def of(self, edges: pl.DataFrame) -> Floats:
        if self.prior is None:
            return 1 / self.grid.size(edges)
        boxes, owner = self.grid.cover(edges)
        most, total = np.zeros(len(edges)), np.zeros(len(edges))
        around = self.grid.bands.columns[self.grid.band_of(boxes.row)]
        _weigh(*self._weights, boxes, around, owner, most, total)
        return np.divide(most, total, out=np.ones(len(edges)), where=total > 0)

    @cached_property
    def _weights(self) -> tuple[Keys, Floats]:
        assert self.prior is not None
        table = pl.DataFrame([as_degrees(self.prior[name]) for name in ("lat", "lng")])
        table = table.with_columns(weight=as_amounts(self.prior["weight"]) if "weight" in self.prior else 1.0)
        good = in_range(pl.col("lat"), pl.col("lng")) & pl.col("weight").is_between(0, 1e30).fill_null(False)
        if bad := table.select((~good).sum()).item():
            raise InputError(f"{bad:,} rows of the prior lack a position in degrees, or a weight of 0 or more.")
        lat, lng, weight = table.to_numpy().T
        keys, which = np.unique(pair(*self.grid.cells(lat, lng)), return_inverse=True)
        return keys, np.bincount(which, weight).astype(float) if "weight" in self.prior else np.ones(len(keys))


def as_promised(odds: Odds, person: pl.Series, boxes: Boxes, made: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
    """Each visit's row among the distinct rectangles, or null if its rectangle breaks a promise; and their edges.

    A frozen partition may not meet a level, or cover a private place, that came later.
    """
    place, rows = number_rows(pl.DataFrame(boxes._asdict()))
    edges = odds.grid.edges(Boxes(*(part[rows] for part in boxes)))
    visits = pl.DataFrame({"person": person, "place": place})
    held = visits.unique()
    broken = exceeds(odds.of(edges)[held["place"].to_numpy()], promised(held.hstack(edges[held["place"]]), made))
    marked = visits.join(held.filter(broken).with_columns(broken=True), held.columns, "left", maintain_order="left")
    return marked["place"].set(marked["broken"].is_not_null(), None), edges


def exceeds(probability: Floats, levels: Floats) -> Mask:
    return np.asarray(probability > levels * (1 + 1e-12))


@kernel
def _weigh(keys: Keys, weights: Floats, boxes: Boxes, around: Keys, owner: Keys, most: Floats, total: Floats) -> None:
    row, column, height, width = boxes
    for i in range(len(row)):
        for line in range(row[i], row[i] + height[i]):
            for first in (column[i], column[i] - around[i]):
                low, high = (line << 32) + max(first, 0), (line << 32) + max(first + width[i], 0)
                for j in range(np.searchsorted(keys, low), np.searchsorted(keys, high)):
                    most[owner[i]] = max(most[owner[i]], weights[j])
                    total[owner[i]] += weights[j]
