from itertools import combinations

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from release_audit import anonymity
from tests.scenes import visits

EXAMPLE = pl.DataFrame(
    {"area": list("aaabbbccc"), "place": ["clinic"] * 3 + ["gym", "clinic", "bar", "clinic", "bar", "bar"]}
)


def test_the_worked_example():
    found = anonymity.table_anonymity(EXAMPLE, ["area"], "place")
    assert found[:4] == pytest.approx((3, 1, 1, 4 / 9))
    assert anonymity.homogeneity_attack(EXAMPLE, ["area"], "place").select("area", "guess").rows() == [("a", "clinic")]
    struck = anonymity.background_knowledge_attack(EXAMPLE, ["area"], "place", ["clinic"])
    assert struck.select("area", "guess", "confidence").rows() == [("b", "bar", 0.5), ("c", "bar", 1.0)]


def test_distinct_diversity_can_hide_a_good_guess():
    found = anonymity.table_anonymity(pl.DataFrame({"q": 0, "s": [0] * 8 + [1, 2]}), ["q"], "s")
    assert (found.distinct_l, found.entropy_l, found.classes["confidence"][0]) == pytest.approx(
        (3, 1.89, 0.8), abs=0.005
    )


def test_ordered_values_and_people_not_rows():
    table = pl.DataFrame({"uid": [1, 1, 1, 2, 3], "q": [0, 0, 0, 1, 1], "s": [1, 1, 1, 2, 3]})
    found = anonymity.table_anonymity(table, ["q"], "s", uid_col="uid", ordered=True)
    assert (found.k, found.t) == pytest.approx((1, (2 / 3 + 1 / 3) / 2))


def test_two_diverse_tables_disclose_together():
    first = pl.DataFrame({"uid": [1, 2, 3], "q": 0, "s": ["flu", "hiv", "gout"]})
    second = pl.DataFrame({"uid": [2, 3, 4, 5, 6], "q": [0, 1, 0, 1, 1], "s": ["hiv", "gout", "cold", "flu", "cold"]})
    found = anonymity.composition_attack([first, second], ["q"], "s", uid_col="uid")
    assert found.select("uid", "values", "disclosed", "disclosed_alone").rows() == [
        (2, ["hiv"], True, False),
        (3, ["flu", "gout"], False, False),
    ]


@given(st.lists(st.sets(st.sampled_from("ABCDE"), min_size=1), max_size=12), st.integers(1, 3))
def test_rules_agree_with_counting_by_hand(sets, k):
    sets = [*sets, {"A", "D"}]
    table = pl.DataFrame(
        [(who, place) for who, own in enumerate(sets) for place in own], ["uid", "place"], orient="row"
    )
    expected = {
        known: (sum(set(known) <= other for other in sets), sum({*known, "D"} <= other for other in sets))
        for own in sets
        if "D" in own
        for size in range(1, k + 1)
        for known in combinations(sorted(own - {"D"}), size)
    }
    rules = anonymity.attribute_inference(table, ["D"], k)
    assert {tuple(known): counts for known, *rest in rules.rows() for counts in [tuple(rest[:2])]} == expected


def test_disclosure_is_not_a_population_rule():
    sets = ["AD"] * 6 + ["BD"] + ["C"] * 7
    table = pl.DataFrame(
        [(who, place) for who, own in enumerate(sets) for place in own], ["uid", "place"], orient="row"
    )
    rules = anonymity.attribute_inference(table, ["D"], 2)
    assert rules.rows() == [(["A"], 6, 6, 1.0, 1.0, True), (["B"], 1, 1, 1.0, 1.0, False)]


def test_unicity_covers_the_true_share():
    # One of three people has a place of their own, as one of their two points.
    found = anonymity.unicity(visits((1, "AB"), (2, "AC")), [1, 2, 3])
    assert found["low"][0] < 1 / 6 < found["high"][0]
    assert found["low"][1] < 1 / 3 < found["high"][1]
    assert (found["high"] - found["low"])[0] < 0.04
    assert found.select("unicity", "draws", "excluded").row(2) == (None, 0, 3)
