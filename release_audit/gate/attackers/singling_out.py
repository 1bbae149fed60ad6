"""The eight attackers who try to single a person out."""

from release_audit.attacks.models import MODELS, Model
from release_audit.gate.attackers.trial import Attacker, Trial
from release_audit.gate.results import Result, judge_crowds


def _attacker(model: Model) -> Attacker:
    def attack(trial: Trial) -> Result:
        gate = trial.policy.gate
        crowds = model.person_crowds(trial.candidate.visits, gate, trial.runner)
        return judge_crowds(crowds, gate, model.knows.format(k=gate.knowledge_length))

    return Attacker(model.name, "Singling out", f"Knows {model.knows.format(k='some')}.", attack)


ATTACKERS = tuple(map(_attacker, MODELS))
