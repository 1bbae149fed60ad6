"""Works out, from a table alone, which row each trip falls in: the first that could hold it."""

import numpy as np
import polars as pl

from release_audit.aggregates.trips.layout import NO_ROW
from release_audit.aggregates.trips.space import Level, Space
from release_audit.core.errors import GateError
from release_audit.engine.arrays import find, gather
from release_audit.engine.compiled import Ids, Keys


def rows_of(space: Space, table: pl.DataFrame) -> Ids:
    """Each trip's row, or NO_ROW."""
    row, left = np.full(len(space), NO_ROW), space.timely()
    for ranks, rows in _nodes(space, table).group_by(Level._fields, maintain_order=True):
        level, numbers = Level(*ranks), rows["row"].to_numpy()
        *route, window = (rows[f"{name}_node"].to_numpy() for name in Level._fields)
        if len(np.unique(keys := _key(space, space.route(level, *route), window))) < len(keys):
            raise GateError("The candidate has a row twice. That is a fault in the form.")
        left = left[gather(row, left) > numbers[0]]
        # Most trips are ruled out by their origin or their destination alone.
        some = left
        for rung, own, end in zip(level, route, (space.origin, space.destination), strict=False):
            used = np.isin(space.places.rungs[rung].node, own)
            some = some if used.all() else some[used[gather(end, some)]]
        found = find(_key(space, space.route_of(level, some), space.window_of(level, some)), keys)
        trips = some[inside := found < len(keys)]
        row[trips] = np.minimum(row[trips], numbers[found[inside]])
    return row


def _key(space: Space, route: Keys, window: Ids) -> Keys:
    return route * len(space.windows[0].node) + window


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
