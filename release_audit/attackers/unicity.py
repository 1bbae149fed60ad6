"""How often random points, rather than the most telling ones, single a person out. It informs; it never blocks."""

import polars as pl
from pydantic import BaseModel

from release_audit.anonymity.unicity import estimate_unicity
from release_audit.attackers.attacker import Attacker
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Result
from release_audit.attacks import knowledge
from release_audit.core.wording import share
from release_audit.engine.shards import Runner
from release_audit.forms.values import History


class Draws(BaseModel):
    points: int
    unicity: float | None
    low: float
    high: float
    draws: int
    excluded: int


class Unicity(Result):
    by_points: list[Draws]


def attack(candidate: Candidate, history: History, runner: Runner) -> Result | str:
    if candidate.rehearsed:
        return "It never blocks."
    table = estimate_unicity(knowledge.location_time(candidate.traces.visits).facts, runner)
    found = table.filter(pl.col("draws") > 0, pl.col("points") <= 4).row(-1, named=True)
    finding = (
        f"Knowing {found['points']} of a pseudonym's visits, picked at random, singles the person out in "
        f"{share(found['unicity'])} of {found['draws']:,} draws "
        f"(95% interval {share(found['low'])} to {share(found['high'])})."
    )
    return Unicity.of(True, finding, "unicity", found["unicity"], None, by_points=table.to_dicts())


ATTACKER = Attacker("unicity", "Singling out", "Knows 1 to 5 visits picked at random. For information only.", attack)
