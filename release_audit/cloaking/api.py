"""Cloaking a caller's frame. `settings` are keys of the policy's [input] and [release], such as `cell_m`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from release_audit.cloaking.grid import MOST_SIDE, Grid
from release_audit.cloaking.intersection import intersect
from release_audit.cloaking.partitions import PRIVATE, draw_partitions, rectangles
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
from release_audit.core.columns import Wanted
from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.engine.numbering import number_column, number_rows
from release_audit.ingest.calls import columns_of, read_call
from release_audit.ingest.people import check_one_spelling, id_text
from release_audit.ingest.times import parse_times
from release_audit.places import EDGES, checked_positions, is_rectangle, look_up
from release_audit.settings import Release
from release_audit.settings.checking import settings_as_policy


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
        release = settings_as_policy(settings, Cloaking).release
        places = pl.DataFrame(list(private_places), {"lat": float, "lng": float}, orient="row").with_columns(person=0)
        if release.partitioning == "iip" and not private_places:
            raise InputError('Under "iip" only private places are cloaked. Give them as (latitude, longitude) pairs.')
        level, grid = np.array([release.max_location_probability]), Grid(release.cell_m)
        drawn = draw_partitions(grid, release.partitioning, level, places, np.random.default_rng())
        return cls(cell_m=release.cell_m, **drawn.row(0, named=True))

    def cloak(self, lat: float, lng: float) -> tuple[float, ...]:
        """A position's rectangle: south, west, north and east."""
        grid, table = (
            Grid(self.cell_m),
            pl.DataFrame([self.model_dump(mode="json")], schema_overrides={"private": PRIVATE}),
        )
        return grid.edges(rectangles(grid, table, np.zeros(1, np.uint32), np.array([lat]), np.array([lng]))).row(0)


def cloak(
    traj: Any, *, partitions: pl.DataFrame | None = None, privacy_levels: Any = None, prior: Any = None, **settings: Any
) -> tuple[Any, pl.DataFrame]:
    """Each row's `uid`, `datetime` and rectangle, and everyone's partitions.

    Pass those `partitions` to every later call: people in them keep theirs, and others are added.
    Rows whose rectangle then breaks a promise, or does under a `prior`, are left out.
    """
    frame, policy = UserFrame(traj, "traj"), settings_as_policy(settings, Cloaking)
    given = {role: getattr(policy.input, f"{role}_col") for role in ("uid", "datetime", "lat", "lng")}
    names, grid = Wanted(given).find(frame.names), Grid(policy.release.cell_m)
    uid = frame.complete_column(names["uid"])
    person, first_rows = number_column(uid)
    check_one_spelling(uid.gather(first_rows))
    ids, visits = (
        id_text(uid.gather(first_rows)),
        checked_positions(frame, names["lat"], names["lng"]).with_columns(person=person),
    )
    made = promises(grid, policy.release, visits, ids, columns_of(privacy_levels, "privacy_levels", LEVELS_COLUMNS))
    levels = made.unique("person", maintain_order=True)["level"].to_numpy()
    drawn = draw_partitions(grid, policy.release.partitioning, levels, made, np.random.default_rng())
    drawn = drawn.with_columns(uid=ids, cell_m=pl.lit(float(grid.cell_m)))
    if partitions is not None:
        if (partitions["cell_m"] != grid.cell_m).any():
            raise InputError("These partitions were drawn for another cell_m.")
        drawn = pl.concat([partitions, drawn]).unique("uid", keep="first", maintain_order=True)
    boxes = rectangles(
        grid, drawn[look_up(ids, drawn["uid"])], person, visits["lat"].to_numpy(), visits["lng"].to_numpy()
    )
    table = pl.DataFrame({"uid": uid, "datetime": frame.column(names["datetime"])})
    if partitions is None and prior is None:  # Fresh partitions keep every promise.
        return frame.alike(table.hstack(grid.edges(boxes))), drawn
    place, edges = as_promised(Odds(grid, columns_of(prior, "prior", PRIOR_COLUMNS)), visits["person"], boxes, made)
    return frame.alike(table.filter(place.is_not_null()).hstack(edges[place.drop_nulls()])), drawn


