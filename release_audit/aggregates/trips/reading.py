"""Works out, from a table alone, which row each trip falls in: the first that could hold it."""

import numpy as np
import polars as pl

from release_audit.aggregates.trips.layout import NO_ROW
from release_audit.aggregates.trips.space import Level, Space
from release_audit.core.errors import GateError
from release_audit.engine.codes import find, hash_table
from release_audit.engine.compiled import Ids, Keys, kernel
from release_audit.engine.threads import in_parts

_BATCH = 100_000  # trips


def rows_of(space: Space, table: pl.DataFrame) -> Ids:
    """Each trip's row, or NO_ROW."""
    row, levels = np.full(len(space), NO_ROW), []
    for ranks, rows in _nodes(space, table).group_by(Level._fields, maintain_order=True):
        level, nodes = Level(*ranks), np.stack([rows[f"{name}_node"].to_numpy() for name in Level._fields])
        rungs = space.places.rungs[level.origin], space.places.rungs[level.destination]
        every = [each.node for each in (*rungs, space.kinds[level.kind], space.windows[level.time])]
        sizes = [int(each.max()) + 1 for each in every]
        if len(np.unique(keys := np.ravel_multi_index(tuple(nodes), sizes))) < len(keys):
            raise GateError("The candidate has a row twice. That is a fault in the form.")
        # A key is a sum of four parts. One that no row has is so far below zero that the sum is too.
        strides = np.cumprod([1, *sizes[:0:-1]])[::-1]
        parts = (
            np.where(np.isin(a, b), a * stride, -(2**61)) for a, b, stride in zip(every, nodes, strides, strict=True)
        )
        levels.append((tuple(parts), keys, hash_table(keys), rows["row"].to_numpy(writable=True)))
    timely, trips = space.timely(), (space.origin, space.destination, space.kind, space.bucket)

    def read(first: int, last: int) -> None:
        for batch in np.array_split(timely[first:last], (last - first) // _BATCH + 1):  # It stays in the cache.
            for level in levels:
                batch = _lower(batch, trips, *level, row)

    in_parts(timely if len(timely) else np.zeros(1, np.uint32), read)
    return row


@kernel
def _lower(
    left: Ids, trips: tuple[Ids, ...], parts: tuple[Keys, ...], keys: Keys, slots: Ids, numbers: Ids, row: Ids
) -> Ids:
    """Put each trip in any earlier row of one level. Returns those that a later level could still take."""
    count = 0
    for trip in left:
        left[count] = trip
        count += row[trip] > numbers[0]
    for trip in left[:count]:
        key = parts[0][trips[0][trip]] + parts[1][trips[1][trip]] + parts[2][trips[2][trip]] + parts[3][trips[3][trip]]
        if key >= 0:
            found = find(key, keys, slots)
            if found < len(keys):
                row[trip] = min(row[trip], numbers[found])
    return left[:count]


def _nodes(space: Space, table: pl.DataFrame) -> pl.DataFrame:
    """Each `row`'s rung, and its node there, in each dimension."""
    windows = (pl.DataFrame({"datetime": each.start, "until": each.until}) for each in space.windows)
    found = {
        "origin": space.places.read(table["origin"]),
        "destination": space.places.read(table["destination"]),
        "time": _among(table.select(pl.col("datetime", "until").to_physical()), list(windows)),
        "kind": pl.DataFrame({name: np.zeros(len(table), np.uint32) for name in ("rung", "node")}),
    }
    if names := space.kinds[0].labels.columns:
        found["kind"] = _among(table.select(names), [each.labels for each in space.kinds])
    nodes = pl.DataFrame(
        {name + end: each[own] for name, each in found.items() for end, own in (("", "rung"), ("_node", "node"))}
    )
    if unknown := len(nodes) - len(nodes.drop_nulls()):
        raise GateError(
            f"The candidate has {unknown:,} rows whose places, window or categories are not among those allowed. That "
            "is a fault in the form."
        )
    return nodes.with_row_index("row")


def _among(values: pl.DataFrame, rungs: list[pl.DataFrame]) -> pl.DataFrame:
    """Where several rungs have the same one, the widest counts."""
    known = pl.concat(
        each.with_row_index("<node>").with_columns(pl.lit(rung, pl.UInt32).alias("<rung>"))
        for rung, each in enumerate(rungs)
    )
    found = values.join(known.unique(values.columns, keep="last"), values.columns, "left", maintain_order="left")
    return found.select(rung="<rung>", node="<node>")
