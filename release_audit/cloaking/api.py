"""Cloaking a caller's frame. `settings` are keys of the policy's [input] and [release], such as `cell_m`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from release_audit.cloaking.grid import MOST_SIDE, Grid
from release_audit.cloaking.intersection import intersect
from release_audit.cloaking.partitions import PRIVATE, draw_partitions, freeze_partitions, rectangles
from release_audit.cloaking.promises import (
    LEVELS_COLUMNS,
    PRIOR_COLUMNS,
    Odds,
    as_promised,
    promised,
    promises,
    with_people,
)
from release_audit.cloaking.quadrants import quadrants
from release_audit.cloaking.query import Errors, cell_figures, errors_of, is_dense
from release_audit.cloaking.settings import Cloaking
from release_audit.core.clock import zone_of
from release_audit.core.columns import Wanted
from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.engine.numbering import number_rows
from release_audit.ingest.calls import policy_of, read_call
from release_audit.ingest.dating import completed
from release_audit.ingest.frames import columns_of, pick, read_frame
from release_audit.ingest.people import id_text, spelt_as
from release_audit.ingest.read import wanted_columns
from release_audit.ingest.rows import usable_rows
from release_audit.ingest.rules import Rules
from release_audit.ingest.times import parse_times
from release_audit.ingest.validate import in_domain
from release_audit.places import EDGES
from release_audit.settings import Release


class Partition(BaseModel):
    """One person's partition, which needs nobody else's data. Draw it once, keep it secret, and store it as JSON."""

    model_config = ConfigDict(frozen=True)

    cell_m: float
    height: int = Field(ge=1, le=MOST_SIDE)
    width: int = Field(ge=1, le=MOST_SIDE)
    row_offset: int = Field(default=0, ge=0, lt=MOST_SIDE)
    column_offset: int = Field(default=0, ge=0, lt=MOST_SIDE)
    private: tuple[tuple[int, int, int, int], ...] = ()

    @classmethod
    def draw(cls, private_places: Sequence[tuple[float, float]] = (), **settings: Any) -> Self:
        release = policy_of(settings, Cloaking).release
        places = pl.DataFrame(list(private_places), {"lat": float, "lng": float}, orient="row").with_columns(person=0)
        if release.partitioning == "iip" and not private_places:
            raise InputError('Under "iip" only private places are cloaked. Give them as (latitude, longitude) pairs.')
        level, grid = np.array([release.max_location_probability]), Grid(release.cell_m)
        drawn = draw_partitions(grid, release.partitioning, level, places, np.random.default_rng())
        return cls(cell_m=release.cell_m, **drawn.row(0, named=True))

    def cloak(self, lat: float, lng: float) -> tuple[float, ...]:
        """A position's rectangle: south, west, north and east."""
        grid = Grid(self.cell_m)
        table = pl.DataFrame([self.model_dump(mode="json")], schema_overrides={"private": PRIVATE})
        return grid.edges(rectangles(grid, table, np.zeros(1, np.uint32), np.array([lat]), np.array([lng]))).row(0)


def cloak(
    traj: Any, *, partitions: pl.DataFrame | None = None, privacy_levels: Any = None, prior: Any = None, **settings: Any
) -> tuple[Any, pl.DataFrame]:
    """Each row's `uid`, `datetime` and rectangle, and everyone's partitions.

    Pass those `partitions` to every later call: people in them keep theirs, and others are added.
    Rows whose rectangle then breaks a promise, or does under a `prior`, are left out.
    """
    frame, policy = UserFrame(traj, "traj"), policy_of(settings, Cloaking)
    release, grid = policy.release, Grid(policy.release.cell_m)
    if policy.input.has_ends or policy.input.unit == "trip":
        raise InputError("cloak takes people's visits, one to a row, and no other shape or unit.")
    rules = Rules.of(policy.input, release.time_precision, ordinal=release.period is None)
    picked = pick(frame, wanted_columns(policy, own_places=False))
    raw = completed(picked, rules)
    visits, ids, _, _ = in_domain(usable_rows(raw.with_row_index("given"), rules, None), release, None)
    table = picked.rows.select("uid", "datetime")[visits["given"]]
    if not raw["datetime"].equals(picked.rows["datetime"]):  # Times of day have been joined to their dates.
        table = table.with_columns(visits["datetime"])

    ids = id_text(ids)
    made = promises(grid, release, visits, ids, columns_of(privacy_levels, "privacy_levels", LEVELS_COLUMNS))
    if partitions is not None:
        if (partitions["cell_m"] != grid.cell_m).any():
            raise InputError("These partitions were drawn for another cell_m.")
        partitions, ids = partitions.drop("cell_m"), spelt_as(ids, partitions["uid"], rules.id_spelling)
    everyone, theirs = freeze_partitions(partitions, ids, grid, release.partitioning, made)
    everyone = everyone.with_columns(cell_m=float(grid.cell_m))
    boxes = rectangles(grid, theirs, *(visits[name].to_numpy() for name in ("person", "lat", "lng")))
    if partitions is None and prior is None:  # Fresh partitions keep every promise.
        return frame.alike(table.hstack(grid.edges(boxes))), everyone
    place, edges = as_promised(Odds(grid, columns_of(prior, "prior", PRIOR_COLUMNS)), visits["person"], boxes, made)
    return frame.alike(table.filter(place.is_not_null()).hstack(edges[place.drop_nulls()])), everyone


