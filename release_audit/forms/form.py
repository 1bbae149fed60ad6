"""What a form of release must say for itself. The gate, the report and the publisher do the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from fractions import Fraction
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import polars as pl

from release_audit.aggregates.settings import Private
from release_audit.engine.shards import Runner
from release_audit.forms.study import Proposal, Study
from release_audit.forms.values import Built, Extract, History, Placed, Shows
from release_audit.forms.words import Words, common_biases
from release_audit.places import Cells, Geography, Locations
from release_audit.settings import Gate, Policy, Release, exactly

if TYPE_CHECKING:
    from release_audit.aggregates.private.mechanisms import Mechanism

S = TypeVar("S", bound=Release)
P = TypeVar("P", bound=Private)


class Form(ABC, Generic[S]):
    settings: type[S]  # its keys under [release]
    shows: tuple[Shows, ...]
    faults: Mapping[str, pl.Expr] = MappingProxyType({})  # more reasons to quarantine a row

    def check(self, policy: Policy[S]) -> None:
        """Refuse a policy that cannot work, before the extract is read."""

    def geography(self, policy: Policy[S], locations: Locations | None) -> Geography:
        return locations or Cells(policy.release.resolution or 0)

    def freezes(self, release: S) -> str | None:
        """The name of a table, with a row for each `person` key, that must stay the same in every later release."""
        return None

    def place(self, extract: Extract, policy: Policy[S], frozen: pl.DataFrame | None) -> Placed[S]:
        geography = self.geography(policy, extract.locations)
        return Placed(extract, policy, geography, *extract.located(geography))

    def propose(self, study: Study, policy: Policy[S]) -> Iterable[Proposal]:
        """Settings of this form that may pass, for `suggest` to try."""
        return ()

    def write_more(self, folder: Path, table: pl.LazyFrame, policy: Policy[S], places: Geography) -> dict[str, str]:
        """Add files to a release, from its table and its places alone. Returns what each holds."""
        return {}

    def members(self, table: pl.DataFrame, policy: Policy[S], places: Geography) -> pl.DataFrame | None:
        """If its rows have wider places of one's own: each `place` that a reader knows to lie in a `label`."""
        return None

    def words(self, table: pl.LazyFrame, policy: Policy[S], places: Geography) -> Words:
        """What its folder and its report say of a table. Whatever depends on the rows must be read from them here."""
        holds, found = self.methods(policy)
        biases = [*self.biases(policy), *common_biases(policy)]
        return Words(self.summary(policy, places), self.columns(policy, places), holds, found, biases)

    def biases(self, policy: Policy[S]) -> list[str]:
        """How its tables mislead a reader who takes them at face value."""
        return []

    @abstractmethod
    def summary(self, policy: Policy[S], places: Geography) -> str:
        """In a few words."""

    @abstractmethod
    def columns(self, policy: Policy[S], places: Geography) -> dict[str, str]:
        """Each published column and its precision."""

    @abstractmethod
    def methods(self, policy: Policy[S]) -> tuple[str, str]:
        """For the data's users, and from the policy alone: what the table holds, and what its audit found."""


class ExactForm(Form[S]):
    """It builds its table from the visits, and the attackers decide."""

    @abstractmethod
    def build(self, placed: Placed[S], history: History, runner: Runner) -> Built: ...


class PrivateForm(Form[P]):
    """It hands over a mechanism, without seeing the visits. The gate charges, runs and checks that."""

    shows = (Shows.NOISY_COUNTS,)

    @abstractmethod
    def mechanism(self, policy: Policy[P], locations: Locations | None) -> "Mechanism[Any, Any]": ...


def describe_time(policy: Policy, of: str = "the") -> str:
    return f"The start of {of} time bucket ({policy.release.time_precision}, {policy.input.timezone})."


def describe_guarantee(policy: Policy[Private]) -> str:
    epsilon, delta = policy.release.guarantee
    text = f"It is differentially private for each {policy.input.unit}, with epsilon {epsilon:g} and delta {delta:g}."
    if policy.release.chosen_from_data:
        text += " Its settings were chosen by looking at the raw data, and that choice is outside the guarantee."
    return text


def too_little_kept(kept: int, total: int, gate: Gate, remover: str, what: str = "visits") -> str | None:
    """Why a candidate that keeps so many visits is not worth publishing, if it is not."""
    if not kept:
        return f"{remover} leaves nothing of this form."
    if Fraction(kept, total) < exactly(gate.min_kept_share):
        return (
            f"{remover} keeps only {kept / total:.1%} of this form's {what}; min_kept_share is {gate.min_kept_share:g}."
        )
    return None
