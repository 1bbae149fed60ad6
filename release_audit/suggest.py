"""Searches for forms that would pass, and says what each costs.

Every form is screened by a quick estimate of what suppression would keep. The best for each
purpose is then built and put before the real attackers, since H3 cells do not nest and risk
does not always fall as a form gets coarser.
"""

import json
from collections.abc import Callable, Iterator
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from release_audit.attacks import knowledge
from release_audit.attacks.engine.shards import Runner
from release_audit.errors import UnfinishedError
from release_audit.gate.attackers import ATTACKERS
from release_audit.gate.attackers.trial import Earlier, Trial
from release_audit.gate.results import Result, too_little_kept
from release_audit.places import Locations
from release_audit.policy import Policy, Release
from release_audit.precision import start_of_bucket
from release_audit.protections.generalise import Generalised, assign_places, generalise
from release_audit.protections.grouping import group_identical
from release_audit.protections.suppression import protect
from release_audit.protections.utility import SAMPLE_PEOPLE, Utility, Yardstick, measure, sample_people

_PRECISIONS = ("15m", "hour", "6h", "day", "week", "month", "year")
_PSEUDONYMS = ("per_release", "per_week", "per_day")
_KEYS = ("h3_resolution", "time_precision", "pseudonyms", "suppress")
_FINEST = 10
_FEWEST_PLACE_BITS = 1  # below this, a form puts nearly everyone in one place
_TRIES = 3  # forms to build for one purpose before giving it up


class Suggestion(BaseModel):
    purposes: list[str]
    release: dict[str, Any]
    policy_lines: str
    rows: int
    max_risk: float
    mean_risk: float
    utility: Utility


class Estimate(BaseModel):
    """A screened form. It has not faced the attackers."""

    h3_resolution: int
    time_precision: str
    pseudonyms: str
    rows_kept: float
    place_bits: float
    detail: float
    buckets: int

    def form(self, suppress: bool) -> dict[str, Any]:
        return self.model_dump(include={"h3_resolution", "time_precision", "pseudonyms"}) | {"suppress": suppress}


class Suggestions(BaseModel):
    extract: str
    policy_sha256: str  # as `premises` gives it
    suggestions: list[Suggestion]
    screened: list[Estimate]


class _Purpose(NamedTuple):
    name: str
    merit: Callable[[Estimate], Any]
    admits: Callable[[Estimate], bool] = lambda form: True
    suppress: bool = True


_PURPOSES = (
    _Purpose("best balance", lambda form: (form.rows_kept >= 0.5, form.detail)),
    _Purpose("finest places", lambda form: (form.rows_kept >= 0.5, form.h3_resolution, form.detail)),
    _Purpose("finest times", lambda form: (form.rows_kept >= 0.5, form.buckets, form.detail)),
    _Purpose(
        "whole traces",
        lambda form: (form.rows_kept >= 0.5, form.detail),
        lambda form: form.pseudonyms == "per_release",
    ),
    _Purpose("most visits", lambda form: form.detail, lambda form: form.rows_kept >= 0.9),
    _Purpose("nothing removed", lambda form: form.detail, lambda form: form.rows_kept == 1, suppress=False),
)


def premises(policy: Policy) -> str:
    """A digest of all that suggestions depend on: the policy, less the keys that they set."""
    return policy.with_release(**{key: Release.model_fields[key].default for key in _KEYS}).sha256


def suggest_forms(
    extract: str,
    validated: pl.DataFrame,
    policy: Policy,
    locations: Locations | None,
    earlier: Earlier | None,
    progress: Callable[[str, float], None],
) -> Suggestions:
    people = validated["person"].n_unique()
    screened = list(_screen(validated, people, policy, locations, progress))
    useful = [form for form in screened if form.rows_kept >= max(policy.gate.min_kept_share, 1e-9)]
    useful = [form for form in useful if form.place_bits >= _FEWEST_PLACE_BITS] or useful
    yardstick = Yardstick(sample_people(validated), locations)
    built: dict[str, Suggestion | None] = {}
    for done, purpose in enumerate(_PURPOSES):
        progress("auditing the best forms", done / len(_PURPOSES))
        for estimate in sorted(filter(purpose.admits, useful), key=purpose.merit, reverse=True)[:_TRIES]:
            form = estimate.form(purpose.suppress)
            if str(form) not in built:
                built[str(form)] = _audit(validated, policy, form, yardstick, earlier)
            if suggestion := built[str(form)]:
                suggestion.purposes.append(purpose.name)
                break
    found = [suggestion for suggestion in built.values() if suggestion]
    return Suggestions(extract=extract, policy_sha256=premises(policy), suggestions=found, screened=screened)


