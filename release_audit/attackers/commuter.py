"""The attacker who finds a row of trips that one commuter could have filled alone."""

from release_audit.aggregates.presence import SAME_DAY, most_on_one_day
from release_audit.attackers.attacker import Attacker
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Result
from release_audit.engine.shards import Runner
from release_audit.forms.values import History, Shows


def attack(candidate: Candidate, history: History, runner: Runner) -> Result | str:
    if (days := candidate.extract.travel.days) is None:
        return "Crowds are of people, so nobody can be one alone."
    row, trip = candidate.tally
    together, needed = most_on_one_day(row, days[trip], int(row.max()) + 1), min(SAME_DAY, candidate.policy.gate.crowd)
    fewest, lone = int(together.min()), int((together < needed).sum())
    finding = f"Every row has at least {fewest} trips on one of its dates, and a commuter makes two."
    if lone:
        finding = f"One commuter could have made all the trips of {lone:,} rows, which never have {needed} on one date."
    return Result.of(not lone, finding, "1/trips on a date", 1 / fewest, 1 / needed)


ATTACKER = Attacker(
    "commuter_risk",
    "Singling out",
    "Finds a row of trips that one person could fill alone.",
    attack,
    needs=(Shows.TRIPS,),
)
