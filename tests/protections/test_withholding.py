"""A sensitive column: what the gate asks of it, and how suppression meets that."""

from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from release_audit.attackers import inference, linkage, relinking
from release_audit.attackers.candidate import Candidate, spans_of
from release_audit.core.keys import Secret
from release_audit.engine.shards import Runner
from release_audit.forms import form_named
from release_audit.forms.values import Extract
from release_audit.ingest.steps import Travel
from release_audit.policy.loading import as_policy
from tests.scenes import MONDAY, visits

DAY = timedelta(days=1)


def holding(*groups, gap=timedelta(hours=1)):
    """From (their places, {value: how many people})."""
    values = [value for _, counts in groups for value, count in counts.items() for _ in range(count)]
    table = visits(*((sum(counts.values()), path) for path, counts in groups), gap=gap)
    return table.with_columns(ticket=pl.Series(values).gather(table["uid"].str.slice(1).cast(int)))


def audited(table, **sections):
    """The table that would be published, and the results of the attackers that read the column."""
    policy = as_policy({"attributes": {"ticket": {"sensitive": True}}, **sections}, "The policy")
    rows = table.select(pl.exclude("uid"), person=pl.col("uid").str.slice(1).cast(pl.UInt32))
    form = form_named("trajectories")
    placed = form.place(
        Extract("week", Travel(rows, None, policy.input), table["uid"], None, Secret(b"secret"), pl.Series),
        policy,
        None,
    )
    built = form.build(placed, [], Runner())
    candidate = Candidate(lambda: built.table, built.private, placed, form.shows, spans_of(built.table, placed))
    return built.table, [module.attack(candidate, [], Runner()) for module in (inference, linkage, relinking)]


@pytest.mark.parametrize("other", ["unknown", "N/A", "Disabled"])
def test_a_blank_or_another_spelling_is_no_second_value(other):
    found = audited(holding(("AB", {"disabled": 30, other: 30})))[1][0]
    assert (found.passed, found.figures["distinct_l"], found.figures["confidence"]) == (False, 1, 1)


@pytest.mark.parametrize("rare", ["ann@example.org", "unknown"])
def test_each_value_needs_a_crowd(rare):
    found = audited(holding(("AB", {"adult": 40, "child": 40, rare: 19})))[1][0]
    assert (found.passed, found.figures["fewest_holders"]) == (False, 19)
    assert "ann@" not in found.finding


def test_a_disclosure_is_named_before_a_rare_blank():
    assert "as few as 1 value" in audited(holding(("AB", {"disabled": 30, "unknown": 2})))[1][0].finding


def test_coming_only_once_can_disclose_a_value():
    found = audited(holding(("A", {"disabled": 20}), ("AA", {"disabled": 30, "adult": 50})))[1][0]
    assert (found.passed, found.value) == (False, 1)


def test_the_column_links_pseudonyms():
    table = holding(("AA", {str(salary): 1 for salary in range(40)}), gap=DAY)
    _, linked, relinked = audited(table, release={"pseudonyms": "per_day"})[1]
    assert (linked.value, relinked.value) == (1, 1)


def test_the_column_links_to_an_earlier_release(scene):
    table = holding(("A", {str(salary): 1 for salary in range(40)}))
    policy = "[attributes.ticket]\nsensitive = true\n[gate]\nmax_risk = 1.0\nmax_relinking_rate = 0.5"
    assert scene.policy(policy).extract(table, "first.csv").run() == "published"
    assert scene.extract(table.with_columns(datetime=MONDAY + DAY)).run() == "blocked"
    found = scene.verdict["attackers"]["relinking_risk"]
    assert (found["success"], found["configuration"]) == (1, "habits")


MIXED, ALIKE = {"adult": 40, "disabled": 40}, {"disabled": 20}


def test_a_class_is_withheld_with_others_that_hide_why():
    table = holding(("A", ALIKE), ("B", {"adult": 14, "disabled": 6}), ("C", MIXED), ("D", MIXED))
    published, results = audited(table, release={"suppress": True})
    assert all(result.passed for result in results[:2])
    assert dict(published["ticket"].value_counts().rows()) == {"unknown": 40, "adult": 80, "disabled": 80}


def test_the_gate_sees_what_withholding_gives_away(monkeypatch):
    monkeypatch.setattr("release_audit.protections.withholding._cover", lambda *_: [])
    found = audited(holding(("A", ALIKE), ("C", MIXED)), release={"suppress": True})[1][0]
    assert not found.passed
    assert "was withheld" in found.finding


def test_groups_grow_to_make_room_for_values():
    table = holding(*((f"A{place}", {"adult": 10, "disabled": 10}) for place in "BCDE"))
    published, results = audited(table, release={"suppress": True})
    assert all(result.passed for result in results[:2])
    assert dict(published["ticket"].value_counts().rows()) == {"adult": 40, "disabled": 40}


def test_a_column_that_cannot_be_shown_blocks(scene):
    scene.policy("[release]\nsuppress = true\n[attributes.ticket]\nsensitive = true")
    assert scene.extract(holding(("A", {f"{n}@example.org": 1 for n in range(40)}))).run() == "blocked"
    assert scene.verdict["reasons"][0].startswith("Suppression can show only 0% of the values of ticket")
    assert 'withheld from those<td class="n">100%' in scene.report


counts = st.dictionaries(st.sampled_from(["a", "b", "c", "unknown"]), st.integers(1, 7), min_size=1)


@settings(max_examples=settings().max_examples // 4)
@given(
    st.lists(st.tuples(st.text("AB", min_size=1, max_size=4), counts), min_size=2, max_size=8),
    st.sampled_from(["per_release", "per_day"]),
    st.sampled_from([{}, {"max_confidence": 0.6}, {"max_t": 0.2}, {"min_l": 3, "max_confidence": 1.0}]),
)
def test_what_suppression_leaves_passes_or_shows_no_value(groups, pseudonyms, limits):
    table = holding(("A", {"a": 2, "b": 2}), *groups, gap=DAY / 2)
    release = {"suppress": True, "pseudonyms": pseudonyms}
    published, results = audited(table, release=release, inference=limits, gate={"max_risk": 0.25})
    assert (published["ticket"] == "unknown").all() or all(getattr(result, "passed", True) for result in results)
