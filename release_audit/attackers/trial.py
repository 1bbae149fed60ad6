"""What an attacker is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from release_audit.attackers.results import Result
from release_audit.engine.shards import Runner
from release_audit.forms import form_named
from release_audit.forms.form import Form, Shows
from release_audit.gate.history import covered, overlapping
from release_audit.settings import Policy
from release_audit.store.ledger import Published
from release_audit.traces.generalise import Generalised
from release_audit.workspace import Workspace


@dataclass(frozen=True)
class Trial:
    work: Workspace
    runner: Runner
    history: Callable[[], list[Published]]  # the earlier releases, oldest first

    @property
    def policy(self) -> Policy:
        return self.work.policy

    @property
    def candidate(self) -> Generalised:
        return self.work.candidate()

    def overlapping(self) -> list[Published]:
        """The earlier releases that cover some of the candidate's period."""
        earlier = {release.folder: release for release in self.history()}
        return [earlier[folder] for folder in overlapping(self.work, earlier, "", *covered(self.work))]


@dataclass(frozen=True)
class Attacker:
    """`attack` returns a result or, if the attacker does not apply, the reason."""

    name: str
    threat: Literal["Singling out", "Linkability", "Inference"]
    description: str
    attack: Callable[[Trial], Result | str]
    needs: tuple[Shows, ...] = (Shows.TRACES,)  # any of these
    recalls: Callable[[list[Published]], list[Published]] = lambda _history: []  # what `purge` must keep for it

    def excuse(self, form: Form) -> str | None:
        """Why a form gives this attacker nothing to attack, if it does not."""
        return None if set(self.needs) & set(form.shows) else f"This form has no {self.needs[0]}."


def showing(shown: Shows, history: list[Published]) -> list[Published]:
    return [release for release in history if shown in form_named(release.release.form).shows]
