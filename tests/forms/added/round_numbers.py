"""An attacker, who is easy to satisfy."""

from release_audit.attackers.attacker import Attacker
from release_audit.attackers.results import Result
from release_audit.forms.values import Shows


class Odd(Result):
    odd_figures: int


def attack(candidate, history, runner):
    odd = (candidate.read()["people"] % 10 > 0).sum()
    return Odd.of(not odd, f"{odd} figures are not round.", "figures", odd, 0, odd_figures=odd)


ATTACKER = Attacker("round_risk", "Inference", "Knows that figures are exact.", attack, needs=(Shows.COUNTS,))
