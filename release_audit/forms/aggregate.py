"""What every aggregate form shares: its kinds of place, its typical days, and the files that name its places."""

import json
from pathlib import Path
from typing import TypeVar

import polars as pl

from release_audit.aggregates.settings import Aggregate, Private
from release_audit.core.values import FORMULA
from release_audit.core.wording import percent
from release_audit.forms.form import Form
from release_audit.forms.words import named_in
from release_audit.places import Geography, Locations
from release_audit.settings import Gate, Policy

A = TypeVar("A", bound=Aggregate)


class AggregateForm(Form[A]):
    def geography(self, policy: Policy[A], locations: Locations | None) -> Geography:
        return policy.release.geography(locations)

    def write_more(self, folder: Path, table: pl.LazyFrame, policy: Policy[A], places: Geography) -> dict[str, str]:
        return write_places(folder, named_in(table), places)

    def biases(self, policy: Policy[A]) -> list[str]:
        biases = []
        if isinstance(policy.release, Private):
            biases.append("Noise matters most to small figures. Add up several places or times before you compare any.")
            if policy.input.unit == "person":
                biases.append("What one person can add is capped, so the most active people may weigh too little.")
        if policy.release.typical:
            biases.append("Dates of one kind are pooled, so holidays and other unusual days are mixed with the rest.")
        return biases


def write_places(
    folder: Path, names: pl.Series, places: Geography, within: pl.DataFrame | None = None
) -> dict[str, str]:
    table, shapes = places.describe(names)
    table = table if within is None else table.join(within, "place", "left", maintain_order="left")
    features = [
        {"type": "Feature", "properties": properties, "geometry": shape}
        for properties, shape in zip(table.iter_rows(named=True), shapes, strict=True)
    ]
    (folder / "places.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8")
    # A spreadsheet would run a name such as =SUM(A1).
    table.with_columns(pl.selectors.string().str.replace(FORMULA, "'${1}")).write_csv(folder / "places.csv")
    return {"places.csv": "Each place, with any name and position.", "places.geojson": "The same, with its geometry."}


def describe_figure(policy: Policy[Aggregate], more: str = "") -> dict[str, str]:
    """The column of people or trips, and those of typical days."""
    pooled = ", on any of the pooled dates" * bool(policy.release.typical)
    figure = {"trips": "Trips"} if policy.input.unit == "trip" else {"people": "Distinct people"}
    return {name: f"{text}{pooled}{more}." for name, text in figure.items()} | describe_days(policy)


def describe_membership(gate: Gate, unit: str) -> str:
    return (
        f"Shown this table with and without a known {unit}, the strongest of those attacks picks the right one at most "
        f"{percent(gate.person_auc_limit)} of the time, and at most {percent(gate.max_membership_auc)} on average over "
        "the most exposed, where a coin gets 50%. This is not differential privacy."
    )


def describe_steps(policy: Policy[Aggregate]) -> list[str]:
    """The bias of trips that were not recorded as such."""
    steps = "A trip is the step from one record of a person to their next, so stops in between are missed."
    return [steps] * (not policy.input.has_ends)


def describe_days(policy: Policy[Aggregate]) -> dict[str, str]:
    if not policy.release.typical:
        return {}
    return {
        "day": "The kind of day. Its dates are pooled, and the date in `datetime` stands for them all.",
        "dates": "How many dates of the period are pooled.",
    }
