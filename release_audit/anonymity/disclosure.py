"""What a table discloses of a secret that each pseudonym has, without anyone being singled out."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from release_audit.anonymity.classes import describe_classes
from release_audit.anonymity.rules import count_holders, count_rules
from release_audit.attacks import knowledge
from release_audit.attacks.combined import twin_crowds
from release_audit.engine.visits import Visits
from release_audit.settings import Gate, Inference, exactly


class Disclosure(NamedTuple):
    by_some: Fraction  # the highest confidence from `knowledge_length` places, or visits
    by_all: Fraction  # that in any crowd of identical pseudonyms, which other kinds of fact may pick out
    distinct_l: int  # among people with the same two most visited places
    t: float

    def within(self, limits: Inference) -> bool:
        confident = max(self.by_some, self.by_all) > exactly(limits.max_confidence)
        return not confident and self.distinct_l >= limits.min_l and (limits.max_t is None or self.t <= limits.max_t)


def disclosure(visits: Visits, secrets: pl.Series, gate: Gate) -> Disclosure | None:
    """None if nobody has a secret. Of booleans, only true is one.

    Pseudonyms whose secret is null are left out: they hide nobody, since they may all have the same.
    """
    if secrets.null_count() == len(secrets):
        return None
    classes = pl.DataFrame({"class": visits.classes, "person": visits.places.person, "value": secrets})
    crowds = classes.filter(twin_crowds(visits) >= gate.crowd).drop_nulls()
    if secrets.has_nulls():
        visits = visits.keep(np.repeat(secrets.is_not_null().to_numpy(), visits.places.sizes))[0]
        secrets = secrets.drop_nulls()
    only_true = secrets.dtype == pl.Boolean
    by_some = max(
        highest_confidence(count_rules(facts, secrets, gate.knowledge_length, only_true))
        for facts in (visits.places.tally[0], knowledge.location_time(visits).facts)
    )
    top = knowledge.home_work(visits).facts.sorted()
    homes = {"first": top.item[top.start[:-1]], "last": top.item[top.start[1:] - 1]}
    described = describe_classes(pl.DataFrame({"person": top.person, "value": secrets, **homes}), list(homes))
    fewest, farthest = described.select(pl.min("distinct_l"), pl.max("t")).row(0)
    return Disclosure(by_some, confidence_by_class(crowds), fewest, round(farthest, 12))


def confidence_by_class(rows: pl.DataFrame) -> Fraction:
    """The highest share of a `class`'s people (`person`) who have one `value`; for booleans, true."""
    return highest_confidence(count_holders(rows, ["class"], only_true=rows["value"].dtype == pl.Boolean))


def highest_confidence(rules: pl.DataFrame) -> Fraction:
    if rules.is_empty():
        return Fraction(0)
    return Fraction(*rules.top_k(1, by=pl.col("holders") / pl.col("support")).select("holders", "support").row(0))
