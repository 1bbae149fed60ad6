"""Attribute inference: "whoever visited A, B and C also visited D"."""

from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from release_audit.core.columns import Wanted
from release_audit.core.errors import InputError, WorkLimitError
from release_audit.core.frames import UserFrame
from release_audit.engine.arrays import gather, ranges
from release_audit.engine.numbering import number_column
from release_audit.engine.profiles import Profiles
from release_audit.engine.visits import index_visits
from release_audit.ingest.frames import read_frame
from release_audit.ingest.rules import Rules

MOST_INSTANCES = 50_000_000
RULE_SUPPORT, RULE_CONFIDENCE = 5, 0.9


def attribute_inference(
    visits: Any,
    sensitive_places: Collection[Any],
    knowledge_length: int,
    *,
    uid_col: str | None = None,
    location_id_col: str | None = None,
) -> pl.DataFrame:
    """Every set of up to `knowledge_length` other places that a visitor of a sensitive one has, most telling first.

    `support` people visited the `known` places, and `visitors` of them a sensitive one. `confidence`
    is that share: what is disclosed of a target, who is among them. `improvement` compares it with
    the share of everyone. A `population_rule` holds without the target, for 90% of 5 or more others.
    """
    frame, wanted = UserFrame(visits, "visits"), Wanted({"uid": uid_col, "location_id": location_id_col})
    picked, rows = read_frame(frame, wanted, Rules(), None)
    uid, place = rows.table["person"], frame.complete_column(picked.columns["location_id"])
    there = place.is_in(list(sensitive_places)).to_numpy()
    if knowledge_length < 1 or there.all() or not there.any():
        raise InputError(
            "This needs a knowledge_length of 1 or more, visits to a sensitive place, and visits elsewhere."
        )
    if unmatched := len(set(sensitive_places) - set(place.filter(there).unique())):
        raise InputError(f"{unmatched:,} of the sensitive places match no visit. Check their spelling.")
    visitors, others, place = uid.filter(there).unique(), uid.filter(~there), place.filter(~there)
    base = len(visitors) / len(rows.ids)
    (person, people), (item, places) = number_column(others), number_column(place)
    facts = index_visits(person, np.arange(len(people), dtype=np.uint32), item, len(places), None).places.tally[0]
    rules = count_rules(facts, others.gather(people).is_in(visitors.implode()), knowledge_length, only_true=True)
    confidence, rest = pl.col("holders") / pl.col("support"), pl.col("support") - 1
    return rules.select(
        known=pl.concat_list("^item_.*$")
        .list.drop_nulls()
        .list.eval(pl.lit(place.gather(places)).gather(pl.element())),
        support="support",
        visitors="holders",
        confidence=confidence,
        improvement=(confidence - base) / (1 - base) if base < 1 else pl.lit(None, pl.Float64),
        population_rule=(rest >= RULE_SUPPORT) & ((pl.col("holders") - 1) / rest >= RULE_CONFIDENCE),
    ).sort("confidence", "support", "known", descending=[True, True, False])


def count_holders(rows: pl.DataFrame, by: list[str], only_true: bool) -> pl.DataFrame:
    """For each group and `value`: the group's people (`support`), and those with the value (`holders`)."""
    holders = (rows.filter("value") if only_true else rows).group_by(*by, "value").agg(holders=pl.n_unique("person"))
    return holders.join(rows.group_by(by).agg(support=pl.n_unique("person")), by)


def count_rules(facts: Profiles, values: pl.Series, k: int, only_true: bool) -> pl.DataFrame:
    """For each set of up to k items (`item_0`, ...) and each `value` that a profile with it has:
    the people with the set (`support`), and those with the value too (`holders`).

    With `only_true`, the values are booleans and only true ones are listed.
    """
    facts = facts.sorted()
    profile = facts.profile_of_items()
    instances = pl.DataFrame({"at": np.arange(len(profile), dtype=np.uint32)})
    levels = []
    for length in range(min(k, int(facts.sizes.max()))):
        at, known = instances["at"].to_numpy(writable=True), [f"item_{i}" for i in range(length + 1)]
        if length:
            later = gather(facts.start[1:], gather(profile, at)) - at - 1
            if later.sum(dtype=np.int64) > MOST_INSTANCES:
                raise WorkLimitError(
                    f"Inference needs more than its limit of {MOST_INSTANCES:,} instances. Use a coarser form."
                )
            instances, at = instances[ranges(np.arange(len(at)), later, stride=0)], ranges(at + 1, later)
        own = gather(profile, at)
        instances = instances.with_columns(
            pl.Series(known[-1], gather(facts.item, at)),
            at=at,
            person=gather(facts.person, own),
            value=values.gather(own),
        )
        if only_true:
            instances = instances.join(instances.filter("value").select(known).unique(), known, "semi")
        levels.append(count_holders(instances, known, only_true))
    return pl.concat(levels, how="diagonal")
