"""The attackers that a release must withstand. Each entry becomes an asset and a line of the verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from release_audit.attacks.engine.shards import Runner
from release_audit.attacks.models import MODELS, Model
from release_audit.gate.results import Result, judge_crowds
from release_audit.policy import Policy
from release_audit.protections.generalise import Generalised


@dataclass(frozen=True)
class Trial:
    """All that an attacker is given."""

    candidate: Generalised
    policy: Policy
    runner: Runner


@dataclass(frozen=True)
class Attacker:
    name: str
    threat: Literal["Singling out", "Linkability", "Inference"]
    description: str
    attack: Callable[[Trial], Result]


def _singling_out(model: Model) -> Attacker:
    def attack(trial: Trial) -> Result:
        gate = trial.policy.gate
        crowds = model.person_crowds(trial.candidate.visits, gate, trial.runner)
        return judge_crowds(crowds, gate, model.knows.format(k=gate.knowledge_length))

    return Attacker(model.name, "Singling out", f"Knows {model.knows.format(k='some')}.", attack)


ATTACKERS = tuple(map(_singling_out, MODELS))
