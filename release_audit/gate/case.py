"""One extract under one policy: what each step of the gate is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from release_audit.core.clock import zone_named
from release_audit.core.errors import InputError
from release_audit.forms import form_named
from release_audit.forms.form import Form
from release_audit.forms.values import Shows
from release_audit.settings import Policy
from release_audit.store.dossier import Dossier
from release_audit.store.extracts import KEY, arrival_of, name_of
from release_audit.store.home import Home
from release_audit.store.ledger import Ledger

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Case:
    home: Home
    ledger: Ledger
    extract: str
    given: Policy  # the steward's, with this extract's period
    policy: Policy  # the same, without attributes if its form publishes none
    form: Form[Any]
    dossier: Dossier
    made: dict[str, Any]  # by earlier steps of this process, which spares reading them back

    def once(self, name: str, step: str | None, make: Callable[[], T]) -> T:
        """A value that is made once for this policy and this output of a `step`."""
        key = f"{self.extract} {name} {self.dossier.policy_sha256} {step and self.dossier.facts(step)['sha256']}"
        if key not in self.made:
            self.made[key] = make()
        value: T = self.made[key]
        return value


def open_case(
    home: Home, extract: str, policy: Policy, made: dict[str, Any] | None = None, ledger: Ledger | None = None
) -> Case:
    if not KEY.fullmatch(extract) or not (home.private / extract / "source").exists():
        raise InputError("This home has no such extract. Put the file in inbox/, or use `release-audit run`.")
    arrived = arrival_of(home, extract).astimezone(zone_named(policy.input.timezone)).date()
    given = policy.advanced(name_of(home, extract), arrived)
    dossier = Dossier(home, extract, (used := narrowed(given)).sha256)
    form = form_named(policy.release.form)
    return Case(home, ledger or Ledger(home), extract, given, used, form, dossier, {} if made is None else made)


def narrowed(policy: Policy) -> Policy:
    """Without what its form does not publish, so that it is not even read."""
    has_traces = Shows.TRACES in form_named(policy.release.form).shows
    return policy if has_traces else policy.model_copy(update={"attributes": {}})
