"""Where loss and risk fall. An area with few people joins its neighbours, so that the report places nobody."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl
from markupsafe import Markup

from release_audit.core.wording import cell_width, percent, share
from release_audit.places import Cells, Geography, describe_cells, index_cells
from release_audit.places.cells import parents_of
from release_audit.places.maps import Mark, draw_map, full_name, own_name, position
from release_audit.settings import Gate

MOST_VISITS = 200_000

_FEWEST_ON_MAP = 10  # people
_MOST_OWN, _MOST_CELLS, _MOST_RANKED = 600, 300, 10
_FINEST, _WIDENINGS, _USUAL = 8, 2, 0.6  # Hexagons start at the finest that takes this share of the visits.
_STEPS = (0, 0.05, 0.1, 0.25, 0.5, 0.75, 1)
_COLOURS = ("#eef2f5", "#ffffb2", "#fed976", "#feb24c", "#fd8d3c", "#f03b20", "#bd0026")


class Area(NamedTuple):
    name: str
    where: str
    visits: float  # its share of all
    lost: float


class Areas(NamedTuple):
    ranked: list[Area]  # those that lose most
    elsewhere: Area | None  # all that is in no area
    loss_map: Markup | None
    risk_map: Markup | None
    fewest: int
    of: str  # visits or trips
    sampled: bool


def fewest_on_map(gate: Gate) -> int:
    return max(gate.crowd, _FEWEST_ON_MAP)


def every(rows: int) -> slice:
    """A sample of so many rows, which is all of them up to `MOST_VISITS`."""
    return slice(None, None, max(rows - 1, 0) // MOST_VISITS + 1)


def areas_of(visits: pl.DataFrame, geography: Geography, gate: Gate, of: str, sampled: bool) -> Areas:
    """`visits` have `person`, `place`, `lat`, `lng`, the share of each that is `lost`, and perhaps a `risk`."""
    fewest, sampled = fewest_on_map(gate), sampled or len(visits) > MOST_VISITS
    rest, found = visits[every(len(visits))], list[dict[str, Any]]()
    total = len(rest)
    if hasattr(geography, "table"):
        own, rest = _gather(rest, "place", fewest, _MOST_OWN)
        found += _described(own, geography)
    if len(rest) and not rest["lat"].has_nulls():
        finest = min(_FINEST, geography.resolution) if isinstance(geography, Cells) else _FINEST
        codes, cells = index_cells(rest, finest)
        rest, widenings = rest.with_columns(cell=cells.gather(codes)), 0
        for level in range(finest, -1, -1):
            rest = rest.with_columns(cell=parents_of(rest["cell"].to_numpy(), level))
            some, left = _gather(rest, "cell", fewest, _MOST_CELLS)
            if widenings or len(left) <= (1 - _USUAL) * total:
                found += _described(some.with_columns(describe_cells(some["cell"])["place"]), Cells(level), bool(found))
                rest, widenings = left, widenings + 1
            if widenings > _WIDENINGS or rest.is_empty():
                break
    worst = sorted((area for area in found if area["lost"] > 0), key=lambda area: (-area["lost"], -area["visits"]))
    worst = worst[:_MOST_RANKED]
    ranked = [Area(full_name(area), _where(area), area["visits"] / total, area["lost"]) for area in worst]
    for rank, area in enumerate(worst, start=1):
        area["rank"] = rank
    most = f"{ranked[0].name} loses most: {share(ranked[0].lost)}." if ranked else "No area on it loses any."
    lost = float(rest["lost"].to_numpy().mean().clip(0, 1)) if len(rest) else 0
    return Areas(
        ranked,
        Area("Elsewhere", "too scattered to place", len(rest) / total, lost) if len(rest) else None,
        _map(found, "lost", f"A map of the share of {of} lost. {most}"),
        _map(found, "risk", "A map of the mean risk of each area's visitors.") if "risk" in visits else None,
        fewest,
        of,
        sampled,
    )


def _gather(visits: pl.DataFrame, by: str, fewest: int, most: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The busiest areas that have enough people, and the visits in none of them."""
    means = pl.col("^(lost|risk)$").mean().round(9).clip(0, 1)
    areas = visits.drop_nulls(by).group_by(by).agg(means, visits=pl.len(), people=pl.n_unique("person"))
    areas = areas.filter(pl.col("people") >= fewest).sort("visits", by, descending=True).head(most)
    return areas, visits.join(areas, by, "anti")


def _described(areas: pl.DataFrame, geography: Geography, around: bool = False) -> Iterator[dict[str, Any]]:
    if len(areas):
        places, shapes = geography.describe(areas["place"])
        for area, place, shape in zip(areas.to_dicts(), places.to_dicts(), shapes, strict=True):
            yield place | area | {"shape": shape, "around": around}


def _where(area: dict[str, Any]) -> str:
    if area["lat"] is None:
        return ""
    if "h3_resolution" not in area:
        return position(area["lat"], area["lng"])
    size = f"{'the quiet rest of ' * area['around']}a {cell_width(area['h3_resolution'])}"
    return f"{size} cell at {position(area['lat'], area['lng'])}"


def _map(areas: list[dict[str, Any]], column: str, alternative: str) -> Markup | None:
    marks = []
    for area in (each for each in reversed(areas) if each["shape"]):
        colour, rank = _COLOURS[bisect_left(_STEPS, area[column] or 0)], area.get("rank") if column == "lost" else None
        mark = Mark(area["shape"], area["lat"], area["lng"], area["visits"], colour, own_name(area), rank)
        marks.append(mark._replace(framed=not area["around"] or "rank" in area))
    key = {f"up to {percent(step)}" if step else "none": colour for step, colour in zip(_STEPS, _COLOURS, strict=True)}
    return Markup(draw_map(marks, alternative, key)) if marks else None
