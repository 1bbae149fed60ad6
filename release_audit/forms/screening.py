"""Estimates what suppression would keep of each form of traces, and ranks them for each purpose."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from release_audit.attacks import knowledge
from release_audit.core.precision import start_of_bucket
from release_audit.engine.threads import core_count
from release_audit.forms.values import Extract
from release_audit.places import has_rectangles
from release_audit.protections.grouping import group_identical
from release_audit.protections.utility import SAMPLE_PEOPLE, sample_rows
from release_audit.settings import Celled, Gate, Policy, Pseudonymous
from release_audit.traces.generalise import Generalised, assign_places, generalise

_PRECISIONS = ("15m", "hour", "6h", "day", "week", "month", "year")
_PSEUDONYMS = ("per_release", "per_week", "per_day")
_FINEST = 10
_FEWEST_PLACE_BITS = 1  # below this, a form puts nearly everyone in one place


class Estimate(BaseModel):
    """A screened form of trajectories. It has not faced the attackers."""

    h3_resolution: int
    time_precision: str
    pseudonyms: str
    rows_kept: float
    place_bits: float
    detail: float
    buckets: int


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


def by_purpose(screened: list[Estimate], gate: Gate) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Each purpose, and the settings that serve it, the best first."""
    useful = [form for form in screened if form.rows_kept >= max(gate.min_kept_share, 1e-9)]
    useful = [form for form in useful if form.place_bits >= _FEWEST_PLACE_BITS] or useful
    for purpose in _PURPOSES:
        ranked = sorted(filter(purpose.admits, useful), key=purpose.merit, reverse=True)
        keys = (each.model_dump(include={"h3_resolution", "time_precision", "pseudonyms"}) for each in ranked)
        yield purpose.name, [each | {"suppress": purpose.suppress} for each in keys]


def screen(
    extract: Extract, policy: Policy, coarsest: int, progress: Callable[[str, float], None]
) -> Iterator[Estimate]:
    """Estimate each distinct form. A large extract is screened on a sample, with crowds scaled to match."""
    validated, people, locations = extract.visits, len(extract.ids), extract.locations
    crowd = max(policy.gate.crowd, ceil(0.5 / policy.gate.linkage_limit))
    share = min(1, max(SAMPLE_PEOPLE / people, 3 / crowd))
    sample, crowd = validated[sample_rows(validated, ceil(share * people))], round(share * crowd)
    precisions: dict[int, str] = {}  # by their number of buckets; of two that make the same, the finer says more
    for precision in (*_PRECISIONS, policy.release.time_precision):
        precisions.setdefault(start_of_bucket(sample["datetime"], precision).n_unique(), precision)
    own = getattr(policy.release, "h3_resolution", Celled().h3_resolution)
    resolutions = [own] if locations else sorted({max(own, coarsest), *range(coarsest, _FINEST + 1)}, reverse=True)
    if has_rectangles(validated):  # Their centres tell given rectangles apart.
        resolutions = [15]

    def estimates_of(resolution: int, placed: tuple[pl.DataFrame, pl.DataFrame], buckets: int) -> list[Estimate]:
        found: dict[int, Estimate] = {}  # by their number of pseudonyms
        for pseudonyms in _PSEUDONYMS:
            form = {"time_precision": precisions[buckets], "pseudonyms": pseudonyms}
            generalised = generalise(*placed, Pseudonymous.model_validate(form), policy.sensitive_column)
            if (count := len(generalised.visits.places)) not in found:
                found[count] = Estimate.model_validate(
                    form | {"h3_resolution": resolution, "buckets": buckets} | _estimate(generalised, crowd)
                )
        return list(found.values())

    with ThreadPoolExecutor(core_count()) as pool:
        for done, resolution in enumerate(resolutions):
            progress("screening forms", done / len(resolutions))
            placed = assign_places(sample, resolution, locations)
            for estimates in pool.map(partial(estimates_of, resolution, placed), precisions):
                yield from estimates
            if len(placed[1]) == 1:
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
