"""The attackers who try to single a person out: eight with one kind of fact each, and one with any mix."""

from dataclasses import replace
from math import ceil

import numpy as np

from release_audit.attackers.attacker import Attacker
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Crowds, Result, judge_crowds
from release_audit.attacks.combined import narrow_by_mixes
from release_audit.attacks.models import MODELS, Model, models_within
from release_audit.engine.compiled import Ids
from release_audit.engine.shards import Runner
from release_audit.forms.values import History

_FURTHER = 8  # by what factor to count on, while the mean risk is undecided


class Bounds(Result):
    """A pass rests on the least that crowds can be, and a failure on the most. Neither has exact figures."""

    crowd_at_least: int | None = None
    mean_risk_at_most: float | None = None
    crowd_at_most: int | None = None
    people_at_risk_at_least: int | None = None
    mean_risk_at_least: float | None = None


def _crowds(model: Model, candidate: Candidate, runner: Runner) -> Ids:
    """Each pseudonym's smallest crowd. It is found once, since `combined_risk` starts from it."""
    if candidate.rehearsed and (twins := candidate.twins_that_pass) is not None:
        return twins
    if model.name not in candidate.crowds:
        candidate.crowds[model.name] = model.profile_crowds(candidate.traces.visits, candidate.policy.gate, runner)
    return candidate.crowds[model.name]


def _attacker(model: Model) -> Attacker:
    def attack(candidate: Candidate, history: History, runner: Runner) -> Result:
        gate, crowds = candidate.policy.gate, _crowds(model, candidate, runner)
        by_person = candidate.traces.visits.places.least_by_person(crowds)
        return judge_crowds(by_person, gate, model.knows.format(k=gate.knowledge_length))

    return Attacker(model.name, "Singling out", f"Knows {model.knows.format(k='some')}.", attack)


def _combined(candidate: Candidate, history: History, runner: Runner) -> Result:
    """Decides exactly, but counts no further than the decision needs."""
    gate, visits = candidate.policy.gate, candidate.traces.visits
    people, knows = visits.places.people, f"{gate.knowledge_length} facts of any kinds about a person"

    def judged(crowds: Ids) -> Crowds:
        return judge_crowds(visits.places.least_by_person(crowds), gate, knows)

    if candidate.rehearsed and (twins := candidate.twins_that_pass) is not None:
        return _as_bound(judged(twins), knows)

    at_most = np.full(len(visits.places), people, np.uint32)
    for model in models_within(gate):
        at_most = np.minimum(at_most, _crowds(model, candidate, runner))
        if not (result := judged(at_most)).passed:
            return _as_bound(result, knows)
    enough = max(gate.crowd, ceil(2 / gate.max_mean_risk) if gate.max_mean_risk else 0)
    while True:
        runner = replace(runner, enough=min(enough, people))
        for crowds in narrow_by_mixes(visits, gate, runner, at_most):
            at_most = np.where(crowds < enough, crowds, at_most)
            if not (result := judged(at_most)).passed:
                return _as_bound(result, knows)
        if (result := judged(crowds)).passed:
            return _as_bound(result, knows)
        enough *= _FURTHER


def _as_bound(found: Crowds, knows: str) -> Bounds:
    if found.passed:
        finding = f"narrows nobody to a crowd of fewer than {found.smallest_crowd:,}. Crowds may be larger"
        figures = {"crowd_at_least": found.smallest_crowd, "mean_risk_at_most": found.mean_risk}
    elif found.people_at_risk:
        finding = (
            f"narrows at least {found.people_at_risk:,} of {found.people:,} people to too small a crowd, "
            f"one of them to a crowd of at most {found.smallest_crowd:,}. The search stopped there"
        )
        figures = {"crowd_at_most": found.smallest_crowd, "people_at_risk_at_least": found.people_at_risk}
    else:
        finding = f"picks the right person at least {found.mean_risk:.1%} of the time. The search stopped there"
        figures = {"mean_risk_at_least": found.mean_risk}
    measure, finding = (
        f"{found.measure} at {'most' if found.passed else 'least'}",
        f"Someone who knows {knows} {finding}.",
    )
    return Bounds.of(found.passed, finding, measure, found.value or 0, found.limit, **figures)


ATTACKERS = (
    *map(_attacker, MODELS),
    Attacker("combined_risk", "Singling out", "Knows some facts of any mix of those kinds.", _combined),
)