def _screen(
    validated: pl.DataFrame,
    people: int,
    policy: Policy,
    locations: Locations | None,
    progress: Callable[[str, float], None],
) -> Iterator[Estimate]:
    """Estimate each distinct form. A large extract is screened on a sample, with crowds scaled to match."""
    crowd = max(policy.gate.crowd, ceil(0.5 / policy.gate.linkage_limit))
    share = min(1, max(SAMPLE_PEOPLE / people, 3 / crowd))
    sample, crowd = sample_people(validated, ceil(share * people)), round(share * crowd)
    precisions: dict[int, str] = {}  # by their number of buckets; of two that make the same, the finer says more
    for precision in (*_PRECISIONS, policy.release.time_precision):
        precisions.setdefault(start_of_bucket(sample["datetime"], precision).n_unique(), precision)
    own = policy.release.h3_resolution
    resolutions = [own] if locations else sorted({own, *range(_FINEST + 1)}, reverse=True)
    for done, resolution in enumerate(resolutions):
        progress("screening forms", done / len(resolutions))
        placed, places = assign_places(sample, resolution, locations)
        for buckets, precision in precisions.items():
            seen = set()
            for pseudonyms in _PSEUDONYMS:
                form = {"h3_resolution": resolution, "time_precision": precision, "pseudonyms": pseudonyms}
                generalised = generalise(placed, places, Release.model_validate(form), policy.sensitive_column)
                if len(generalised.visits.places) not in seen:
                    seen.add(len(generalised.visits.places))
                    yield Estimate.model_validate(form | {"buckets": buckets} | _estimate(generalised, crowd))
        if len(places) == 1:
            break


def _estimate(generalised: Generalised, crowd: int) -> dict[str, float]:
    """A kept visit tells as many bits as its place, or its time, is rare; a kept move tells its place once more."""
    visits = generalised.visits
    kept = group_identical(knowledge.location_time(visits).facts, crowd, tries=2)
    place, profile = visits.places.item[kept], visits.places.profile_of_items()[kept]
    place_bits, time_bits = (
        np.log2(len(kept) / np.bincount(codes).clip(1))[codes[kept]] for codes in (visits.places.item, visits.time)
    )
    moves = (profile[1:] == profile[:-1]) & (place[1:] != place[:-1])
    where = (place_bits.sum() + place_bits[1:][moves].sum()) / len(kept)
    # A product, because times without places are no mobility data, however fine.
    return {"rows_kept": kept.mean(), "place_bits": where, "detail": where * (1 + time_bits.sum() / len(kept))}


def _audit(
    validated: pl.DataFrame, policy: Policy, form: dict[str, Any], yardstick: Yardstick, earlier: Earlier | None
) -> Suggestion | None:
    """Build a form as a run would, and return it only if it passes."""
    policy = policy.with_release(**form)
    placed = assign_places(validated, policy.release.h3_resolution, yardstick.locations)
    generalised = generalise(*placed, policy.release, policy.sensitive_column)
    try:
        candidate, counts = protect(generalised, policy, Runner())
        trial = Trial(candidate, policy, Runner(), lambda: generalised, lambda: earlier)
        results = [found for attacker in ATTACKERS if isinstance(found := attacker.attack(trial), Result)]
    except UnfinishedError:
        return None
    if too_little_kept(counts, policy.gate) or not all(result.passed for result in results):
        return None
    if yardstick.locations:
        form = {key: value for key, value in form.items() if key != "h3_resolution"}
    return Suggestion(
        purposes=[],
        release=form,
        policy_lines="\n".join(["[release]", *(f"{key} = {json.dumps(value)}" for key, value in form.items())]),
        rows=len(candidate),
        max_risk=max(result.figures.get("max_risk", 0) for result in results),
        mean_risk=max(result.figures.get("mean_risk", 0) for result in results),
        utility=measure(yardstick.compare(candidate, policy.release)),
    )
