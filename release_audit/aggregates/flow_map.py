"""A map of published flows, as SVG. The recipient's folder and the report have the same one."""

import polars as pl

from release_audit.core.wording import counted
from release_audit.places import Geography
from release_audit.places.maps import Flow, Mark, draw_map, full_name, own_name

_MOST_FLOWS, _MOST_PLACES = 40, 600
_SHADES = ("#fff7e3", "#fee9b5", "#fdd384", "#f6b355")
_ENDS = ("origin", "destination")


def flow_map(flows: pl.DataFrame, geography: Geography, unit: str = "trips") -> str | None:
    """From the `trips` between each `origin` and `destination`. None if the places have no positions."""
    flows = _among_places(flows, geography)
    ends = flows.unpivot(list(_ENDS), index="trips", value_name="place").group_by("place").agg(pl.sum("trips"))
    links = _busiest(flows, _MOST_FLOWS)
    linked = pl.concat(links[_ENDS]).to_list()
    ends = ends.sort("trips", "place", descending=True)
    ends = ends.filter(pl.col("place").is_in(linked) | (pl.int_range(pl.len()) < _MOST_PLACES))
    if ends.is_empty():
        return None
    places, shapes = geography.describe(ends["place"])
    if places["lat"].has_nulls():
        return None
    most, number = ends["trips"][0], {place: row for row, place in enumerate(ends["place"])}
    marks = []
    for place, shape, trips in zip(places.iter_rows(named=True), shapes, ends["trips"], strict=True):
        shade, framed = _SHADES[int(3.99 * (trips / most) ** 0.5)], not linked or place["place"] in linked
        marks.append(Mark(shape, place["lat"], place["lng"], trips, shade, own_name(place), framed=framed))
    drawn = [Flow(number[origin], number[destination], trips) for origin, destination, trips in links.iter_rows()]
    note, alternative = "No flow leaves its place.", f"A map of the places where {unit} start and end."
    if drawn:
        note = f"Arrows are the {counted(len(drawn), 'busiest flow')} between two places, in {unit}."
        origin, destination, trips = busiest_flows(links, geography, 1)[0]
        alternative = f"A map of flows. The busiest has {trips:,.0f} {unit}, from {origin} to {destination}."
    return draw_map(marks, alternative, {}, drawn, f"{note} Darker places have more starts and ends.")


def busiest_flows(flows: pl.DataFrame, geography: Geography, most: int) -> list[tuple[str, str, float]]:
    """Between two places, by their names."""
    if (links := _busiest(_among_places(flows, geography), most)).is_empty():
        return []
    origins, destinations = (map(full_name, geography.describe(links[end])[0].iter_rows(named=True)) for end in _ENDS)
    return list(zip(origins, destinations, links["trips"], strict=True))


def _among_places(flows: pl.DataFrame, geography: Geography) -> pl.DataFrame:
    return flows.select(*_ENDS, "trips").filter(pl.col("trips") > 0, *(geography.has(flows[end]) for end in _ENDS))


def _busiest(flows: pl.DataFrame, most: int) -> pl.DataFrame:
    between = flows.filter(pl.col("origin") != pl.col("destination"))
    return between.top_k(most, by=["trips", *_ENDS]).sort("trips", *_ENDS, descending=True)
