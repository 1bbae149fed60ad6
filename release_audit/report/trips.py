"""Measures what the report shows of a table of trips."""

from typing import Any, cast

import numpy as np

from release_audit.aggregates.settings import TripSettings
from release_audit.aggregates.trips.estimate import plain_flows
from release_audit.attackers.candidate import Candidate
from release_audit.engine.shards import Runner
from release_audit.forms.trips import is_finest, window_minutes
from release_audit.report import published
from release_audit.report.areas import MOST_VISITS, areas_of, every
from release_audit.report.plain import Kept
from release_audit.store.verdict import Verdict
from release_audit.suggest.findings import Suggestions


def context(candidate: Candidate, verdict: Verdict, _suggested: Suggestions | None, _runner: Runner) -> dict[str, Any]:
    table, source = candidate.table, candidate.source
    space, geography, trips = source.in_space, source.geography, table["trips"]
    some, counted = every(len(space)), candidate.trip_rows[1] if len(table) else np.zeros(len(space), np.bool_)
    starts = source.places[space.origin[some]].with_columns(person=space.person[some], lost=1.0 - counted[some])
    found: dict[str, Any] = {
        "kept": Kept(int(trips.sum()) / len(candidate.extract.travel.trips), "trips"),
        "areas": areas_of(starts, geography, candidate.policy.gate, "trips", len(space) > MOST_VISITS),
        "fineness": None,
    }
    if table.is_empty():
        return found
    finest, minutes = [is_finest(table[end], geography) for end in ("origin", "destination")], window_minutes(table)
    shown = {
        "Both ends at their finest": finest[0] & finest[1],
        "One end at its finest": finest[0] ^ finest[1],
        "Both ends in wider places": ~finest[0] & ~finest[1],
        "In a window of an hour or less": minutes <= 60,
        "Of four hours or less": minutes <= 4 * 60,
        "Of a day or less": minutes <= 25 * 60,
    }
    found["fineness"] = {label: int(trips.filter(rows).sum()) / int(trips.sum()) for label, rows in shown.items()}
    if published.may_be_drawn(candidate, verdict):
        flows = plain_flows(table, geography, cast(TripSettings, candidate.policy.release))
        caption = "Flows over the whole period, as a recipient can estimate them from the rows."
        found["busiest"] = published.of_flows(flows, geography, caption)
    return found