def adaptive_cloak(traj: Any, *, k: int, bounds: Sequence[float], min_m: float = 25, **settings: Any) -> Any:
    """Each row's smallest quadrant of `bounds` that holds k people in its time bucket, with its `effective_k`:
    how many people report that very quadrant. Rows with no such quadrant are left out.
    """
    if k < 1 or not min_m > 0:
        raise InputError("k must be 1 or more, and min_m above 0.")
    call = read_call(traj, {"time_precision": "second", **settings, "bounds": bounds, "location_id_col": None}, Release)
    visits = call.visits.with_columns(call.policy.release.buckets(call.visits["datetime"]))
    found = quadrants(visits, bounds, k, min_m)
    return call.frame.alike(found.select(call.ids.gather(found["person"]), pl.exclude("person")))


def intersection_attack(cloaked: Any, *, private_places: Any = None, prior: Any = None, **settings: Any) -> Any:
    """For each `uid`, the worst that intersecting their rectangles leaves: its edges, `cells_left`, the
    `probability` of its likeliest cell, and whether that has `broken` the `max_location_probability`.

    With `private_places` (`uid`, `lat`, `lng`), only rectangles around those carry the promise.
    """
    frame, release = UserFrame(cloaked, "cloaked"), settings_as_policy(settings, Cloaking).release
    table = _read_rectangles(frame, settings.get("uid_col"))
    person, first_rows = number_column(table["uid"])
    held, ids = table.select(EDGES).with_columns(person=person), table["uid"].gather(first_rows)
    check_one_spelling(ids)
    level: Any = release.max_location_probability
    if (
        places := columns_of(private_places, "private_places", Wanted(dict.fromkeys(("uid", "lat", "lng"))))
    ) is not None:
        level = promised(held, with_people(places, places["uid"], ids).with_columns(level=level))
    odds = Odds(Grid(release.cell_m), columns_of(prior, "prior", PRIOR_COLUMNS))
    worst = intersect(held.with_columns(level=level, new=True), odds)
    return frame.alike(worst.select(ids.gather(worst["person"]), *EDGES, "cells_left", "probability", "broken"))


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
    frame = UserFrame(cloaked, "cloaked")
    table = _read_rectangles(frame, None)
    if start is not None or end is not None:
        column = frame.complete_column(Wanted({"datetime": None}).find(frame.names)["datetime"])
        zone = getattr(column.dtype, "time_zone", None) or "UTC"
        times = parse_times(column, zone)
        first, last = (
            times.head(1).clear(1) if edge is None else parse_times(pl.Series([edge]), zone) for edge in (start, end)
        )
        if times.has_nulls() or first.has_nulls() != (start is None) or last.has_nulls() != (end is None):
            raise InputError("start, end and every datetime must be times, such as 2026-03-02T08:00.")
        table = table.filter((times >= first).fill_null(True) & (times < last).fill_null(True))
    if table.is_empty():
        return frame.alike(table.select(*EDGES, count=pl.lit(0, pl.Int64), probability=0.0, expected=0.0))
    rectangle, rows = number_rows(table.select(EDGES))
    figures = cell_figures(Grid(cell_m), number_column(table["uid"])[0], rectangle, table.select(EDGES)[rows])
    return frame.alike(figures.filter(is_dense(min_count, min_prob)))


def query_errors(answer: Any, truth: Any) -> Errors:
    """The error rates of one result of `dense_areas` against another, such as that of single-cell rectangles."""
    found, dense = (
        set(zip(*(np.asarray(side[name]).tolist() for name in EDGES), strict=True)) for side in (answer, truth)
    )
    cells = list(found | dense)
    return errors_of(*(np.array([cell in side for cell in cells], np.bool_) for side in (found, dense)))


def _read_rectangles(frame: UserFrame, uid_col: str | None) -> pl.DataFrame:
    names = Wanted({"uid": uid_col} | dict.fromkeys(EDGES)).find(frame.names)
    table = pl.DataFrame({role: frame.complete_column(name) for role, name in names.items()})
    table = table.with_columns(pl.col(EDGES).cast(pl.Float64, strict=False))
    if bad := table.select((~is_rectangle()).sum()).item():
        raise InputError(f"{bad:,} rows are no rectangles: they need degrees, with south no higher than north.")
    return table
