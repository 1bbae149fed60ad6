import random
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from release_audit.attacks import knowledge
from release_audit.engine.shards import Runner
from release_audit.protections import suppression
from release_audit.protections.grouping import group_identical
from release_audit.protections.suppression import suppress
from release_audit.settings import Gate
from tests import oracle
from tests.attacks.test_knowledge import ATTACKS, indexed
from tests.scenes import CROWDED, RISKY, visits


@st.composite
def histories(draw):
    """Distinct visits, with each pseudonym in a period of its own."""
    visit = st.tuples(st.integers(0, draw(st.integers(1, 4))), st.integers(0, 2))
    key = st.tuples(st.integers(0, 24), st.integers(0, draw(st.integers(0, 1))))
    drawn = draw(st.dictionaries(key, st.sets(visit, min_size=1, max_size=6), min_size=8, max_size=30))
    return {
        key: sorted(((place, 3 * key[1] + time) for place, time in drawn[key]), key=lambda v: v[::-1])
        for key in sorted(drawn)
    }


gates = st.builds(
    Gate,
    max_risk=st.sampled_from([0.5, 0.34, 0.2]),
    max_mean_risk=st.sampled_from([None, None, 0.2]),
    knowledge_length=st.integers(1, 4),
    tolerance=st.sampled_from([0.0, 0.25]),
)


def person_crowds(data, gate):
    for reference in [oracle.combined, *(reference for _, reference in ATTACKS.values())]:
        crowds = reference(data, gate.knowledge_length, gate.tolerance)
        yield {who: min(crowd for key, crowd in crowds.items() if key[0] == who) for who, _ in data}


def suppressed(data, gate):
    kept = iter(suppress(indexed(data), gate, Runner()))
    left = {key: [visit for visit in own if next(kept)] for key, own in data.items()}
    return {key: own for key, own in left.items() if own}


@settings(max_examples=settings().max_examples * 2 // 3)
@given(histories(), gates)
def test_what_is_left_passes_the_oracle(data, gate):
    if left := suppressed(data, gate):
        for crowds in person_crowds(left, gate):
            assert min(crowds.values()) >= gate.crowd
            assert sum(Fraction(1, crowd) for crowd in crowds.values()) <= Fraction(str(gate.max_mean_risk or 1)) * len(
                crowds
            )


@settings(max_examples=settings().max_examples // 3)
@given(histories(), gates)
def test_no_less_is_kept_than_by_dropping_people(data, gate):
    limits = {"max_mean_risk": None, "max_linkage_rate": 1, "max_relinking_rate": 1}  # singling out alone
    gate, baseline = gate.model_copy(update=limits), data
    while failing := {who for crowds in person_crowds(baseline, gate) for who in crowds if crowds[who] < gate.crowd}:
        baseline = {key: own for key, own in baseline.items() if key[0] not in failing}
    assert sum(map(len, suppressed(data, gate).values())) >= sum(map(len, baseline.values()))


def test_rare_visits_go_and_their_people_stay():
    data = {(who, 0): [(0, 0), (1, 1), (2 + who, 2)] for who in range(20)}
    assert suppressed(data, Gate()) == {key: [(0, 0), (1, 1)] for key in data}
    assert np.all(suppress(indexed({key: own[:2] for key, own in data.items()}), Gate(), Runner()))


def test_the_attackers_audit_the_suppressed_release(scene):
    assert scene.policy("[release]\nsuppress = true").extract(RISKY).run() == "published"
    assert len(CROWDED) <= len(scene.release) < len(RISKY)


def test_the_gate_takes_nothing_on_trust(scene, monkeypatch):
    monkeypatch.setattr("release_audit.protections.suppression.suppress", lambda v, *_: np.ones(len(v.time), bool))
    assert scene.policy("[release]\nsuppress = true").extract(RISKY).run() == "blocked"


def test_too_little_left_is_blocked(scene):
    assert scene.policy("[release]\nsuppress = true").extract(visits((19, "AB"))).materialize(checks=False) == "blocked"
    assert scene.verdict["reasons"][0] == "Suppression leaves nothing of this form."
    assert scene.extract(visits((20, "A"), (19, "B" * 10)), "other.csv").materialize(checks=False) == "blocked"
    assert "keeps only 9.5%" in scene.verdict["reasons"][0]
    assert scene.published == []


@given(histories(), st.integers(2, 4))
def test_grouping_leaves_only_groups_and_keeps_those_that_there_are(data, size):
    facts = knowledge.location_time(indexed(data).distinct()).facts
    kept, spans = group_identical(facts, size), list(map(slice, facts.start[:-1], facts.start[1:]))
    before, after = [tuple(facts.item[s]) for s in spans], [tuple(facts.item[s][kept[s]]) for s in spans]
    assert all(after.count(each) >= size for each in after if each)
    assert all(new == old for old, new in zip(before, after, strict=True) if before.count(old) >= size)


@pytest.mark.parametrize("k", [1, 4])
def test_a_sample_ends_only_a_search_that_would_keep_less(monkeypatch, k):
    rng, gate = random.Random(0), Gate(max_risk=0.1, knowledge_length=k, max_linkage_rate=1, max_relinking_rate=1)
    data = {(person, 0): [(rng.randrange(4), time) for time in range(6)] for person in range(2_000)}
    whole = suppress(indexed(data), gate, Runner())
    monkeypatch.setattr(suppression, "_SAMPLE", 400)
    assert suppress(indexed(data), gate, Runner()).sum() >= 0.99 * whole.sum()


@pytest.mark.parametrize("seed", range(20))
def test_no_group_is_broken_up_to_found_a_shorter_one(seed):
    """Long patterns are tried at only some lengths, so that of a group may lie between two."""
    rng, whole = random.Random(seed), list(range(40))
    lists = [whole] * 3 + [whole[: 30 + seed % 8]] * 3
    lists += [sorted(rng.sample(whole[: 30 + seed % 8], 29 + seed % 8)) for _ in range(2)] * 2
    data = {(person, 0): [(0, time) for time in times] for person, times in enumerate(lists)}
    facts = knowledge.location_time(indexed(data)).facts
    kept = group_identical(facts, 3)
    after = [tuple(facts.item[a:b][kept[a:b]]) for a, b in pairwise(facts.start)]
    assert all(after.count(each) >= 3 for each in after if each)
    assert list(map(len, after[:6])) == list(map(len, lists[:6]))
