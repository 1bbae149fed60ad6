"""The gate's linkage attacker against the library, and against a slow, obvious count."""

from math import log

import numpy as np
import polars as pl
import pytest

from release_audit.attacks.habits import as_traces
from release_audit.attacks.linking import _bound, link
from release_audit.city import city
from release_audit.linkage import reid_evaluate, score_multi
from release_audit.linkage.components import Computed
from release_audit.linkage.standing import hit_any
from release_audit.settings import Release
from release_audit.traces.generalise import assign_places, generalise


def as_table(traces, habits):
    places = np.split(traces.places.item, traces.places.start[1:-1])
    columns = {f"habit{number}": habit for number, habit in enumerate(habits)}
    return pl.DataFrame({"id": traces.person, "places": [":".join(map(str, each)) for each in places], **columns})


@pytest.mark.filterwarnings("ignore::release_audit.linkage.LinkageWarning")
@pytest.mark.parametrize(
    ("configuration", "habits", "normalize"),
    [("habits", "habits", "range"), ("ranked habits", "ranked_habits", "none"), ("places", "habits", "none")],
)
def test_the_rate_is_that_of_score_multi(configuration, habits, normalize):
    rows = city(150, records=40).rename({"uid": "person"})
    sides = [generalise(*assign_places(half, 7, None), Release()) for half in (rows[::2], rows[1::2])]
    targets, known = as_traces(sides, "per_release")
    raw, released = (as_table(side, getattr(side, habits)) for side in (known, targets))
    columns = {"places": "profile"} if configuration == "places" else raw.columns[2:]
    expected = reid_evaluate(score_multi(raw, released, columns, normalize=normalize)).success_analytic
    linked = link(targets, known, [configuration], lambda _: None)
    assert 0.1 < expected < 1
    assert linked.right / linked.pseudonyms == pytest.approx(expected)


def test_several_true_candidates_share_a_tie():
    rng = np.random.default_rng(0)
    scores, true = rng.integers(0, 4, (2_000, 300)).astype(float), rng.random((2_000, 300)) < 0.01
    leads = scores == scores.min(axis=1, keepdims=True)
    found = hit_any(Computed(scores.shape, lambda rows: scores[rows]), *np.nonzero(true))
    assert found == pytest.approx((leads & true).sum(axis=1) / leads.sum(axis=1))


@pytest.mark.parametrize("mean", [0, 0.001, 0.3, 0.999, 1])
@pytest.mark.parametrize("edge", [0, 1])
def test_a_bound_is_tight_and_errs_outward(mean, edge):
    def excess(other):
        return 200 * sum(p * log(p / q) for p, q in ((mean, other), (1 - mean, 1 - other)) if p) + log(0.01)

    bound = _bound(mean, 200, 0.01, edge)
    assert bound == edge or excess(bound) >= 0
    assert mean == edge or excess(bound + 1e-8 * (1 - 2 * edge)) < 0
