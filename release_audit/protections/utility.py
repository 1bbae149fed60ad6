"""What a form of traces costs, in a steward's terms. Everything is measured against the validated extract."""

from functools import cached_property

import numpy as np
import polars as pl
from pydantic import BaseModel

from release_audit.core.sampling import evenly
from release_audit.engine.arrays import where
from release_audit.engine.compiled import Ids
from release_audit.engine.threads import filled
from release_audit.places import Locations, describe_cells, distance_m, index_cells, look_up
from release_audit.settings import Release
from release_audit.traces.generalise import Generalised

SAMPLE_PEOPLE = 25_000
_MOST_AREAS = 400
_MINUTE_US = 60_000_000


class Utility(BaseModel):
    """Shares run from 0 to 1."""

    people_kept: float
    visits_kept: float
    moves_kept: float | None  # steps from one place to another that can still be followed
    displacement_m: float | None  # median, from a kept visit to its place's centre
    displacement_minutes: float  # median, from a kept visit back to its bucket's start
    areas: int
    areas_lost: int  # with visits in the extract, and none kept


def sample_rows(validated: pl.DataFrame, most: int = SAMPLE_PEOPLE) -> pl.Series:
    """The rows of at most so many randomly chosen people, by person and time."""
    people = validated.select(pl.max("person")).item() + 1
    chosen = np.random.default_rng(0).permutation(people) < most
    rows = pl.Series(
        "row", where(filled(len(validated), np.bool_, lambda some: chosen[validated["person"][some].to_numpy()]))
    )
    return validated[rows].with_columns(rows).sort("person", "datetime", pl.exclude("person", "datetime", "row"))["row"]


class Yardstick:
    """A sample of the validated visits, to measure forms against."""

    def __init__(self, validated: pl.DataFrame, locations: Locations | None) -> None:
        self.rows, self.locations = sample_rows(validated), locations
        self.visits = validated[self.rows]

    @cached_property
    def _positions(self) -> pl.DataFrame:
        return (
            self.visits.select("lat", "lng")
            if self.locations is None
            else self.locations.table[self.visits["location"]]
        )

    @cached_property
    def area_resolution(self) -> int | None:
        """The finest H3 resolution, up to 8, at which a map of the extract stays readable; None without positions."""
        if self._positions["lat"].has_nulls():
            return None
        some = evenly(self._positions, 20_000)
        return next((res for res in range(8, 0, -1) if len(index_cells(some, res)[1]) <= _MOST_AREAS), 0)

    @cached_property
    def areas(self) -> tuple[Ids, pl.DataFrame]:
        """Each visit's area, and the table of areas. Places without positions are their own areas."""
        if self.locations is not None and self.area_resolution is None:
            return self.visits["location"].to_numpy(), self.locations.table
        codes, cells = index_cells(self._positions, self.area_resolution or 0)
        return codes, describe_cells(cells)

    def compare(
        self,
        candidate: Generalised,
        place: pl.Series,
        places: pl.DataFrame,
        release: Release,
    ) -> pl.DataFrame:
        """Each visit beside what the candidate shows of it; `pseudonym` is null for one that was removed.

        `place` is each validated visit's row in `places`.
        """
        placed = self.visits.select("person", "datetime", place=place.gather(self.rows))
        # Only the sample's own places are looked at, since there may be millions.
        used = placed["place"].drop_nulls().unique().sort()
        placed, places = placed.with_columns(place=look_up(placed["place"], used), own_place="place"), places[used]
        visits = placed.with_columns(
            *self._positions.select("lat", "lng"),
            *(places[name].gather(placed["place"]).alias(f"shown_{name}") for name in ("lat", "lng")),
            area=self.areas[0],
            bucket=release.buckets(placed["datetime"]),
        )
        kept = candidate.rows(people=self.visits["person"].unique()).rename({"datetime": "bucket"})
        kept = kept.with_columns(place=look_up(candidate.places["place"].gather(kept["place"]), places["place"]))
        return visits.join(kept, ["person", "bucket", "place"], "left", maintain_order="left")


def measure(compared: pl.DataFrame) -> Utility:
    """The utility of a form, from `Yardstick.compare`."""
    same_person, followed = (pl.col(name) == pl.col(name).shift() for name in ("person", "pseudonym"))
    kept, move = pl.col("pseudonym").is_not_null(), same_person & (pl.col("place") != pl.col("place").shift())
    minutes = (pl.col("datetime") - pl.col("bucket")).dt.total_microseconds() / _MINUTE_US
    figures = compared.select(
        people_kept=pl.col("person").filter(kept).n_unique() / pl.col("person").n_unique(),
        visits_kept=kept.mean(),
        moves_kept=followed.fill_null(False).filter(move).mean(),
        displacement_m=distance_m("lat", "lng", "shown_lat", "shown_lng").filter(kept).median(),
        displacement_minutes=minutes.filter(kept).median().fill_null(0),
        areas=pl.col("area").n_unique(),
        areas_lost=pl.col("area").n_unique() - pl.col("area").filter(kept).n_unique(),
    )
    return Utility(**figures.row(0, named=True))
