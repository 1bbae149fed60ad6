"""What an attacker is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from release_audit.attacks.engine.shards import Runner
from release_audit.gate.results import Result
from release_audit.policy import Policy
from release_audit.protections.generalise import Generalised


class Earlier(NamedTuple):
    """The release before this one. Its people are numbered as in this extract, or beyond if they are not in it."""

    extract: str
    table: pl.DataFrame  # as published, and a `person` for each row
    h3_resolution: int | None


@dataclass(frozen=True)
class Trial:
    candidate: Generalised
    policy: Policy
    runner: Runner
    unsuppressed: Callable[[], Generalised]  # the whole extract, at the candidate's precision
    earlier: Callable[[], Earlier | None]


@dataclass(frozen=True)
class Attacker:
    """`attack` returns a result or, if the attacker does not apply, the reason."""

    name: str
    threat: Literal["Singling out", "Linkability", "Inference"]
    description: str
    attack: Callable[[Trial], Result | str]
