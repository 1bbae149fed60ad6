"""What a form of release must say for itself. The gate, the report and the publisher do the rest."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from fractions import Fraction
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from release_audit.core.wording import cell_width
from release_audit.engine.shards import Runner
from release_audit.places import index_places
from release_audit.settings import Gate, Policy, Release, exactly
from release_audit.traces.generalise import Generalised

if TYPE_CHECKING:
    from release_audit.store.ledger import Ledger
    from release_audit.workspace import Workspace

_COMMON_KEYS = ("form", "time_precision", "bounds", "start", "days", "advance")
_NOTHING: Mapping[str, Any] = MappingProxyType({})


class Shows(StrEnum):
    """What a table gives away. It decides which attackers apply, and which parts the report has."""

    TRACES = "traces under pseudonyms"
    RECTANGLES = "rectangles"
    COUNTS = "counts"
    NOISY_COUNTS = "counts with differential privacy"


class Placement(NamedTuple):
    place: pl.Series  # of each validated visit: its row in `places`, or null if it is left out
    places: pl.DataFrame  # `place`, `lat` and `lng`
    private: Mapping[str, pl.DataFrame] = _NOTHING  # more tables for later steps


class Built(NamedTuple):
    table: pl.DataFrame  # the candidate
    counts: dict[str, int]  # at least `rows` and `people`
    private: Mapping[str, pl.DataFrame] = _NOTHING
    refusal: str | None = None  # why it cannot be published, whatever the attackers find
    too_little: bool = False  # whether that is because it keeps too little, which another form may not
    folder: str | None = None  # under published/; by default the extract's key
    period_utc: tuple[datetime, datetime] | None = None  # by default its buckets, as far as there are visits


class Form(ABC):
    shows: tuple[Shows, ...]
    keys: tuple[str, ...]  # of [release], besides those that every form uses
    faults: Mapping[str, pl.Expr] = _NOTHING  # more reasons to quarantine a row
    may_overlap_itself = False  # whether one period may be released twice in this form

    def narrow(self, policy: Policy) -> Policy:
        """The policy without what this form does not use, so that no verdict or manifest claims it."""
        unused = {key: field.default for key, field in Release.model_fields.items() if key not in self.all_keys}
        return policy.with_release(**unused).model_copy(update={} if Shows.TRACES in self.shows else {"attributes": {}})

    @property
    def all_keys(self) -> set[str]:
        return {*_COMMON_KEYS, *self.keys}

    def check(self, work: "Workspace") -> None:  # noqa: B027
        """Refuse a policy that cannot work, before the extract is read."""

    def place(self, work: "Workspace") -> Placement:
        return Placement(*index_places(work.validated(), work.policy.release.h3_resolution, work.locations))

    def generalise(self, work: "Workspace") -> Generalised:
        """Everyone's visits at this form's precision, before anything is removed."""
        raise NotImplementedError

    @abstractmethod
    def build(self, work: "Workspace", ledger: "Ledger", runner: Runner) -> Built: ...

    def read_back(self, work: "Workspace") -> Generalised:
        """The visits that the stored candidate shows, or is made of, for the attackers."""
        return work.generalised()

    def objections(self, work: "Workspace", ledger: "Ledger") -> list[str]:
        """Further reasons, looked up anew for every verdict, why the candidate cannot be published."""
        return []

    def memory(self, work: "Workspace") -> pl.DataFrame | None:
        """What the audits of later releases need to know of this one, with a `person` for each row."""
        return None

    def write_more(self, folder: Path, table: pl.LazyFrame) -> None:  # noqa: B027
        """Add files to a release, from its table alone."""

    def h3_resolution(self, release: Release) -> int | None:
        """That of its places, or the nearest to it; None for the user's own places."""
        return None if release.locations else release.h3_resolution

    @abstractmethod
    def summary(self, policy: Policy) -> str:
        """In a few words."""

    @abstractmethod
    def columns(self, policy: Policy) -> dict[str, str]:
        """Each published column and its precision."""

    @abstractmethod
    def methods(self, policy: Policy) -> tuple[str, str]:
        """For the data's users, and from the policy alone: what the table holds, and what its audit found."""


def describe_places(policy: Policy) -> str:
    return "own places" if policy.own_places else f"{cell_width(policy.release.h3_resolution)} cells"


def describe_place(policy: Policy) -> dict[str, str]:
    """The columns `place`, `lat` and `lng`."""
    resolution = policy.release.h3_resolution
    cell = f"An H3 cell at resolution {resolution}, about {cell_width(resolution)} across."
    return {
        "place": "One of the publisher's own places." if policy.own_places else cell,
        "lat": "The latitude of the place's centre, in degrees.",
        "lng": "The longitude of the place's centre, in degrees.",
    }


def describe_time(policy: Policy, of: str = "the") -> str:
    return f"The start of {of} time bucket ({policy.release.time_precision}, {policy.input.timezone})."


def too_little_kept(kept: int, total: int, gate: Gate, remover: str) -> str | None:
    """Why a candidate that keeps so many visits is not worth publishing, if it is not."""
    if not kept:
        return f"{remover} leaves nothing of this form."
    if Fraction(kept, total) < exactly(gate.min_kept_share):
        return (
            f"{remover} keeps only {kept / total:.1%} of this form's visits; min_kept_share is {gate.min_kept_share:g}."
        )
    return None
