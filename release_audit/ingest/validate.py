"""An extract's visits: its usable rows within the domain, with their attributes and without repeats."""

from collections.abc import Mapping
from typing import NamedTuple

import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaError, SchemaErrors

from release_audit.core.clock import wall_clock
from release_audit.core.columns import END
from release_audit.core.errors import GateError, InputError
from release_audit.core.values import as_degrees
from release_audit.ingest.attributes import coarsened, of_people
from release_audit.ingest.rows import Rows, usable_rows
from release_audit.ingest.rules import Rules
from release_audit.ingest.shapes import shaped, trip_ids, without_repeats
from release_audit.ingest.steps import START
from release_audit.ingest.taps import is_tap_in
from release_audit.places import EDGES, Locations, centres, has_rectangles, within
from release_audit.settings import Policy, Release


class Validated(NamedTuple):
    visits: pl.DataFrame  # `person` (numbered from 0), `datetime`, the position or `location`, and attributes
    ids: pl.DataFrame  # each person's `uid`
    quarantine: pl.DataFrame  # `part`, `row` and `reason`
    counts: dict[str, int]
    trips: pl.DataFrame | None = None  # unless they are only steps between the visits


def validate_rows(
    raw: pl.DataFrame, policy: Policy, locations: Locations | None, more_faults: Mapping[str, pl.Expr] | None = None
) -> Validated:
    """Where the unit is the trip, each trip stands for a person from here on."""
    settings = policy.input
    if policy.release.bounds and locations is not None and locations.table["lat"].has_nulls():
        raise InputError("With bounds, each place needs a latitude and a longitude. Give them in [release] locations.")
    usable = _usable(raw, policy, locations, more_faults)
    rows = usable.table.drop("part", "row", "ragged", strict=False)
    rows = rows.with_columns(coarsened(rows[name], how) for name, how in policy.attributes.items())
    every, all_trips, counts = shaped(rows, policy)
    inside, trips = _within_domain(usable._replace(table=every), all_trips, policy, locations)
    visits, ids = inside.table, inside.ids
    visits = visits.with_columns(of_people(visits[name], visits["person"]) for name in policy.attributes)
    counts |= {"rows": len(raw), "people": len(usable.ids), "quarantined": len(usable.rejected)}
    if all_trips is None or trips is None:
        counts["outside_domain"] = len(every) - len(visits)
        if policy.attributes:  # Rows may have differed only in a value that has become "unknown".
            visits = without_repeats(visits)
            counts["duplicates"] += len(inside.table) - len(visits)
    else:
        counts |= {"trips": len(all_trips), "outside_domain": len(all_trips) - len(trips)}
        if settings.unit == "trip":
            ids, counts["people"] = trip_ids(visits, trips, locations), len(all_trips)
            visits, trips = _each_alone(visits, trips)
    _check_schema(visits, policy, locations)
    return Validated(visits, ids.to_frame(), usable.rejected, counts, trips)


def _usable(
    raw: pl.DataFrame, policy: Policy, locations: Locations | None, faults: Mapping[str, pl.Expr] | None
) -> Rows:
    rules = Rules.of(policy.input, policy.release.time_precision)
    if has_rectangles(raw):  # A visit is at the centre of its rectangle.
        raw = raw.with_columns(as_degrees(raw[edge]) for edge in EDGES).with_columns(centres())
    if policy.input.kind == "taps":
        raw = raw.drop("tap").with_columns(is_tap_in(raw["tap"], policy.input.tap_values))
    if "uid" not in raw:
        raw, rules = raw.with_row_index("uid"), rules._replace(id_spelling="exact")
    return usable_rows(raw, rules, locations, faults)


def _within_domain(
    rows: Rows, trips: pl.DataFrame | None, policy: Policy, locations: Locations | None
) -> tuple[Rows, pl.DataFrame | None]:
    """A trip belongs to the period in which it starts, and needs both its ends within the bounds."""
    if trips is None:
        return in_domain(rows, policy.release, locations), None
    if trips.is_empty():
        raise InputError("The extract has no trips. Check shape and max_gap under [input].")
    bounded = _in_bounds(rows.table, policy.release, locations)
    inside = bounded & in_period(rows.table["datetime"], policy.release)
    if not inside.all():
        trips = trips.filter(inside.gather(trips[START]) & bounded.gather(trips[END]))
    if policy.input.kind == "trips" or policy.input.unit == "trip" or trips.is_empty():
        inside = pl.repeat(2 * len(trips) == len(inside) and policy.input.kind == "trips", len(inside), eager=True)
    if not inside.all():
        inside = inside.scatter(trips[START], True).scatter(trips[END], True)
        renumbered = inside.cum_sum() - 1
        trips = trips.with_columns(renumbered.gather(trips[end]).alias(end) for end in (START, END))
    return _only(rows, inside), trips


def in_domain(rows: Rows, release: Release, locations: Locations | None) -> Rows:
    """The rows within the bounds and the period."""
    return _only(rows, _in_bounds(rows.table, release, locations) & in_period(rows.table["datetime"], release))


def in_period(times: pl.Series, release: Release) -> pl.Series:
    if release.period is None:
        return pl.repeat(True, len(times), eager=True)
    return wall_clock(times).is_between(*release.period, closed="left")


def _in_bounds(table: pl.DataFrame, release: Release, locations: Locations | None) -> pl.Series:
    if not release.bounds:
        return pl.repeat(True, len(table), eager=True)
    return (
        (table if locations is None else locations.table[table["location"]]).select(within(release.bounds)).to_series()
    )


def _only(rows: Rows, inside: pl.Series) -> Rows:
    if not inside.any():
        raise InputError(
            "No row lies within the bounds and period under [release] in the policy. "
            "If it should, latitude and longitude may be swapped: set lat_col and lng_col under [input]."
        )
    return rows.only(inside)


def _each_alone(visits: pl.DataFrame, trips: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each trip with two visits of its own, under its own number."""
    number, ends = pl.int_range(len(trips), dtype=pl.UInt32, eager=True), pl.concat([trips[START], trips[END]])
    if len(ends) != len(visits) or not ends.is_sorted():
        visits = visits[ends]
    numbered = trips.with_columns(number.alias(START), (number + len(trips)).alias(END))
    return visits.with_columns(person=pl.concat([number, number], rechunk=True)), numbered


def _check_schema(visits: pl.DataFrame, policy: Policy, locations: Locations | None) -> None:
    """The contract that every later step relies on: these columns alone, typed, complete and in range."""
    columns = {"person": pa.Column(pl.UInt32), "datetime": pa.Column(pl.Datetime("us", policy.input.timezone))}
    columns |= {name: pa.Column(visits[name].dtype) for name in policy.attributes}
    columns |= {edge: pa.Column(pl.Float64) for edge in EDGES if edge in visits}
    if locations is None:
        columns["lat"] = pa.Column(pl.Float64, pa.Check.in_range(-90, 90))
        columns["lng"] = pa.Column(pl.Float64, pa.Check.in_range(-180, 180))
    else:
        columns["location"] = pa.Column(pl.UInt32, pa.Check.lt(len(locations)))
    try:
        pa.DataFrameSchema(columns, strict=True).validate(visits)
        return
    except (SchemaError, SchemaErrors):
        pass  # pandera's message quotes rows, so it is not even chained.
    raise GateError("The validated rows break their schema, which is a fault in release-audit.")
