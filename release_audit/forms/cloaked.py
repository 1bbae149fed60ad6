"""Cloaked trajectories: each visit's rectangle, from the person's frozen partition of a public grid."""

from math import sqrt
from pathlib import Path
from types import MappingProxyType

import h3
import numpy as np
import polars as pl

from release_audit.cloaking.geojson import write_geojson
from release_audit.cloaking.grid import MOST_LATITUDE, Grid
from release_audit.cloaking.partitions import cells_needed, draw_partitions, rectangles
from release_audit.cloaking.promises import LEVELS_COLUMNS, PRIOR_COLUMNS, Odds, as_promised, promised, promises
from release_audit.core.clock import with_iso_times
from release_audit.core.errors import InputError, PolicyError
from release_audit.core.wording import metres
from release_audit.engine.compiled import Floats
from release_audit.engine.numbering import number_rows
from release_audit.forms.form import Placement, Shows
from release_audit.forms.trajectories import Trajectories
from release_audit.ingest.catalogue import read_side_table
from release_audit.places import EDGES, as_places, look_up
from release_audit.settings import Policy, Release
from release_audit.store.files import flush, replacing
from release_audit.workspace import Workspace

_PARTITIONINGS = {
    "crp": "",
    "irp": " Each person has a tiling of their own.",
    "iip": " Each person's private places have rectangles of their own, and other places are single cells.",
}


class Cloaked(Trajectories):
    shows = (Shows.TRACES, Shows.RECTANGLES)
    keys = ("cell_m", "partitioning", "max_location_probability", "privacy_levels", "prior", "pseudonyms", "suppress")
    faults = MappingProxyType({"outside the grid": pl.col("lat").abs() >= MOST_LATITUDE})

    def check(self, work: Workspace) -> None:
        try:
            cells_needed(np.array([work.policy.release.max_location_probability]))
        except InputError as error:
            raise PolicyError(f"[release] {error}") from None

    def place(self, work: Workspace) -> Placement:
        release, visits, odds = work.policy.release, work.validated(), odds_of(work.policy)
        own = read_side_table(release, "privacy_levels", LEVELS_COLUMNS)
        if "south" in visits:  # Another system made these. They are audited as they stand, and all carry the promise.
            made = promises(odds.grid, release.model_copy(update={"partitioning": "crp"}), visits, work.ids(), own)
            codes, rows = number_rows(visits.select(EDGES))
            return Placement(pl.Series(codes), as_places(visits.select(EDGES)[rows]), {"promises": made})
        made = promises(odds.grid, release, visits, work.ids(), own)
        position = (visits[name].to_numpy() for name in ("person", "lat", "lng"))
        boxes = rectangles(odds.grid, _partitions(work, odds.grid, made), *position)
        place, edges = as_promised(odds, visits["person"], boxes, made)
        if place.is_null().all():
            raise PolicyError("No visit's rectangle meets max_location_probability under this prior and these levels.")
        return Placement(place, as_places(edges), {"promises": made})

    def memory(self, work: Workspace) -> pl.DataFrame:
        table = super().memory(work)
        return table.with_columns(promised=levels_of(work, table))

    def write_more(self, folder: Path, table: pl.LazyFrame) -> None:
        write_geojson(with_iso_times(table), folder / "data.geojson")

    def h3_resolution(self, release: Release) -> int:
        area = release.cell_m**2 / release.max_location_probability
        return min(range(16), key=lambda resolution: abs(np.log(h3.average_hexagon_area(resolution, "m^2") / area)))

    def methods(self, policy: Policy) -> tuple[str, str]:
        release, (holds, found) = policy.release, super().methods(policy)
        where = " around a private place" if release.partitioning == "iip" else ""
        return (
            f"{holds} A place is a rectangle. data.geojson has the same rows.{_PARTITIONINGS[release.partitioning]}",
            f"{found} Even where a person's rectangles{where} are intersected, no {metres(release.cell_m)} cell "
            f"is likelier than {release.max_location_probability:g}.",
        )

    def _places(self, policy: Policy) -> str:
        release = policy.release
        return f"{metres(release.cell_m / sqrt(release.max_location_probability))} rectangles ({release.partitioning})"

    def _place_columns(self, policy: Policy) -> dict[str, str]:
        columns = {edge: f"The rectangle's {edge} edge, in degrees." for edge in EDGES}
        return columns | {"east": f"{columns['east']} It is below west across the date line."}


def odds_of(policy: Policy) -> Odds:
    return Odds(Grid(policy.release.cell_m), read_side_table(policy.release, "prior", PRIOR_COLUMNS))


def levels_of(work: Workspace, held: pl.DataFrame) -> Floats:
    """The level promised for each row's `person` and rectangle."""
    return promised(held.select("person", *EDGES), work.load("places", "promises"))


def _partitions(work: Workspace, grid: Grid, made: pl.DataFrame) -> pl.DataFrame:
    """Everyone's partition. It is drawn when the home first sees them under these settings, and never again."""
    release = work.policy.release
    levels = made.unique("person", maintain_order=True)["level"].to_numpy()
    drawn = draw_partitions(grid, release.partitioning, levels, made, np.random.default_rng())
    if release.partitioning == "crp":  # It has no secret, and follows from the policy.
        return drawn
    keys, path = work.person_keys(), work.home.partitions(release)
    frozen = [pl.read_parquet(path.read_bytes())] if path.exists() else []
    everyone = pl.concat([*frozen, drawn.with_columns(keys)]).unique("person", keep="first", maintain_order=True)
    if len(everyone) > sum(map(len, frozen)):
        with replacing(path) as partial:
            everyone.write_parquet(partial)
            flush(partial)
    return everyone[look_up(keys, everyone["person"])]


FORM = Cloaked()
