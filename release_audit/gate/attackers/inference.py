"""The attacker who need not know which record is a person's to learn something sensitive about them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from release_audit.anonymity.classes import describe_classes
from release_audit.anonymity.rules import count_rules
from release_audit.attacks import knowledge
from release_audit.gate.attackers.trial import Attacker, Trial
from release_audit.gate.results import Result
from release_audit.numbering import number_rows
from release_audit.policy import Policy, exactly
from release_audit.protections.generalise import Generalised
from release_audit.protections.sensitive_places import unmatched

_PLACE = "a visit to a sensitive place"


def attack(trial: Trial) -> Result | str:
    candidate, policy, profiles = trial.candidate, trial.policy, trial.candidate.visits.places
    if policy.inference.places and (why := unmatched(trial.work.validated(), policy, trial.work.locations)):
        return Result(passed=False, finding=why)
    results: list[Result] = []
    if candidate.sensitive is not None:
        values = candidate.sensitive.gather(profiles.person)
        results += _checks(candidate, values, policy, f"their {candidate.sensitive.name}", only_true=False)
    if policy.inference.places:
        there = candidate.sensitive_visits(policy)
        visited = np.logical_or.reduceat(there, profiles.start[:-1])
        # Knowing only someone's attributes, or that they are in the release, is already an attack.
        known = candidate.places[profiles.item[profiles.start[:-1]]].with_columns(place=pl.lit(0)).drop("lat", "lng")
        people = pl.DataFrame({"kind": number_rows(known)[0], "person": profiles.person, "visited": visited})
        counts = people.group_by("kind").agg(
            holders=pl.col("person").filter("visited").n_unique(), support=pl.n_unique("person")
        )
        results.append(_most_confident(counts, policy, _PLACE))
        if there.any() and not there.all():
            remaining = candidate.visits.keep(~there)[1]
            results += _checks(candidate.keep(~there), pl.Series(visited[remaining]), policy, _PLACE, only_true=True)
    if not results:
        return "The policy declares no sensitive place or column."
    results.sort(key=lambda result: result.severity)
    figures = {name: value for result in results for name, value in result.figures.items()}
    return Result.model_validate(results[-1].model_dump() | figures)


def _checks(
    candidate: Generalised, values: pl.Series, policy: Policy, secret: str, only_true: bool
) -> Iterator[Result]:
    """`values` has the secret of each pseudonym."""
    visits, limits = candidate.visits, policy.inference
    owners = pl.DataFrame({"person": visits.places.person, "value": values})
    for facts in (visits.places.tally[0], knowledge.location_time(visits).facts):
        rules = count_rules(facts, values, policy.gate.knowledge_length, only_true)
        if len(rules):
            yield _most_confident(rules, policy, secret)

    top = knowledge.home_work(visits).facts.sorted()
    classes = describe_classes(
        owners.with_columns(first=top.item[top.start[:-1]], last=top.item[top.start[1:] - 1]), ["first", "last"]
    )
    fewest, farthest = classes.select(pl.min("distinct_l"), pl.max("t")).row(0)
    among = "Among people with the same two most visited places,"
    if not only_true:
        finding = f"{among} {secret} takes as few as {fewest} value{'s' * (fewest > 1)}."
        yield Result.of(fewest >= limits.min_l, finding, "1/l", 1 / fewest, 1 / limits.min_l, distinct_l=fewest)
    if limits.max_t is not None:
        finding = f"{among} the odds of {secret} differ from everyone's by up to {farthest:.1%}."
        yield Result.of(round(farthest, 12) <= limits.max_t, finding, "t", farthest, limits.max_t, t=farthest)


def _most_confident(rules: pl.DataFrame, policy: Policy, secret: str) -> Result:
    holders, support = rules.sort(pl.col("holders") / pl.col("support")).select("holders", "support").row(-1)
    limit, confidence = policy.inference.max_confidence, holders / support
    finding = (
        f"Someone who knows up to {policy.gate.knowledge_length} of a person's visits "
        f"can infer {secret} with up to {confidence:.0%} confidence."
    )
    return Result.of(
        holders <= exactly(limit) * support, finding, "confidence", confidence, limit, confidence=confidence
    )


ATTACKER = Attacker(
    "inference_risk", "Inference", "Infers a sensitive place or value from a person's other visits.", attack
)
