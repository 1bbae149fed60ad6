"""The linkability game: someone with a public data set claims who else is in the protected one."""

from math import log

import numpy as np
from pydantic import BaseModel

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.membership.likelihood import Background, log_ratios
from release_audit.aggregates.presence import Presence
from release_audit.engine.arrays import ranges
from release_audit.engine.compiled import Keys

_ODDS_TO_CLAIM = 9


class Claims(BaseModel):
    """`confidence` and `confidence_improvement` are None without claims."""

    targets: str
    attacked: int
    claims: int
    correct: int
    base_rate: float
    confidence: float | None
    confidence_improvement: float | None
    effectiveness: float  # facts learnt, for each visit that the attacker had to know


def confidence_improvement(confidence: float, base_rate: float) -> float | None:
    return (confidence - base_rate) / (1 - base_rate) if base_rate < 1 else None


def play(presence: Presence, defence: Defence, targets: dict[str, Keys], rng: np.random.Generator) -> list[Claims]:
    """People are split equally into public only, shared and protected only. Public `targets` are attacked."""
    profiles, person = presence.behind.visits.places, presence.behind.people.to_numpy()
    third = rng.permutation(np.tile(np.arange(3, dtype=np.uint8), int(person.max()) // 3 + 1))
    public, protected = third < 2, third > 0
    people = presence.people_among(protected).astype(np.int32)
    published, background = defence.apply(people, *defence.draws(rng, people.shape)), Background(presence, public, 1)
    found = []
    for name, chosen in targets.items():
        if not len(chosen := chosen[public[person[chosen]]]):
            continue
        sizes, member = profiles.sizes[chosen], protected[person[chosen]]
        cells, owner = presence.cell[ranges(profiles.start[chosen], sizes)], np.repeat(np.arange(len(chosen)), sizes)
        ratios = log_ratios(published[cells, None], background.around(cells, person[chosen][owner]), defence)
        claimed = np.bincount(owner, ratios[:, 0]) > log(_ODDS_TO_CLAIM)
        confidence = float(member[claimed].mean()) if claimed.any() else None
        found.append(
            Claims(
                targets=name,
                attacked=len(chosen),
                claims=claimed.sum(),
                correct=member[claimed].sum(),
                base_rate=member.mean(),
                confidence=confidence,
                confidence_improvement=None
                if confidence is None
                else confidence_improvement(confidence, member.mean()),
                effectiveness=member[claimed].sum() / sizes.sum(),
            )
        )
    return found
