"""Plain tables at one precision, for readers who want a map or a peak. They use the published rows alone."""

import numpy as np
import polars as pl
from scipy import sparse

from release_audit.aggregates.released import as_released
from release_audit.aggregates.settings import TripSettings
from release_audit.core.buckets import buckets_within
from release_audit.core.clock import microseconds
from release_audit.engine.arrays import ranges
from release_audit.places import Cells, Geography, describe_cells, look_up
from release_audit.places.cells import as_indexes, children_of, parents_of, resolution_of
from release_audit.places.ladder import Ladder, ladder_of
from release_audit.settings import Policy

_MOST_PAIRS = 5_000_000
_DEEPEST_UNSEEN = 2  # A wide cell stands for all those in it, if they are no more levels down.
# A wide row has what was too rare for finer ones, so it follows the busy places and hours only in part.
_LEANING = 0.4
_LEAST_FLOW = 0.5


def members_of(table: pl.DataFrame, geography: Geography, release: TripSettings) -> pl.DataFrame | None:
    """Which of one's own places (`place`) a reader can know to lie in each `label` of a table. None for H3 cells."""
    return None if isinstance(geography, Cells) else _known(table, geography, _own_ladder(geography, release))


def plain_flows(table: pl.DataFrame, geography: Geography, release: TripSettings) -> pl.DataFrame:
    """Estimated `trips` from each `origin` to each `destination` in the whole period, the busiest first."""
    pairs = table.group_by("origin", "destination").agg(pl.sum("trips")).sort("origin", "destination")
    if isinstance(geography, Cells):
        pairs, ladder = _in_cells(pairs)
    else:
        ladder = _own_ladder(geography, release)
    members, places = _known(pairs, geography, ladder), ladder.rungs[0].labels
    labels = members["label"].unique().sort()
    ends = pairs.select(
        pl.col("origin", "destination").map_batches(lambda end: look_up(end, labels)), "trips"
    ).drop_nulls()
    origin, destination, trips = (column.to_numpy() for column in ends)
    label, place = look_up(members["label"], labels).to_numpy(), look_up(members["place"], places).to_numpy()
    shown = np.bincount(origin, trips, len(labels)) + np.bincount(destination, trips, len(labels))
    weight = np.ones(len(place))
    for _ in range(2):
        share = weight / np.bincount(label, weight)[label]
        weight = np.bincount(place, share * shown[label])[place] ** _LEANING + 1e-9
    share = weight / np.bincount(label, weight)[label]
    between = sparse.csr_array((trips.astype(float), (origin, destination)), (len(labels), len(labels)))
    for rung in ladder.rungs:
        spread = sparse.csr_array((share, (label, rung.node[place])), (len(labels), len(rung.labels)))
        reach = np.diff(spread.indptr).astype(np.int64)
        if min(reach[origin] @ reach[destination], len(rung.labels) ** 2) <= _MOST_PAIRS:
            break
    flows = (spread.T @ between @ spread).tocoo()
    plain = pl.DataFrame({"origin": rung.labels.gather(flows.row), "destination": rung.labels.gather(flows.col)})
    plain = plain.with_columns(trips=flows.data.round(1)).filter(pl.col("trips") >= _LEAST_FLOW)
    return plain.sort("trips", "origin", "destination", descending=[True, False, False])


def plain_load(table: pl.DataFrame, policy: Policy[TripSettings]) -> pl.DataFrame:
    """Estimated `trips` that start in each bucket. A long window is shared out as the shorter ones suggest."""
    windows = table.group_by("datetime", "until").agg(pl.sum("trips")).sort("datetime", "until")
    edges = pl.concat([windows["datetime"][:1], windows["until"].sort()[-1:]])
    times = buckets_within(edges, policy.release.time_precision, policy.release.start)
    first = np.searchsorted(microseconds(times), microseconds(windows["datetime"]), "right") - 1
    sizes = np.searchsorted(microseconds(times), microseconds(windows["until"])) - first
    bucket, window, load = ranges(first, sizes), ranges(np.arange(len(first)), sizes, 0), np.ones(len(times))
    for _ in range(2):
        weight = load**_LEANING
        each = windows["trips"].to_numpy() / np.bincount(window, weight[bucket])
        load = weight * np.bincount(bucket, each[window], len(times))
    return as_released(pl.DataFrame({"datetime": times, "trips": load.round(1)}).filter(load > 0), policy)


def _own_ladder(geography: Geography, release: TripSettings) -> Ladder:
    return ladder_of(geography, geography.table, release.hierarchy)


def _known(table: pl.DataFrame, geography: Geography, ladder: Ladder) -> pl.DataFrame:
    """A place that only the data names is known only if it has a row of its own."""
    named = pl.concat([table["origin"], table["destination"]]).unique().implode()
    return ladder.members().filter(pl.col("label").is_in(named), geography.public or pl.col("place").is_in(named))


def _in_cells(pairs: pl.DataFrame) -> tuple[pl.DataFrame, Ladder]:
    """With no end finer than the resolution of the middle trip; and a ladder from that resolution."""
    ends = [as_indexes(pairs[end]) for end in ("origin", "destination")]
    cells, trips = np.concatenate(ends), np.tile(pairs["trips"].to_numpy(), 2)
    usual = int(np.quantile(resolution_of(cells), 0.5, weights=trips, method="inverted_cdf"))
    cells = np.where(resolution_of(cells) > usual, parents_of(cells, usual), cells)
    origin, destination = (describe_cells(pl.Series(end))["place"] for end in np.split(cells, 2))
    distinct = np.unique(cells)
    places = np.unique(children_of(distinct[resolution_of(distinct) >= usual - _DEEPEST_UNSEEN], usual))
    pairs = pairs.with_columns(origin=origin, destination=destination)
    return pairs, ladder_of(Cells(usual), describe_cells(pl.Series(places)))
