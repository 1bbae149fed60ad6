"""The attacker who reads from counts or flows that someone went to a sensitive place."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Inference
from release_audit.settings import exactly


def of_places(candidate: Candidate) -> Iterator[Inference]:
    """The secret is being counted in a published row at a sensitive place, or on the way to or from one.

    A flow ties two places, so its reader may know where a person left or arrived. A count ties
    none, so its reader can use only when a person was counted.
    """
    policy, presence = candidate.policy, candidate.counts[1]
    behind, shown = presence.behind, (presence.people >= candidate.defence.min_count)[presence.cell]
    place, there = behind.visits.places.item, candidate.source.sensitive(behind.places)[behind.visits.places.item]
    visited = np.bincount(presence.person, there & shown)[presence.person] > 0
    rows = pl.DataFrame({"person": presence.person, "time": behind.visits.time, "shown": shown, "visited": visited})
    knowledge = {"that a person is in the data": rows.with_columns(time=0), "when a person was counted": rows}
    if "origin" in behind.places:
        for end, moved in (("origin", "left"), ("destination", "arrived")):
            known = rows.with_columns(place=behind.places[end].rank("dense").gather(place))
            known = known.filter(~candidate.source.sensitive(behind.places, end)[place])
            knowledge[f"where a person {moved}"] = known.with_columns(time=0)
            knowledge[f"where and when a person {moved}"] = known
    limits, base = policy.inference, rows.filter("visited")["person"].n_unique() / len(behind.people)
    for knows, facts in knowledge.items():
        rules = facts.group_by(pl.col("^(time|place)$")).agg(
            pl.any("shown"), holders=pl.col("person").filter("visited").n_unique(), support=pl.n_unique("person")
        )
        if len(rules := rules.filter("shown").with_columns(share=pl.col("holders") / pl.col("support")).sort("share")):
            holders, support, confidence = rules.select("holders", "support", "share").row(-1)
            who = f"Someone who knows {knows}"
            finding = f"{who} can infer a visit to a sensitive place with up to {confidence:.0%} confidence."
            passed = holders <= exactly(limits.max_confidence) * support
            yield Inference.of(passed, finding, "confidence", confidence, limits.max_confidence, confidence=confidence)
            if limits.max_t is not None:
                t = round(max(confidence - base, base - rules["share"][0]), 12)
                finding = f"{who} finds odds of a visit to a sensitive place that differ from everyone's by {t:.1%}."
                yield Inference.of(t <= limits.max_t, finding, "t", t, limits.max_t, t=t)
