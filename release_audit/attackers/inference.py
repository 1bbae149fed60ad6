"""The attacker who need not know which record is a person's to learn something sensitive about them."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np
import polars as pl

from release_audit.anonymity.disclosure import Disclosure, confidence_by_class, disclosure
from release_audit.attackers import counted_inference
from release_audit.attackers.attacker import Attacker
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Inference, Result
from release_audit.engine.numbering import number_rows
from release_audit.engine.shards import Runner
from release_audit.forms.values import History, Shows
from release_audit.ingest.attributes import UNKNOWN, meanings
from release_audit.places.sensitive import unmatched
from release_audit.settings import Policy, exactly
from release_audit.traces.generalise import Generalised, suppresses

_PLACE = "a visit to a sensitive place"
_AMONG = "Among people with the same two most visited places,"


def attack(candidate: Candidate, history: History, runner: Runner) -> Result | str:
    policy, extract, results = candidate.policy, candidate.extract, list[Inference]()
    if policy.inference.places:
        if why := unmatched(extract.visits, policy.inference, extract.locations):
            return Result(passed=False, finding=why)
        of_counts = counted_inference.of_trips if Shows.TRIPS in candidate.shows else counted_inference.of_places
        results += (of_counts if Shows.COUNTS in candidate.shows else _of_places)(candidate)
    if Shows.TRACES in candidate.shows and (values := candidate.traces.sensitive) is not None:
        results += _of_column(candidate.traces, values, policy)
        if suppresses(policy.release):
            results += _of_gaps(candidate.traces, candidate.source.traces, policy)
    if not results:
        return "The policy declares no sensitive place or column."
    # A secret that is disclosed comes before a value that is only rare.
    results.sort(key=lambda result: (not result.passed and result.fewest_holders is None, result.severity))
    figures = {name: value for result in results for name, value in result.figures.items()}
    return results[-1].model_copy(update=figures)


def _of_places(candidate: Candidate) -> Iterator[Inference]:
    traces, policy, profiles = candidate.traces, candidate.policy, candidate.traces.visits.places
    there = candidate.source.sensitive(traces.places)[profiles.item]
    visited = np.logical_or.reduceat(there, profiles.start[:-1])
    # Knowing only someone's attributes, or that they are in the release, is already an attack.
    known = traces.places[profiles.item[profiles.start[:-1]]].with_columns(place=pl.lit(0)).drop("lat", "lng")
    people = pl.DataFrame({"class": number_rows(known)[0], "person": profiles.person, "value": visited})
    yield _confident(confidence_by_class(people), "none of a person's visits", _PLACE, policy)
    if there.any() and not there.all():
        elsewhere, remaining = traces.visits.keep(~there)
        if found := disclosure(elsewhere, pl.Series(visited[remaining]), policy.gate):
            yield from _judge(found, _PLACE, policy)


def _of_column(candidate: Generalised, values: pl.Series, policy: Policy) -> Iterator[Inference]:
    secret, min_l = f"their {values.name}", policy.inference.min_l
    yield _rarest_value(candidate, values, policy)
    if found := disclosure(candidate.visits, meanings(values), policy.gate):
        yield from _judge(found, secret, policy)
        fewest = found.distinct_l
        finding = f"{_AMONG} {secret} takes as few as {fewest} value{'s' * (fewest > 1)}."
        yield Inference.of(fewest >= min_l, finding, "1/l", 1 / fewest, 1 / min_l, distinct_l=fewest)


def _rarest_value(candidate: Generalised, values: pl.Series, policy: Policy) -> Inference:
    """A rare value, even "unknown", marks its people under every pseudonym that they ever get."""
    holders = pl.DataFrame({"person": candidate.visits.places.person, "value": values}).unique()
    people, value = holders.group_by("value").len().sort("len", "value").select("len", "value").row(0)
    passed, which = people >= policy.gate.crowd, "A blank" if value == UNKNOWN else "The rarest value"
    finding = f"{which} in {values.name} is held by {people:,} {'person' if people == 1 else 'people'}"
    finding += "." if passed else f", fewer than a crowd of {policy.gate.crowd}, and so marks them in every release."
    return Inference.of(passed, finding, "1/holders", 1 / people, policy.gate.max_risk, fewest_holders=people)


def _of_gaps(candidate: Generalised, whole: Generalised, policy: Policy) -> Iterator[Inference]:
    """What the withheld values have in common is what withholding gives away."""
    shown, true = (
        pl.DataFrame({"person": side.people.gather(side.visits.places.person), "value": side.sensitive})
        for side in (candidate, whole)
    )
    gaps = shown.filter(value=UNKNOWN).select("person").join(true.unique(), "person")
    if len(withheld := meanings(gaps["value"]).drop_nulls()):
        confidence = Fraction(int(withheld.unique_counts().to_numpy().max()), len(withheld))
        yield _confident(confidence, "that a person's value was withheld", f"their {policy.sensitive_column}", policy)


def _judge(found: Disclosure, secret: str, policy: Policy) -> Iterator[Inference]:
    yield _confident(found.by_all, "all of a person's visits", secret, policy)
    yield _confident(found.by_some, f"up to {policy.gate.knowledge_length} of a person's visits", secret, policy)
    if (max_t := policy.inference.max_t) is not None:
        finding = f"{_AMONG} the odds of {secret} differ from everyone's by up to {found.t:.1%}."
        yield Inference.of(found.t <= max_t, finding, "t", found.t, max_t, t=found.t)


def _confident(confidence: Fraction, knows: str, secret: str, policy: Policy) -> Inference:
    limit, value = policy.inference.max_confidence, float(confidence)
    finding = f"Someone who knows {knows} can infer {secret} with up to {value:.0%} confidence."
    return Inference.of(confidence <= exactly(limit), finding, "confidence", value, limit, confidence=value)


ATTACKER = Attacker(
    "inference_risk",
    "Inference",
    "Infers a sensitive place or value from a person's other visits.",
    attack,
    (Shows.TRACES, Shows.COUNTS),
)
