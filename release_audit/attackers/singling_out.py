"""The attackers who try to single a person out: eight with one kind of fact each, and one with any mix."""

from dataclasses import replace
from math import ceil

import numpy as np

from release_audit.attackers.results import Result, judge_crowds
from release_audit.attackers.trial import Attacker, Trial
from release_audit.attacks.combined import narrow_by_mixes
from release_audit.attacks.models import MODELS, Model, models_within
from release_audit.engine.compiled import Ids
from release_audit.workspace import CANDIDATE

_FURTHER = 8  # by what factor to count on, while the mean risk is undecided


def _crowds(model: Model, trial: Trial) -> Ids:
    """Each pseudonym's smallest crowd. It is found once, since `combined_risk` starts from it."""
    return trial.work.remember(
        model.name, CANDIDATE, lambda: model.profile_crowds(trial.candidate.visits, trial.policy.gate, trial.runner)
    )


def _attacker(model: Model) -> Attacker:
    def attack(trial: Trial) -> Result:
        gate, crowds = trial.policy.gate, trial.candidate.visits.places.least_by_person(_crowds(model, trial))
        return judge_crowds(crowds, gate, model.knows.format(k=gate.knowledge_length))

    return Attacker(model.name, "Singling out", f"Knows {model.knows.format(k='some')}.", attack)


def _combined(trial: Trial) -> Result:
    """Decides exactly, but counts no further than the decision needs."""
    gate, visits = trial.policy.gate, trial.candidate.visits
    people, knows = visits.places.people, f"{gate.knowledge_length} facts of any kinds about a person"

    def judged(crowds: Ids) -> Result:
        return judge_crowds(visits.places.least_by_person(crowds), gate, knows)

    at_most = np.full(len(visits.places), people, np.uint32)
    for model in models_within(gate):
        at_most = np.minimum(at_most, _crowds(model, trial))
        if not (result := judged(at_most)).passed:
            return _as_bound(result, knows)
    enough = max(gate.crowd, ceil(2 / gate.max_mean_risk) if gate.max_mean_risk else 0)
    while True:
        runner = replace(trial.runner, enough=min(enough, people))
        for crowds in narrow_by_mixes(visits, gate, runner, at_most):
            at_most = np.where(crowds < enough, crowds, at_most)
            if not (result := judged(at_most)).passed:
                return _as_bound(result, knows)
        if (result := judged(crowds)).passed:
            return _as_bound(result, knows)
        enough *= _FURTHER


def _as_bound(result: Result, knows: str) -> Result:
    """A pass rests on the least that crowds can be, and a failure on the most. Neither has exact figures."""
    found = result.figures
    if result.passed:
        finding = f"narrows nobody to a crowd of fewer than {found['smallest_crowd']:,}. Crowds may be larger"
        figures = {"crowd_at_least": found["smallest_crowd"], "mean_risk_at_most": found["mean_risk"]}
    elif found["people_at_risk"]:
        finding = (
            f"narrows at least {found['people_at_risk']:,} of {found['people']:,} people to too small a crowd, "
            f"one of them to a crowd of at most {found['smallest_crowd']:,}. The search stopped there"
        )
        figures = {"crowd_at_most": found["smallest_crowd"], "people_at_risk_at_least": found["people_at_risk"]}
    else:
        finding = f"picks the right person at least {found['mean_risk']:.1%} of the time. The search stopped there"
        figures = {"mean_risk_at_least": found["mean_risk"]}
    measure = f"{result.measure} at {'most' if result.passed else 'least'}"
    return Result(
        passed=result.passed,
        finding=f"Someone who knows {knows} {finding}.",
        measure=measure,
        value=result.value,
        limit=result.limit,
        **figures,
    )


ATTACKERS = (
    *map(_attacker, MODELS),
    Attacker("combined_risk", "Singling out", "Knows some facts of any mix of those kinds.", _combined),
)
