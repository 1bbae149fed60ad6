"""One extract under one policy: what each step of the gate is given."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from release_audit.core.clock import zone_named
from release_audit.core.errors import InputError
from release_audit.forms import form_named
from release_audit.forms.form import Form
from release_audit.ingest.recognise import is_settled
from release_audit.policy.loading import with_lines
from release_audit.policy.promises import unpublished
from release_audit.settings import Policy
from release_audit.store.acts import Signed
from release_audit.store.dossier import Dossier
from release_audit.store.extracts import KEY, arrival_of, implied_keys, name_of
from release_audit.store.home import Home
from release_audit.store.ledger import Ledger

T = TypeVar("T")


class Correction(NamedTuple):
    replaces: str  # a release's folder
    signed: Signed


@dataclass(frozen=True, eq=False)
class Case:
    home: Home
    ledger: Ledger
    extract: str
    given: Policy  # the steward's, with this extract's shape and period
    policy: Policy  # the same, without the columns that its form does not publish
    form: Form[Any]
    dossier: Dossier
    made: dict[str, Any]  # by earlier steps of this process, which spares reading them back
    written: Policy  # as its file has it
    policy_file: Path | None = None  # unless it is the home's
    correction: Correction | None = None

    def once(self, name: str, step: str | None, make: Callable[[], T]) -> T:
        """A value that is made once for this policy and this output of a `step`."""
        key = f"{self.extract} {name} {self.dossier.policy_sha256} {step and self.dossier.facts(step)['sha256']}"
        if key not in self.made:
            self.made[key] = make()
        value: T = self.made[key]
        return value


def open_case(
    home: Home,
    extract: str,
    policy: Policy,
    made: dict[str, Any] | None = None,
    ledger: Ledger | None = None,
    policy_file: Path | None = None,
    correction: Correction | None = None,
) -> Case:
    if not KEY.fullmatch(extract) or not (home.private / extract / "source").exists():
        raise InputError("This home has no such extract. Put the file in inbox/, or use `release-audit run`.")
    arrived = arrival_of(home, extract).astimezone(zone_named(policy.input.timezone)).date()
    given = for_its_shape(policy, home, extract).advanced(name_of(home, extract), arrived)
    dossier = Dossier(home, extract, (used := narrowed(given)).sha256)
    form = form_named(given.release.form)
    ledger, made = ledger or Ledger(home), {} if made is None else made
    return Case(home, ledger, extract, given, used, form, dossier, made, policy, policy_file, correction)


def for_its_shape(policy: Policy, home: Home, extract: str) -> Policy:
    """With what the extract's columns say of its shape, and then with the default form for that."""
    if not is_settled(policy.input) and (keys := implied_keys(home, extract, policy)):
        policy = policy.with_input(**keys)
    of_trips = policy.input.kind == "trips" or policy.input.unit == "trip"
    return (
        with_lines(policy, {"form": "trips"}) if of_trips and "form" not in policy.release.model_fields_set else policy
    )


def narrowed(policy: Policy) -> Policy:
    """Without what its form does not publish, so that it is not even read."""
    return policy.model_copy(update={section: {} for section in unpublished(policy)})
