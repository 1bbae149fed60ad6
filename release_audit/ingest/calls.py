"""A caller's frame and keyword arguments, checked as an extract and a policy are."""

from collections.abc import Mapping
from typing import Any, Generic, NamedTuple

import polars as pl

from release_audit.core.frames import UserFrame
from release_audit.core.values import as_text
from release_audit.ingest.catalogue import catalogue_in
from release_audit.ingest.dating import completed
from release_audit.ingest.frames import pick
from release_audit.ingest.read import wanted_columns
from release_audit.ingest.rules import Rules
from release_audit.ingest.validate import validate_rows
from release_audit.places import Locations
from release_audit.settings import Policy
from release_audit.settings.checking import settings_as_policy
from release_audit.settings.policy import R


class Call(NamedTuple, Generic[R]):
    frame: UserFrame
    policy: Policy[R]
    locations: Locations | None
    visits: pl.DataFrame  # validated
    ids: pl.Series  # each person's


def policy_of(settings: Mapping[str, Any], kind: type[R]) -> Policy[R]:
    """`settings` are keys of [input] and [release]. A call has no quarantine to list bad rows in, so it allows none."""
    return settings_as_policy({**settings, "max_quarantined_share": settings.get("max_quarantined_share") or 0.0}, kind)


def read_call(traj: Any, settings: Mapping[str, Any], kind: type[R]) -> Call[R]:
    """Among the `settings`, `locations` is a catalogue."""
    frame, keys = UserFrame(traj, "traj"), dict(settings)
    locations = keys.pop("locations", None)
    if locations is not None:
        table = locations.table.with_columns(as_text(locations.table["place"]))
        locations = Locations(table.select("place") if table["lat"].has_nulls() else table)
    policy = policy_of(keys, kind)
    picked = pick(frame, wanted_columns(policy, locations is not None or policy.own_places))
    raw = completed(picked, Rules.of(policy.input, policy.release.time_precision))
    if locations is None and policy.own_places:
        locations = catalogue_in(raw)
    visits, ids, _, _ = validate_rows(raw, policy, locations)
    return Call(frame, policy, locations, visits, ids["uid"])
