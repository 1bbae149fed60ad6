"""Estimates what suppression would keep of each form of traces, and ranks them for each purpose."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from release_audit.attacks import knowledge
from release_audit.core.precision import start_of_bucket
from release_audit.forms.values import Extract
from release_audit.places import has_rectangles
from release_audit.protections.grouping import group_identical
from release_audit.protections.utility import SAMPLE_PEOPLE, sample_rows
from release_audit.settings import Celled, Gate, Policy, Pseudonymous
from release_audit.traces.generalise import Generalised, assign_places, generalise, periods_of

_PRECISIONS = ("15m", "hour", "6h", "day", "week", "month", "year")
_PSEUDONYMS = ("per_release", "per_week", "per_day")
_FINEST = 10
_PREFERRED = 0.5  # of the rows, kept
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
    _Purpose("best balance", lambda form: (form.rows_kept >= _PREFERRED, form.detail)),
    _Purpose("finest places", lambda form: (form.rows_kept >= _PREFERRED, form.h3_resolution, form.detail)),
    _Purpose("finest times", lambda form: (form.rows_kept >= _PREFERRED, form.buckets, form.detail)),
    _Purpose(
        "whole traces",
        lambda form: (form.rows_kept >= _PREFERRED, form.detail),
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


def screen(extract: Extract, policy: Policy, coarsest: int, progress: Callable[[str, float], None]) -> list[Estimate]:
    """Estimate the distinct forms, the coarsest first: of a large extract, on a sample with smaller crowds."""
    validated, people, locations = extract.visits, len(extract.ids), extract.locations
    crowd = max(policy.gate.crowd, ceil(0.5 / policy.gate.linkage_limit))
    share = min(1, max(SAMPLE_PEOPLE / people, 3 / crowd))
    sample, crowd = validated[sample_rows(validated, ceil(share * people))], round(share * crowd)
    precisions: dict[int, str] = {}  # by their number of buckets; of two that make the same, the finer says more
    starts, times = dict[int, pl.Series](), sample["datetime"].unique()
    for precision in (*_PRECISIONS, policy.release.time_precision):
        distinct = start_of_bucket(times, precision).unique()
        precisions.setdefault(len(distinct), precision)
        starts.setdefault(len(distinct), distinct)
    own = getattr(policy.release, "h3_resolution", Celled().h3_resolution)
    resolutions = [own] if locations else sorted({max(own, coarsest), *range(coarsest, _FINEST + 1)})
    if has_rectangles(validated):  # Their centres tell given rectangles apart.
        resolutions = [15]
    found: list[Estimate] = []
    for done, resolution in enumerate(resolutions):
        progress("screening forms", done / len(resolutions))
        placed = None
        for buckets in sorted(precisions):
            alike: set[int] = set()  # Ways of changing pseudonyms that give as many are one form.
            for pseudonyms in _PSEUDONYMS:
                form = {"time_precision": precisions[buckets], "pseudonyms": pseudonyms}
                periods = int(periods_of(starts[buckets], pseudonyms).max())
                if periods not in alike and not _is_hopeless(found, buckets, pseudonyms, policy.gate):
                    placed = placed or assign_places(sample, resolution, locations)
                    generalised = generalise(*placed, Pseudonymous.model_validate(form), policy.sensitive_column)
                    figures = {"h3_resolution": resolution, "buckets": buckets} | _estimate(generalised, crowd)
                    found.append(Estimate.model_validate(form | figures))
                alike.add(periods)
    return found


def _is_hopeless(coarser: list[Estimate], buckets: int, pseudonyms: str, gate: Gate) -> bool:
    """Whether a form that is no finer in place or time already keeps too little for any purpose to pick this one."""
    others = [each for each in coarser if each.pseudonyms == pseudonyms]
    has_good = any(each.rows_kept >= _PREFERRED and each.place_bits >= _FEWEST_PLACE_BITS for each in others)
    least = max(gate.min_kept_share, _PREFERRED * has_good)
    return any(each.buckets <= buckets and each.rows_kept < least for each in others)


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
