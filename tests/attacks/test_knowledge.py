"""The engine against the brute-force oracle."""

import random
from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from release_audit.attacks import knowledge
from release_audit.engine import bit_table, shards, subsequences, subset_kernel
from release_audit.engine.codes import rank
from release_audit.engine.shards import Runner
from release_audit.engine.visits import index_visits
from tests import oracle

ATTACKS = {
    "location": (lambda v, t: knowledge.location(v), lambda v, k, t: oracle.location(v, k)),
    "unique": (lambda v, t: knowledge.unique_location(v), lambda v, k, t: oracle.unique_location(v, k)),
    "time": (lambda v, t: knowledge.location_time(v), lambda v, k, t: oracle.location_time(v, k)),
    "run": (lambda v, t: knowledge.location_sequence(v, True), lambda v, k, t: oracle.location_sequence(v, k)),
    "gaps": (lambda v, t: knowledge.location_sequence(v, False), lambda v, k, t: oracle.location_sequence(v, k, False)),
    "frequency": (knowledge.location_frequency, oracle.location_frequency),
    "probability": (knowledge.location_probability, oracle.location_probability),
    "proportion": (knowledge.location_proportion, oracle.location_proportion),
    "home_work": (lambda v, t: knowledge.home_work(v), lambda v, k, t: oracle.home_work(v)),
}


def indexed(histories):
    """Index {(person, period): [(place, time), ...]}, with the rows shuffled."""
    rows = [(p, place, time) for p, key in enumerate(sorted(histories)) for place, time in histories[key]]
    random.Random(0).shuffle(rows)
    profile, place, time = np.array(rows).T
    person = np.unique([who for who, _ in sorted(histories)], return_inverse=True)[1].astype(np.uint32)
    return index_visits(profile.astype(np.uint32), person, place.astype(np.uint32), place.max() + 1, rank(time))


def check(attack, histories, k, tolerance):
    ours, reference = ATTACKS[attack]
    k = 2 if attack == "home_work" else k
    in_order = {key: sorted(visits, key=lambda visit: visit[::-1]) for key, visits in sorted(histories.items())}
    crowds = ours(indexed(histories), tolerance).smallest_crowds(k, Runner())
    assert crowds.tolist() == list(reference(in_order, k, tolerance).values())


@st.composite
def small_histories(draw):
    visit = st.tuples(st.integers(0, draw(st.integers(0, 5))), st.integers(0, draw(st.integers(0, 3))))
    key = st.tuples(st.integers(0, 11), st.integers(0, draw(st.sampled_from([0, 2]))))
    return draw(st.dictionaries(key, st.lists(visit, min_size=1, max_size=9), min_size=1, max_size=16))


@pytest.mark.parametrize("attack", ATTACKS)
@given(small_histories(), st.integers(1, 4), st.sampled_from([0, 0, 0.1, 0.2, 0.25, 0.5, 1]))
def test_agrees_with_the_oracle(attack, histories, k, tolerance):
    check(attack, histories, k, tolerance)


def town(seed, people, periods, places, longest):
    rng = random.Random(seed)
    weights = [1 / (place + 1) for place in range(places)]
    return {
        (person, period): [(rng.choices(range(places), weights)[0], rng.randrange(3)) for _ in range(size)]
        for person in range(people)
        for period in range(rng.choice(periods))
        for size in [rng.randint(1, longest)]
    }


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize(("people", "periods"), [(150, [1]), (9, [1, 3, 70])], ids=["plain", "rotating"])
def test_agrees_across_words_shards_and_batches(attack, people, periods, monkeypatch):
    monkeypatch.setattr(shards, "_SMALLEST_SHARD", 50)
    monkeypatch.setattr(bit_table, "_TABLE_WORDS", 1)
    monkeypatch.setattr(subset_kernel, "_MOST_ROWS", 4)
    check(attack, town(1, people, periods, places=6, longest=7), 3, 0.25)


@pytest.mark.parametrize("attack", ["location", "unique", "gaps"])
@pytest.mark.parametrize("periods", [[1], [1, 2, 5]], ids=["plain", "rotating"])
def test_a_few_targets_among_many_get_the_same_crowds(attack, periods):
    """With few askers, counts stop early and start from a sample of the holders."""
    visits = town(2, 2_000, periods, places=14, longest=25)
    asked = np.arange(len(visits)) % 150 == 0
    everyone = ATTACKS[attack][0](indexed(visits), 0).smallest_crowds(4, Runner())
    some = ATTACKS[attack][0](indexed(visits), 0).smallest_crowds(4, Runner(), asked)
    assert some[asked].tolist() == everyone[asked].tolist()
    assert everyone[asked].max() > 20


