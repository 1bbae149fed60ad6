"""Withholds values of the sensitive column, until the rest neither disclose nor link anyone.

Values go for a whole class of identical pseudonyms at once, since a gap among shown values would
mark a rare one. And a class is often withheld for having too much of one value, so classes with
other values are withheld beside it, until a gap says no more than the policy allows.
"""

from dataclasses import replace
from fractions import Fraction

import polars as pl

from release_audit.anonymity.classes import describe_classes
from release_audit.anonymity.disclosure import disclosure
from release_audit.ingest.attributes import UNKNOWN, meanings
from release_audit.settings import Inference, Policy, exactly
from release_audit.traces.generalise import Generalised

_TIGHTER = 0.9
_HELD = pl.col("held")


def withhold(candidate: Generalised, policy: Policy, most_classes: Fraction) -> Generalised:
    """The candidate with some values "unknown", and at most so many classes of the same visits and value."""
    assert candidate.sensitive is not None
    visits, limits, name = candidate.visits, policy.inference, candidate.sensitive.name
    rows = pl.DataFrame(
        {"class": visits.classes, "person": visits.places.person, "shown": candidate.sensitive}
    ).with_columns(value=meanings(candidate.sensitive), visits=visits.places.sizes, held=False)
    while True:
        faults = (
            _with_rare_values(rows, policy.gate.crowd)
            or _disclosing(rows, limits)
            or _most_linking(rows, most_classes)
            or _cover(rows, policy)
        )
        if faults:
            held = _HELD | pl.col("class").is_in(faults)
            rows = rows.with_columns(held=held, shown=pl.when(held).then(pl.lit(UNKNOWN)).otherwise("shown"))
            continue
        found = disclosure(visits, meanings(rows["shown"]), policy.gate)
        if found is None or found.within(policy.inference):
            return replace(candidate, sensitive=rows["shown"].alias(name))
        # Classes that are each within the limits can exceed them together, where people recur under new pseudonyms.
        tighter = {
            "max_confidence": limits.max_confidence * _TIGHTER,
            "max_t": limits.max_t and limits.max_t * _TIGHTER,
        }
        limits = limits.model_copy(update=tighter)


def _with_rare_values(rows: pl.DataFrame, crowd: int) -> list[int]:
    return rows.filter(pl.n_unique("person").over("shown") < crowd, ~_HELD)["class"].unique().to_list()


def _disclosing(rows: pl.DataFrame, limits: Inference) -> list[int]:
    classes = describe_classes(rows.filter(~_HELD).drop_nulls("value"), ["class"])
    too_far = pl.col("t").round(12) > (1 if limits.max_t is None else limits.max_t)
    too_alike = (pl.col("confidence") > limits.max_confidence) | (pl.col("distinct_l") < limits.min_l)
    return classes.filter(too_alike | too_far)["class"].to_list()


def _most_linking(rows: pl.DataFrame, most_classes: Fraction) -> list[int]:
    """Each value in a class is one more right link. Those that cost fewest visits for each go first."""
    classes = rows.group_by("class").agg(pl.sum("visits"), links=pl.n_unique("shown").cast(pl.Int64))
    excess, spared = int(classes["links"].sum()) - int(most_classes), pl.col("links") - 1
    cheapest = classes.filter(spared > 0).sort(pl.col("visits") / spared, "class")
    return cheapest.filter(spared.cum_sum() - spared < excess)["class"].to_list()


def _cover(rows: pl.DataFrame, policy: Policy) -> list[int]:
    """More classes to withhold, if the gaps are too few or their values too alike."""
    limits, gaps = policy.inference, rows.filter(shown=UNKNOWN)["person"].n_unique()
    held = rows.filter(_HELD)["value"].drop_nulls()
    counts = held.value_counts().sort("count", "value")
    commonest, most = counts.row(-1) if len(held) else (UNKNOWN, 0)
    varied = len(counts) >= limits.min_l and most <= exactly(limits.max_confidence) * len(held)
    if (varied or held.is_empty()) and not 0 < gaps < policy.gate.crowd:
        return []
    classes = rows.filter(~_HELD).group_by("class").agg(pl.count("value"), alike=(pl.col("value") == commonest).sum())
    alike, valued = pl.col("alike"), pl.col("value")
    least_alike = classes.sort((alike / valued).fill_nan(1), "value", "class")
    enough = most + alike.cum_sum() <= limits.max_confidence * (len(held) + valued.cum_sum())
    return least_alike.filter(~enough.cum_max().shift(fill_value=False))["class"].to_list()