def adaptive_cloak(traj: Any, *, k: int, bounds: Sequence[float], min_m: float = 25, **settings: Any) -> Any:
    """Each row's smallest quadrant of `bounds` that holds k people in its time bucket, with its `effective_k`:
    how many people report that very quadrant. Rows with no such quadrant are left out.
    """
    if k < 1 or not min_m > 0:
        raise InputError("k must be 1 or more, and min_m above 0.")
    fixed = {"bounds": bounds, "location_id_col": None}
    call = read_call(traj, {"time_precision": "second", **settings, **fixed}, Release)
    if call.policy.input.unit == "trip":
        raise InputError("adaptive_cloak counts people, and takes no other unit.")
    visits = call.visits.with_columns(call.policy.release.buckets(call.visits["datetime"]))
    found = quadrants(visits, bounds, k, min_m)
    return call.frame.alike(found.select(call.ids.gather(found["person"]), pl.exclude("person")))


def intersection_attack(cloaked: Any, *, private_places: Any = None, prior: Any = None, **settings: Any) -> Any:
    """For each `uid`, the worst that intersecting their rectangles leaves: its edges, `cells_left`, the
    `probability` of its likeliest cell, and whether that has `broken` the `max_location_probability`.

    With `private_places` (`uid`, `lat`, `lng`), only rectangles around those carry the promise.
    """
    frame, policy = UserFrame(cloaked, "cloaked"), policy_of(settings, Cloaking)
    release, given = policy.release, pick(frame, Wanted({"uid": policy.input.uid_col} | dict.fromkeys(EDGES))).rows
    table, _, id_rows, _ = usable_rows(given, Rules.of(policy.input, release.time_precision), None)
    held, ids = table.select("person", *EDGES), given["uid"].gather(id_rows)
    level: Any = release.max_location_probability
    places = columns_of(private_places, "private_places", Wanted(dict.fromkeys(("uid", "lat", "lng"))))
    if places is not None:
        level = promised(held, with_people(places, places["uid"], ids).with_columns(level=level))
    odds = Odds(Grid(release.cell_m), columns_of(prior, "prior", PRIOR_COLUMNS))
    worst = intersect(held.with_columns(level=level, new=True), odds)
    worst = worst.select(ids.gather(worst["person"]), *EDGES, "cells_left", "probability", "broken")
    return frame.alike(worst.sort("uid"))


def dense_areas(
    cloaked: Any,
    *,
    min_count: int,
    min_prob: float | None = 0.0,
    start: datetime | str | None = None,
    end: datetime | str | None = None,
    cell_m: float = 200,
) -> Any:
    """The cells that at least `min_count` pseudonyms may have visited from `start` until before `end`, with a mean
    chance of at least `min_prob`. With `min_prob=None`, those where the chances add up to `min_count`.
    """
    if min_count < 1 or not 0 <= (min_prob or 0) <= 1:
        raise InputError("min_count must be 1 or more, and min_prob from 0 to 1.")
    frame, timed = UserFrame(cloaked, "cloaked"), start is not None or end is not None
    table = read_frame(frame, Wanted(dict.fromkeys(["uid", *EDGES, *["datetime"] * timed])), Rules(), None)[1].table
    for edge, inside in ((start, pl.Expr.ge), (end, pl.Expr.lt)):
        if edge is not None:
            if (time := parse_times(pl.Series([edge]), zone_of(table["datetime"]) or "UTC")).has_nulls():
                raise InputError("start and end must be times, such as 2026-03-02T08:00.")
            table = table.filter(inside(pl.col("datetime"), pl.lit(time).first()))
    if table.is_empty():
        return frame.alike(table.select(*EDGES, count=pl.lit(0, pl.Int64), probability=0.0, expected=0.0))
    rectangle, rows = number_rows(table.select(EDGES))
    figures = cell_figures(Grid(cell_m), table["person"].to_numpy(), rectangle, table.select(EDGES)[rows])
    return frame.alike(figures.filter(is_dense(min_count, min_prob)))


def query_errors(answer: Any, truth: Any) -> Errors:
    """The error rates of one result of `dense_areas` against another, such as that of single-cell rectangles."""
    found, dense = (set(map(tuple, np.column_stack([side[name] for name in EDGES]))) for side in (answer, truth))
    cells = list(found | dense)
    return errors_of(*(np.array([cell in side for cell in cells], np.bool_) for side in (found, dense)))
