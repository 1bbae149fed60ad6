"""The eight attacker models as a gate applies them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from release_audit.attacks import knowledge
from release_audit.attacks.knowledge import Knowledge
from release_audit.engine.compiled import Ids, Mask
from release_audit.engine.shards import Runner
from release_audit.engine.visits import Visits
from release_audit.settings import Gate


@dataclass(frozen=True)
class Model:
    """`knows` completes "Someone who knows ...". Of several `readings`, the worst counts."""

    name: str
    knows: str
    readings: Callable[[Visits, float], list[Knowledge]]
    fixed_k: int | None = None

    def searches(self, visits: Visits, gate: Gate) -> Iterator[tuple[Knowledge, int]]:
        return ((reading, self.fixed_k or gate.knowledge_length) for reading in self.readings(visits, gate.tolerance))

    def profile_crowds(self, visits: Visits, gate: Gate, runner: Runner, asked: Mask | None = None) -> Ids:
        crowds = (known.smallest_crowds(k, runner, asked) for known, k in self.searches(visits, gate))
        return reduce(np.minimum, crowds)

    def person_crowds(self, visits: Visits, gate: Gate, runner: Runner, targets: Mask | None = None) -> Ids:
        """Each target's smallest crowd under any of their pseudonyms; by default, everyone's."""
        asked = None if targets is None else targets[visits.places.person]
        smallest = visits.places.least_by_person(self.profile_crowds(visits, gate, runner, asked))
        return smallest if targets is None else smallest[targets]


MODELS = (
    Model("location_risk", "where {k} of a person's visits were", lambda v, _: [knowledge.location(v)]),
    Model("unique_location_risk", "{k} of a person's places", lambda v, _: [knowledge.unique_location(v)]),
    Model(
        "location_sequence_risk",
        "{k} of a person's visits in order",
        lambda v, _: [knowledge.location_sequence(v, consecutive) for consecutive in (True, False)],
    ),
    Model(
        "location_time_risk", "where and when {k} of a person's visits were", lambda v, _: [knowledge.location_time(v)]
    ),
    Model(
        "location_frequency_risk",
        "how often a person visited {k} of their places",
        lambda v, tolerance: [knowledge.location_frequency(v, tolerance)],
    ),
    Model(
        "location_probability_risk",
        "what share of a person's visits went to {k} of their places",
        lambda v, tolerance: [knowledge.location_probability(v, tolerance)],
    ),
    Model(
        "location_proportion_risk",
        "how {k} of a person's places compare with their most visited one",
        lambda v, tolerance: [knowledge.location_proportion(v, tolerance)],
    ),
    Model("home_work_risk", "a person's two most visited places", lambda v, _: [knowledge.home_work(v)], fixed_k=2),
)


def models_within(gate: Gate) -> list[Model]:
    """The models that know no more than `knowledge_length` facts."""
    return [model for model in MODELS if (model.fixed_k or 0) <= gate.knowledge_length]
