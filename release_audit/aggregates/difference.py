"""What two tables of one period show when one is subtracted from the other.

Both are *sides*: rows of a `person`, a `datetime` and a `place`. Traces also have a `uid` and any
attributes. A *figure* is something that a reader can count in both: the people in a cell, or on
one whole trace.
"""

from typing import NamedTuple

import polars as pl

from release_audit.aggregates.membership.counted import Counted
from release_audit.engine.codes import number

_PERSON = pl.col("person")


class Side(NamedTuple):
    rows: pl.DataFrame
    min_count: int = 1  # A figure below it is hidden.

    @property
    def has_traces(self) -> bool:
        return "uid" in self.rows

    def cells(self) -> pl.DataFrame:
        return self.rows.select("person", figure=_cell()).unique()

    def traces(self, columns: list[str]) -> pl.DataFrame:
        """`columns` are those that are published beside the visits."""
        whole = self.rows.group_by("uid").agg(pl.first("person", *columns), visits=_cell().bitwise_xor())
        return whole.select("person", figure=pl.struct("visits", *columns).hash(1)).unique()

    @property
    def attributes(self) -> list[str]:
        return [name for name in self.rows.columns if name not in ("person", "uid", "datetime", "place")]

    def counted(self) -> Counted:
        """The figures that are shown. Cells are sums of traces, and so add nothing to them."""
        rows = self.traces(self.attributes) if self.has_traces else self.rows.select("person", figure=_cell())
        rows = rows.filter(pl.len().over("figure") >= self.min_count).sort("figure")
        figures = number(rows["figure"].reinterpret(signed=True).to_numpy()) if len(rows) else None
        person = rows["person"].to_numpy()
        return Counted.of(person, figures.codes, len(figures.distinct)) if figures else Counted.of(person, person, 0)

    def during(self, times: pl.Series) -> "Side":
        """From the first of some times to the last."""
        time = times.to_physical()
        return self._replace(rows=self.rows.filter(pl.col("datetime").to_physical().is_between(time.min(), time.max())))


def _cell() -> pl.Expr:
    return pl.struct("place", pl.col("datetime").to_physical()).hash(0)


def changed_crowds(earlier: Side, later: Side, unsuppressed: Side) -> pl.Series:
    """For each figure that differs between two sides with the same cells: how few people the difference may be.

    `unsuppressed` has all the later extract's visits.
    """
    was_there, is_there = (_PERSON.is_in(side.rows["person"].unique().implode()) for side in (earlier, unsuppressed))
    earlier, later = earlier.during(unsuppressed.rows["datetime"]), later.during(earlier.rows["datetime"])
    then, now = earlier.cells(), later.cells()
    gone = then.join(unsuppressed.cells(), then.columns, "anti").group_by("figure").agg(gone=pl.len())
    if earlier.has_traces and later.has_traces:
        shared = [name for name in earlier.attributes if name in later.attributes]
        then, now = pl.concat([then, earlier.traces(shared)]), pl.concat([now, later.traces(shared)])
    both = then.with_columns(then=True).join(now.with_columns(now=True), then.columns, "full", coalesce=True)
    left, came = pl.col("now").is_null(), pl.col("then").is_null()

    def people(who: pl.Expr) -> pl.Expr:
        return who.sum().cast(pl.Int64)

    # Someone who vanishes and someone who appears may be one person under a new id, and so no change.
    figures = (
        both.with_columns(known=was_there & is_there)
        .group_by("figure")
        .agg(
            shown=(people(~came) >= earlier.min_count) | (people(~left) >= later.min_count),
            came=people(came),
            changed=people(pl.col("known") & (left | came))
            + (people(left & ~pl.col("known")) - people(came & ~pl.col("known"))).abs(),
        )
    )
    # One who leaves can take a whole crowd below the limit, and its going then points to them.
    tipped = pl.when(pl.col("came") == 0).then("gone")
    differing = figures.filter("shown", pl.col("changed") > 0).join(gone, "figure", "left")
    return differing.select(pl.min_horizontal("changed", tipped)).to_series()
