"""What an attacker is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Result
from release_audit.engine.shards import Runner
from release_audit.forms.values import History, Shows


@dataclass(frozen=True)
class Attacker:
    """`attack` returns a result or, if the attacker does not apply, the reason."""

    name: str
    threat: Literal["Singling out", "Linkability", "Inference"]
    description: str
    attack: Callable[[Candidate, History, Runner], Result | str]
    needs: tuple[Shows, ...] = (Shows.TRACES,)  # any of these
    recalls: Callable[[History], History] = lambda _history: []  # what `purge` must keep for it

    def run(self, candidate: Candidate, history: History, runner: Runner) -> Result | str:
        """A table of trips with no rows has nothing to attack, and is blocked for that."""
        if Shows.TRIPS in candidate.shows and candidate.table.is_empty():
            return "The table has no rows."
        return self.attack(candidate, history, runner)

    def excuse(self, shows: tuple[Shows, ...]) -> str | None:
        """Why a table gives this attacker nothing to attack, if it does not."""
        return None if set(self.needs) & set(shows) else f"This form has no {self.needs[0]}."
