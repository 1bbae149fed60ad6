"""Cloaked trajectories: each visit's rectangle, from the person's frozen partition of a public grid."""

from collections.abc import Iterable
from math import floor, sqrt
from pathlib import Path
from types import MappingProxyType

import h3
import numpy as np
import polars as pl

from release_audit.cloaking.geojson import write_geojson
from release_audit.cloaking.grid import MOST_LATITUDE, Grid
from release_audit.cloaking.partitions import cells_needed, freeze_partitions, rectangles
from release_audit.cloaking.promises import LEVELS_COLUMNS, PRIOR_COLUMNS, Odds, as_promised, promises
from release_audit.cloaking.settings import Cloaking
from release_audit.core.clock import with_iso_times
from release_audit.core.columns import END
from release_audit.core.errors import InputError, PolicyError
from release_audit.core.wording import between, metres, percent, share
from release_audit.forms.screening import by_purpose
from release_audit.forms.study import Lines, Proposal, Study
from release_audit.forms.trajectories import Traces
from release_audit.forms.values import Extract, Placed, Shows
from release_audit.forms.words import Words
from release_audit.ingest.catalogue import read_side_table
from release_audit.places import EDGES, Geography, Locations, Rectangles, as_places, has_rectangles
from release_audit.settings import Policy, Pseudonymous

_PARTITIONINGS = {
    "crp": "",
    "irp": " Different people's rectangles may overlap.",
    "iip": " Only a person's private places are sure to have a large one.",
}


class CloakedSettings(Pseudonymous, Cloaking):
    pass


class Cloaked(Traces[CloakedSettings]):
    settings = CloakedSettings
    shows = (Shows.TRACES, Shows.RECTANGLES)
    faults = MappingProxyType({"outside the grid": pl.any_horizontal(pl.col(f"^({END})?lat$").abs() >= MOST_LATITUDE)})

    def check(self, policy: Policy[CloakedSettings]) -> None:
        try:
            cells_needed(np.array([policy.release.max_location_probability]))
        except InputError as error:
            raise PolicyError(f"[release] {error}") from None

    def geography(self, policy: Policy[CloakedSettings], locations: Locations | None) -> Rectangles:
        release = policy.release
        large, cells = f"rectangles of {_fewest_cells(release):,} or more", f"cells of {metres(release.cell_m)}"
        if release.partitioning == "iip":
            return Rectangles(f"{cells}, with {large} around private places (iip)")
        return Rectangles(f"{large} {cells} ({release.partitioning})")

    def freezes(self, release: CloakedSettings) -> str | None:
        """A common tiling has no secret, and follows from the policy."""
        kind = f"{release.partitioning}-{release.cell_m:.12g}-{release.max_location_probability:.12g}"
        return None if release.partitioning == "crp" else f"partitions-{kind}"

    def place(
        self, extract: Extract, policy: Policy[CloakedSettings], frozen: pl.DataFrame | None
    ) -> Placed[CloakedSettings]:
        release, visits, geography = policy.release, extract.visits, self.geography(policy, None)
        odds, own = odds_of(release), read_side_table(release, "privacy_levels", LEVELS_COLUMNS)
        if has_rectangles(visits):  # Another system's. They are audited as they stand, and all carry the promise.
            made = promises(odds.grid, release.model_copy(update={"partitioning": "crp"}), visits, extract.ids, own)
            return Placed(extract, policy, geography, *geography.locate(visits), {"promises": made})
        made = promises(odds.grid, release, visits, extract.ids, own)
        people = extract.person_keys() if self.freezes(release) else extract.ids
        frozen, partitions = freeze_partitions(frozen, people, odds.grid, release.partitioning, made)
        boxes = rectangles(odds.grid, partitions, *(visits[name].to_numpy() for name in ("person", "lat", "lng")))
        place, edges = as_promised(odds, visits["person"], boxes, made)
        if place.is_null().all():
            raise PolicyError("No visit's rectangle meets max_location_probability under this prior and these levels.")
        return Placed(extract, policy, geography, place, as_places(edges), {"promises": made}, frozen)

    def propose(self, study: Study, policy: Policy[CloakedSettings]) -> Iterable[Proposal]:
        """To a steward who cloaks: the best balance as a common tiling, or every purpose for given rectangles."""
        given = has_rectangles(study.extract.visits)

        def tiled(lines: Lines) -> Lines:
            area = h3.average_hexagon_area(lines.pop("h3_resolution"), "m^2") * policy.release.max_location_probability
            cell_m = int(min(max(float(f"{sqrt(area):.2g}"), 1), 10_000))
            return lines if given else {"partitioning": "crp", "cell_m": cell_m} | lines

        if isinstance(study.policy.release, Cloaking):
            for purpose, tries in list(by_purpose(study.screened, policy.gate))[: None if given else 1]:
                yield Proposal(f"{purpose}, cloaked", [*map(tiled, tries)])

    def write_more(
        self, folder: Path, table: pl.LazyFrame, policy: Policy[CloakedSettings], places: Geography
    ) -> dict[str, str]:
        write_geojson(with_iso_times(table), folder / "data.geojson")
        return {"data.geojson": "The same rows, as polygons."}

    def words(self, table: pl.LazyFrame, policy: Policy[CloakedSettings], places: Geography) -> Words:
        """Sizes are those of the rows: another system may have made them, and most may be single cells."""
        shown, cell_m = table.group_by(EDGES).len().collect(), policy.release.cell_m
        cells, rows = Grid(cell_m).size(shown), shown["len"].to_numpy()
        sizes = between(*(f"{round(size, 1):,g}" for size in (cells.min(), cells.max())))
        name = f"rectangles of {sizes} cell{'s' * (sizes != '1')} of {metres(cell_m)}"
        if single := rows[cells <= 1].sum() / rows.sum():
            name += f" ({share(single)} of rows are no larger than a cell)"
        else:
            usual = np.quantile(cells, 0.5, weights=rows, method="inverted_cdf")
            name += f" (typically {metres(cell_m * sqrt(usual))} across)"
        words = super().words(table, policy, Rectangles(name))
        return words._replace(holds=f"{words.holds} The table has {name}.")

    def biases(self, policy: Policy[CloakedSettings]) -> list[str]:
        spread = "A visit may be anywhere in its rectangle, so spreading it evenly flattens the busy spots."
        return [spread, *super().biases(policy)]

    def methods(self, policy: Policy[CloakedSettings]) -> tuple[str, str]:
        release, (holds, found) = policy.release, super().methods(policy)
        where = " around a private place" if release.partitioning == "iip" else ""
        left = f"{_fewest_cells(release):,} or more cells of {metres(release.cell_m)} are left"
        if release.prior:
            left += f", of which none has over {percent(release.max_location_probability)} of the publisher's weights"
        return (
            f"{holds} A place is a rectangle.{_PARTITIONINGS[release.partitioning]}",
            f"{found} Even where a person's rectangles{where} are intersected, {left}. Those cells are not equally "
            "likely: someone who knows the busy spots may often guess the right one.",
        )


def _fewest_cells(release: Cloaking) -> int:
    return floor(1 / release.max_location_probability + 1e-9)


def odds_of(release: Cloaking) -> Odds:
    return Odds(Grid(release.cell_m), read_side_table(release, "prior", PRIOR_COLUMNS))


FORM = Cloaked()
