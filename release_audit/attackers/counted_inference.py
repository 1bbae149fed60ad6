"""The attacker who reads from counts, flows or trips that someone went to a sensitive place."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from release_audit.aggregates.trips.layout import people_in
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Inference
from release_audit.settings import exactly


def of_places(candidate: Candidate) -> Iterator[Inference]:
    """The secret is being counted in a published row at a sensitive place, or on the way to or from one.

    A flow ties two places, so its reader may know where a person left or arrived. A count ties
    none, so its reader can use only when a person was counted.
    """
    policy, presence = candidate.policy, candidate.counted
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


def of_trips(candidate: Candidate) -> Iterator[Inference]:
    """The secret is a counted trip to or from a sensitive place. The attacker knows a row that a person is in."""
    (row, person), limits = candidate.tally, candidate.policy.inference
    there = candidate.source.at_sensitive_ends[candidate.trip_rows[1]]
    visited = (np.bincount(person, there) > 0)[person]
    holders, support = people_in(row[visited], person[visited], len(candidate.table)), people_in(row, person, 0)
    shares, base = holders / support, len(np.unique(person[visited])) / max(1, (np.bincount(person) > 0).sum())
    worst, who = int(shares.argmax()), "Someone who knows the row of one of a person's trips"
    finding = f"{who} can infer a visit to a sensitive place with up to {shares[worst]:.0%} confidence."
    passed = int(holders[worst]) <= exactly(limits.max_confidence) * int(support[worst])
    yield Inference.of(passed, finding, "confidence", shares[worst], limits.max_confidence, confidence=shares[worst])
    if limits.max_t is not None:
        t = round(float(abs(shares - base).max()), 12)
        finding = f"{who} finds odds of a visit to a sensitive place that differ from everyone's by {t:.1%}."
        yield Inference.of(t <= limits.max_t, finding, "t", t, limits.max_t, t=t)
