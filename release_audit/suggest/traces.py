"""The best trajectories, and cloaked ones, for each purpose. Screening estimates what suppression would keep."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil, sqrt
from typing import Any, NamedTuple

import h3
import numpy as np
import polars as pl

from release_audit.attacks import knowledge
from release_audit.core.precision import start_of_bucket
from release_audit.engine.shards import core_count
from release_audit.forms.form import Shows
from release_audit.protections.grouping import group_identical
from release_audit.protections.utility import SAMPLE_PEOPLE, sample_rows
from release_audit.settings import Release
from release_audit.suggest.findings import Estimate
from release_audit.suggest.rehearsal import Rehearsal
from release_audit.traces.generalise import Generalised, assign_places, generalise

_PRECISIONS = ("15m", "hour", "6h", "day", "week", "month", "year")
_PSEUDONYMS = ("per_release", "per_week", "per_day")
_FINEST = 10
_FEWEST_PLACE_BITS = 1  # below this, a form puts nearly everyone in one place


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


def suggest_traces(rehearsal: Rehearsal) -> list[Estimate]:
    """Returns all that was screened."""
    work, screened = rehearsal.work, list(_screen(rehearsal))
    useful = [form for form in screened if form.rows_kept >= max(work.policy.gate.min_kept_share, 1e-9)]
    useful = [form for form in useful if form.place_bits >= _FEWEST_PLACE_BITS] or useful
    given = "south" in rehearsal.validated.visits
    for done, purpose in enumerate(_PURPOSES):
        rehearsal.progress("auditing the best forms", done / len(_PURPOSES))
        ranked = sorted(filter(purpose.admits, useful), key=purpose.merit, reverse=True)
        forms = [
            {"form": "trajectories"}
            | each.model_dump(include={"h3_resolution", "time_precision", "pseudonyms"})
            | {"suppress": purpose.suppress}
            for each in ranked
        ]
        if Shows.RECTANGLES in work.form.shows and (given or not done):
            rehearsal.offer(f"{purpose.name}, cloaked", (_cloaked(form, work.policy.release, given) for form in forms))
        if not given:
            rehearsal.offer(purpose.name, forms)
    return screened


def _cloaked(form: dict[str, Any], release: Release, given: bool) -> dict[str, Any]:
    """The same with a common tiling whose rectangles are as large as its cells, unless they are `given`."""
    area = h3.average_hexagon_area(form["h3_resolution"], "m^2") * release.max_location_probability
    tiling = {} if given else {"partitioning": "crp", "cell_m": int(min(max(float(f"{sqrt(area):.2g}"), 1), 10_000))}
    return {"form": "cloaked"} | tiling | {key: form[key] for key in ("time_precision", "pseudonyms", "suppress")}


def _screen(rehearsal: Rehearsal) -> Iterator[Estimate]:
    """Estimate each distinct form. A large extract is screened on a sample, with crowds scaled to match."""
    policy, locations = rehearsal.work.policy, rehearsal.work.locations
    validated, people = rehearsal.validated.visits, len(rehearsal.validated.ids)
    crowd = max(policy.gate.crowd, ceil(0.5 / policy.gate.linkage_limit))
    share = min(1, max(SAMPLE_PEOPLE / people, 3 / crowd))
    sample, crowd = validated[sample_rows(validated, ceil(share * people))], round(share * crowd)
    precisions: dict[int, str] = {}  # by their number of buckets; of two that make the same, the finer says more
    for precision in (*_PRECISIONS, policy.release.time_precision):
        precisions.setdefault(start_of_bucket(sample["datetime"], precision).n_unique(), precision)
    own = policy.release.h3_resolution
    resolutions = [own] if locations else sorted({own, *range(_FINEST + 1)}, reverse=True)
    if "south" in validated:  # Their centres tell given rectangles apart.
        resolutions = [15]

    def screen(resolution: int, placed: tuple[pl.DataFrame, pl.DataFrame], buckets: int) -> list[Estimate]:
        found: dict[int, Estimate] = {}  # by their number of pseudonyms
        for pseudonyms in _PSEUDONYMS:
            form = {"h3_resolution": resolution, "time_precision": precisions[buckets], "pseudonyms": pseudonyms}
            generalised = generalise(*placed, Release.model_validate(form), policy.sensitive_column)
            if (count := len(generalised.visits.places)) not in found:
                found[count] = Estimate.model_validate(form | {"buckets": buckets} | _estimate(generalised, crowd))
        return list(found.values())

    with ThreadPoolExecutor(core_count()) as pool:
        for done, resolution in enumerate(resolutions):
            rehearsal.progress("screening forms", done / len(resolutions))
            placed = assign_places(sample, resolution, locations)
            for estimates in pool.map(partial(screen, resolution, placed), precisions):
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
