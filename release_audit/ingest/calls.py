"""A caller's frame and keyword arguments, checked as an extract and a policy are."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple

import polars as pl

from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.core.values import as_text
from release_audit.ingest.catalogue import catalogue_in
from release_audit.ingest.dating import completed
from release_audit.ingest.frames import pick
from release_audit.ingest.read import wanted_columns
from release_audit.ingest.recognise import is_settled, keys_for
from release_audit.ingest.rows import usable_rows
from release_audit.ingest.rules import Rules
from release_audit.ingest.stays import stays_in
from release_audit.ingest.steps import Travel
from release_audit.ingest.validate import validate_rows
from release_audit.places import Locations
from release_audit.settings import Policy, Release
from release_audit.settings.checking import settings_as_policy
from release_audit.settings.policy import R


class Call(NamedTuple, Generic[R]):
    frame: UserFrame
    policy: Policy[R]
    locations: Locations | None
    visits: pl.DataFrame  # validated
    ids: pl.Series  # each person's
    travel: Travel


def policy_of(settings: Mapping[str, Any], kind: type[R], sections: Sequence[str] = ()) -> Policy[R]:
    """`settings` are keys of [input] and [release]. A call has no quarantine to list bad rows in, so it allows none."""
    strictly = {**settings, "max_quarantined_share": settings.get("max_quarantined_share") or 0.0}
    return settings_as_policy(strictly, kind, sections)


def read_call(traj: Any, settings: Mapping[str, Any], kind: type[R], sections: Sequence[str] = ()) -> Call[R]:
    """Among the `settings`, `locations` is a catalogue."""
    frame, keys = UserFrame(traj, "traj"), dict(settings)
    locations = keys.pop("locations", None)
    if locations is not None:
        table = locations.table.with_columns(as_text(locations.table["place"]))
        locations = Locations(table.select("place") if table["lat"].has_nulls() else table)
    policy = policy_of(keys, kind, sections)
    if not is_settled(policy.input):
        policy = policy.with_input(**keys_for(partial(pick, frame), policy.input))
    picked = pick(frame, wanted_columns(policy, locations is not None or policy.own_places))
    raw = completed(picked, Rules.of(policy.input, policy.release.time_precision))
    if locations is None and policy.own_places:
        locations = catalogue_in(raw)
    found = validate_rows(raw, policy, locations)
    return Call(
        frame, policy, locations, found.visits, found.ids["uid"], Travel(found.visits, found.trips, policy.input)
    )


def find_stays(traj: Any, **settings: Any) -> Any:
    """The stays in dense positions: `uid`, `datetime`, `until`, `lat` and `lng`. `settings` are keys of [input]."""
    frame, policy = UserFrame(traj, "traj"), policy_of(settings | {"shape": "gps"}, Release)
    if policy.release != Release() or policy.input.unit != "person" or policy.input.max_gap:
        raise InputError("find_stays takes only the keys of [input] that say how to read points, and what a stay is.")
    rules, picked = Rules.of(policy.input, "second"), pick(frame, wanted_columns(policy, own_places=False))
    points, _, id_rows, _ = usable_rows(completed(picked, rules), rules, None)
    stays, times = stays_in(points, policy.input.stay_m, policy.input.stay_minutes), points["datetime"]
    found = stays.select(datetime=times.gather(stays["first"]), until=times.gather(stays["last"]), lat="lat", lng="lng")
    return frame.result(picked.columns["uid"], id_rows[points["person"].gather(stays["first"]).to_numpy()], found)
