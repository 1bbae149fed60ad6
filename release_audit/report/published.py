"""Maps of an aggregate's own figures."""

from bisect import bisect_left
from typing import NamedTuple

import polars as pl
from markupsafe import Markup

from release_audit.aggregates.flow_map import busiest_flows, flow_map
from release_audit.aggregates.released import FIGURE
from release_audit.attackers.candidate import Candidate
from release_audit.core.wording import counted
from release_audit.forms.values import Shows
from release_audit.places import Geography
from release_audit.places.maps import Mark, draw_map, full_name, own_name
from release_audit.places.svg import round_below
from release_audit.report.areas import fewest_on_map
from release_audit.store.verdict import Verdict

_MOST_PLACES, _MOST_LISTED = 900, 8
_BLUES = ("#eff3ff", "#bdd7e7", "#6baed6", "#3182bd", "#08519c")


class Busiest(NamedTuple):
    drawn: Markup | None
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    caption: str


def may_be_drawn(candidate: Candidate, verdict: Verdict) -> bool:
    """A blocked table may have rows of a few people, whom a map would place."""
    private = Shows.NOISY_COUNTS in candidate.shows
    safe = verdict.passed or private or candidate.defence.min_count >= fewest_on_map(candidate.policy.gate)
    return safe and not candidate.table.is_empty()


def of_flows(flows: pl.DataFrame, geography: Geography, caption: str, unit: str = "trips") -> Busiest:
    """From the `trips` between each `origin` and `destination`."""
    rows = [(*ends, f"{trips:,.0f}") for *ends, trips in busiest_flows(flows, geography, _MOST_LISTED)]
    drawn = flow_map(flows, geography, unit)
    return Busiest(Markup(drawn) if drawn else None, ("From", "To", f">{unit.capitalize()}"), rows, caption)


def of_places(table: pl.DataFrame, geography: Geography) -> Busiest:
    """Each place by its highest figure, which is a number of people where a sum is not."""
    unit = "trips" if "trips" in table else "people"
    peaks = table.group_by("place").agg(peak=FIGURE.max()).sort("peak", "place", descending=True)
    some, marks = peaks.head(_MOST_PLACES), []
    places, shapes = geography.describe(some["place"])
    highest, described = some["peak"][0], places.to_dicts()
    steps = sorted({int(round_below(highest / part)) for part in (1.5, 4, 10, 25) if highest >= part})
    colours = _BLUES[-len(steps) - 1 :]
    labels = [f"up to {step:,}" for step in (*steps, highest)]
    for place, shape, peak in zip(described, shapes, some["peak"], strict=True):
        if shape:
            colour = colours[bisect_left(steps, peak)]
            marks.append(Mark(shape, place["lat"], place["lng"], max(peak, 0), colour, own_name(place)))
    rows = [(full_name(described[rank]), f"{peak:,}") for rank, peak in enumerate(some["peak"][:_MOST_LISTED])]
    note = f"The {len(some):,} busiest of {counted(len(peaks), 'place')}." if len(some) < len(peaks) else ""
    alternative = f"A map of the table's places. The highest figure is {rows[0][1]} {unit}, at {rows[0][0]}."
    key = dict(zip(labels, colours, strict=True))
    drawn = Markup(draw_map(marks[::-1], alternative, key, (), note)) if marks else None
    return Busiest(drawn, ("Place", f">{unit.capitalize()}"), [*rows], f"Each place's highest figure, in {unit}.")
