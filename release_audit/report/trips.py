"""Measures what the report shows of a table of trips."""

from typing import Any, cast

import polars as pl
from markupsafe import Markup

from release_audit.aggregates.flow_map import flow_map
from release_audit.aggregates.settings import TripSettings
from release_audit.aggregates.trips.estimate import plain_flows
from release_audit.attackers.candidate import Candidate
from release_audit.core.wording import share
from release_audit.engine.shards import Runner
from release_audit.store.verdict import Verdict
from release_audit.suggest.findings import Suggestions


def context(candidate: Candidate, verdict: Verdict, _suggested: Suggestions | None, _runner: Runner) -> dict[str, Any]:
    table, size, geography = candidate.table, verdict.candidate, candidate.source.geography
    found = {"kept": f"{share(size['trips_shown'] / size['trips'])} of trips", "fineness": None, "flow_map": None}
    if table.is_empty():
        return found
    ladder, trips = candidate.source.in_space.places, table["trips"]
    finest = [ladder.read(table[end])["rung"] == 0 for end in ("origin", "destination")]
    hours = table.select((pl.col("until") - pl.col("datetime")).dt.total_minutes() / 60).to_series()
    shown = {
        "Both ends at their finest": finest[0] & finest[1],
        "One end at its finest": finest[0] ^ finest[1],
        "Within an hour": hours <= 1,
        "Within four hours": hours <= 4,
        "Within a day": hours <= 25,
    }
    drawn = flow_map(plain_flows(table, geography, cast(TripSettings, candidate.policy.release)), geography)
    fineness = {label: int(trips.filter(rows).sum()) / int(trips.sum()) for label, rows in shown.items()}
    return found | {"fineness": fineness, "flow_map": drawn and Markup(drawn)}
