"""The attacker who knows one of a person's trips, and finds its row."""

import numpy as np

from release_audit.aggregates.trips.layout import people_in
from release_audit.attackers.attacker import Attacker
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Result, judge_crowds
from release_audit.engine.shards import Runner
from release_audit.forms.values import History, Shows


def attack(candidate: Candidate, history: History, runner: Runner) -> Result:
    """A crowd is the distinct people of a row, however many trips they made. Nothing ties one row to another."""
    row, person = candidate.tally
    smallest = np.full(len(candidate.extract.ids), nobody := len(row) + 1, np.uint32)
    np.minimum.at(smallest, person, people_in(row, person, 0).astype(np.uint32)[row])
    if candidate.policy.input.unit == "trip":
        return judge_crowds(smallest[smallest < nobody], candidate.policy.gate, "a trip's places and time", "trips")
    return judge_crowds(smallest[smallest < nobody], candidate.policy.gate, "any of a person's trips")


ATTACKER = Attacker(
    "trip_crowd_risk", "Singling out", "Knows a trip, and finds the row that counts it.", attack, needs=(Shows.TRIPS,)
)
