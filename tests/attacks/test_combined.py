"""Mixed facts, against the brute-force oracle."""

import random
from datetime import timedelta
from fractions import Fraction
from itertools import product
from types import SimpleNamespace

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from release_audit.attackers.singling_out import ATTACKERS
from release_audit.attacks import combined
from release_audit.attacks.models import MODELS
from release_audit.core.errors import WorkLimitError
from release_audit.engine.shards import Runner
from release_audit.protections.suppression import suppress
from release_audit.settings import Gate, Policy
from tests import oracle
from tests.attacks.test_knowledge import indexed
from tests.scenes import MONDAY, visits


def in_order(histories):
    return {key: sorted(own, key=lambda visit: visit[::-1]) for key, own in sorted(histories.items())}


def attacked(histories, gate):
    candidate = SimpleNamespace(
        policy=Policy(gate=gate), traces=SimpleNamespace(visits=indexed(histories)), crowds={}, rehearsed=False
    )
    return ATTACKERS[-1].attack(candidate, [], Runner())


@st.composite
def histories(draw):
    """A few routines, each followed by several pseudonyms."""
    visit = st.tuples(st.integers(0, draw(st.integers(0, 2))), st.integers(0, draw(st.integers(1, 4))))
    routines = draw(st.lists(st.sets(visit, min_size=1, max_size=6), min_size=1, max_size=14))
    key = st.tuples(st.integers(0, 29), st.integers(0, draw(st.integers(0, 1))))
    return in_order(draw(st.dictionaries(key, st.sampled_from(routines), min_size=8, max_size=40)))


gates = st.builds(
    Gate,
    max_risk=st.sampled_from([1.0, 0.5, 0.34]),
    max_mean_risk=st.sampled_from([None, 0.2, 0.25, 0.5]),
    knowledge_length=st.integers(1, 5),
    tolerance=st.sampled_from([0.0, 0.25, 1.0]),
)


@settings(max_examples=settings().max_examples * 2 // 3)
@given(histories(), gates)
def test_the_decision_is_the_oracles_and_the_figures_are_bounds(data, gate):
    crowds = oracle.combined(data, gate.knowledge_length, gate.tolerance)
    crowds = [min(n for key, n in crowds.items() if key[0] == who) for who in {who for who, _ in data}]
    mean, result = sum(Fraction(1, n) for n in crowds) / len(crowds), attacked(data, gate)
    assert result.passed == (min(crowds) >= gate.crowd and mean <= Fraction(str(gate.max_mean_risk or 1)))
    found = result.figures
    assert found.get("crowd_at_least", 0) <= min(crowds) <= found.get("crowd_at_most", len(crowds))
    assert found.get("mean_risk_at_least", 0) - 1e-9 <= mean <= found.get("mean_risk_at_most", 1) + 1e-9
    assert found.get("people_at_risk_at_least", 0) <= sum(n < gate.crowd for n in crowds)


@pytest.mark.parametrize(("k", "tolerance", "enough"), [(3, 0.0, 99), (3, 1.0, 99), (4, 1.0, 99), (5, 1.0, 3)])
def test_crowds_are_exact_where_order_tells(k, tolerance, enough):
    """Most people make most visits, so that a run can be rarer than any visit."""
    rng, grid = random.Random(k), [(place, time) for time in range(3) for place in range(3)]
    data = {(n // 2, n % 2): [visit for visit in grid if rng.random() < 0.8] for n in range(240 // k)}
    visits, gate = indexed(data), Gate(max_risk=1.0, knowledge_length=k, tolerance=tolerance)
    alone = MODELS[2].profile_crowds(visits, gate, Runner())
    *_, without_sequences, found = combined.narrow_by_mixes(visits, gate, Runner(enough=enough), alone)
    assert found.clip(max=enough).tolist() == [min(n, enough) for n in oracle.combined(data, k, tolerance).values()]
    assert (found < without_sequences).any()


def test_past_the_limit_the_gate_has_no_answer_and_suppression_makes_twins(monkeypatch):
    monkeypatch.setattr(combined, "MOST_SEQUENCES", 0)
    data = {(n, 0): list(zip(path, range(7), strict=True)) for n, path in enumerate(product(range(2), repeat=7))}
    data = {key: own for key, own in data.items() if 3 <= sum(place for place, _ in own) <= 4}
    gate = Gate(max_risk=0.5, knowledge_length=3, tolerance=1.0, max_linkage_rate=1.0, max_relinking_rate=1.0)
    with pytest.raises(WorkLimitError):
        attacked(data, gate)
    kept = suppress(indexed(data), gate, Runner())
    assert combined.twin_crowds(indexed(data).keep(kept)[0]).min() >= 2


def test_came_on_monday_and_twice_in_all(scene):
    day = timedelta(days=1)
    groups = [(30, "AAA", 0), (30, "AA", 2), (1, "AA", 0)]
    table = pl.concat(
        visits((count, path), start=MONDAY + first * day, gap=day).with_columns(uid=f"{i}" + pl.col("uid"))
        for i, (count, path, first) in enumerate(groups)
    )
    assert scene.extract(table).run() == "blocked"
    assert len(scene.verdict["reasons"]) == 1
    assert scene.verdict["attackers"]["combined_risk"]["crowd_at_most"] == 1
    assert "at least 1 of 61 people" in scene.report
    assert scene.policy("[release]\nsuppress = true").run() == "published"
    assert len(scene.release) >= 150