@pytest.mark.parametrize("periods", [[1], [1, 2, 90]], ids=["plain", "rotating"])
def test_counts_that_resume_over_many_words_are_exact(periods):
    histories = town(3, 3_000 if periods == [1] else 150, periods, places=7, longest=8)
    holders = {}
    sets = {key: frozenset(place for place, _ in visits) for key, visits in sorted(histories.items())}
    for (person, _), places in sets.items():
        for known in (known for k in range(1, 5) for known in oracle._choose(k)(sorted(places))):
            holders.setdefault(known, set()).add(person)
    expected = [min(len(holders[known]) for known in oracle._choose(4)(sorted(places))) for places in sets.values()]
    assert knowledge.unique_location(indexed(histories)).smallest_crowds(4, Runner()).tolist() == expected


@pytest.mark.parametrize("attack", ATTACKS)
def test_two_people_who_share_300_places_need_little_work(attack, monkeypatch):
    monkeypatch.setattr(shards, "WORK_LIMIT", 10_000_000)
    histories = {(person, 0): [(place, place) for place in range(300)] for person in range(2)}
    assert ATTACKS[attack][0](indexed(histories), 0.1).smallest_crowds(5, Runner()).tolist() == [2, 2]


def test_long_sequences_with_rare_places():
    """Past a short scan, the next visit to a place is found from the end."""
    rng = random.Random(5)
    paths = [rng.choices(range(7), [200, 200, 6, 3, 3, 2, 2], k=rng.randrange(60, 260)) for _ in range(80)]
    patterns = list(product(range(7), repeat=3))
    held = [
        {known for known in patterns if all(place in rest for rest in [iter(path)] for place in known)}
        for path in paths
    ]
    crowd = Counter(known for own in held for known in own)
    visits = indexed({(p, 0): [(place, time) for time, place in enumerate(path)] for p, path in enumerate(paths)})
    found = knowledge.location_sequence(visits, False).smallest_crowds(3, Runner())
    assert found.tolist() == [min(crowd[known] for known in own) for own in held]


@pytest.mark.parametrize("periods", [[1], [1, 3]], ids=["plain", "rotating"])
@pytest.mark.parametrize("long", [3, 100])
def test_someone_who_is_everywhere_is_searched_and_not_scanned(monkeypatch, periods, long):
    histories, rng = town(4, 400, periods, places=12, longest=7), random.Random(1)
    for person, period in ((400, 0), (401, 0), (401, 1)):
        places = [rng.randrange(12) if rng.random() < 0.1 else rng.randrange(600) for _ in range(500)]
        histories[person, period] = [(place, time) for time, place in enumerate(places)]
    visits = indexed(histories)
    for asked in (None, np.arange(len(histories)) % 40 == 0):
        found = []
        for limit in (10**9, long):
            monkeypatch.setattr(subsequences, "LONG", limit)
            found.append(knowledge.location_sequence(visits, False).smallest_crowds(4, Runner(), asked)[asked])
        assert np.array_equal(*found) and found[0].max() > 1


def crowds_by_counting(histories, instances_of, k):
    """Quicker than the oracle, where an instance fits exactly those who have it themselves."""
    own = {key: [set(instances_of(visits, n)) for n in range(1, k + 1)] for key, visits in sorted(histories.items())}
    people = Counter(each for _, each in {(key[0], each) for key in own for some in own[key] for each in some})
    return [min(people[each] for some in instances for each in some) for instances in own.values()]


@pytest.mark.parametrize("attack", ["location", "gaps"])
@pytest.mark.parametrize("k", [3, 4])
@pytest.mark.parametrize(("people", "periods", "places"), [(9_000, 1, 9), (3_000, 3, 9), (700, 1, 150)])
def test_floors_and_tables_of_pairs_change_no_crowd(attack, k, people, periods, places):
    rng, weights = random.Random(k), [1 / rank**2 ** (places > 9) for rank in range(1, places + 1)]
    histories = {
        key: [(place, time) for time, place in enumerate(rng.choices(range(places), weights, k=rng.randint(1, 9)))]
        for key in product(range(people), range(periods))
    }
    arrange = sorted if attack == "location" else list
    expected = crowds_by_counting(histories, lambda visits, n: combinations(arrange(p for p, _ in visits), n), k)
    assert ATTACKS[attack][0](indexed(histories), 0).smallest_crowds(k, Runner()).tolist() == expected
