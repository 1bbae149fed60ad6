"""Works out, from a table alone, which row each trip falls in: the first that could hold it."""

import numpy as np
import polars as pl

from release_audit.aggregates.trips.layout import NO_ROW
from release_audit.aggregates.trips.space import Level, Space
from release_audit.core.errors import GateError
from release_audit.engine.compiled import Ids, Keys
from release_audit.places import look_up


def rows_of(space: Space, table: pl.DataFrame) -> Ids:
    """Each trip's row, or NO_ROW."""
    row, left = np.full(len(space), NO_ROW), space.timely()
    for ranks, rows in _nodes(space, table).group_by(Level._fields, maintain_order=True):
        level, numbers = Level(*ranks), rows["row"].to_numpy()
        *route, window = (rows[f"{name}_node"].to_numpy() for name in Level._fields)
        keys = pl.Series(_key(space, space.route(level, *route), window))
        if keys.n_unique() < len(keys):
            raise GateError("The candidate has a row twice. That is a fault in the form.")
        left = left[row[left] > numbers[0]]
        found = look_up(pl.Series(_key(space, space.route_of(level, left), space.window_of(level, left))), keys)
        trips = left[found.is_not_null().to_numpy()]
        row[trips] = np.minimum(row[trips], numbers[found.drop_nulls().to_numpy()])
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
