from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm, poisson

from benchmarks.density_city import DensityCity
from benchmarks.workloads import presence_in
from release_audit.aggregates import Defence, confidence_improvement, membership_inference
from release_audit.aggregates.membership.audit import Audit
from release_audit.aggregates.membership.likelihood import log_ratios
from release_audit.aggregates.membership.scoring import summarise
from tests.scenes import MONDAY, visits


@cache
def week():
    return presence_in(DensityCity(60_000, rough=False), 0)


def test_the_ratios_of_raw_and_hidden_counts():
    ratios = log_ratios(np.array([[0, 5, 9]]), np.array([4.0]), Defence(5))[0]
    assert ratios == pytest.approx(np.log([poisson.cdf(3, 4) / poisson.cdf(4, 4), 5 / 4, 9 / 4]))
    assert log_ratios(np.array([[0]]), np.array([4.0]), Defence())[0, 0] < -20


@pytest.mark.parametrize("defence", [Defence(3, sticky_noise=True), Defence(0, laplace_scale=1)])
def test_the_ratios_of_noisy_counts_match_a_simulation(defence):
    rng = np.random.default_rng(0)
    others = rng.poisson(4, 1_000_000)
    absent, present = (np.bincount(defence.apply(n, *defence.draws(rng, n.shape)))[:10] for n in (others, others + 1))
    seen = np.flatnonzero(absent)
    assert log_ratios(seen[None], np.array([4.0]), defence)[0] == pytest.approx(
        np.log(present[seen] / absent[seen]), abs=0.03
    )


def test_scores_one_deviation_apart():
    absent = norm.ppf((np.arange(2_000) + 0.5) / 2_000)
    found = summarise([np.array([absent, absent + 1])], 1, attack="", prior="", targets="")
    assert (found.auc, found.tpr) == pytest.approx((norm.cdf(0.5**0.5), norm.cdf(norm.ppf(0.01) + 1)), abs=0.002)
    assert found.privacy_loss == pytest.approx(2 * found.auc - 1)
    assert found.auc_low < found.auc < found.auc_high < found.auc + 0.01
    blind = summarise([np.zeros((2, 50))], 1, attack="", prior="", targets="")
    assert (blind.auc, blind.auc_high, blind.tpr) == pytest.approx((0.5, 0.5, 0.01))


@pytest.mark.parametrize(
    ("size", "defence", "auc"),
    [
        (100, Defence(), 1.0),
        (1_000, Defence(), 1.0),
        (10_000, Defence(), 0.98),
        (1_000, Defence(5), 0.51),
        (10_000, Defence(5), 0.65),
        (1_000, Defence(0, laplace_scale=1), 0.94),
    ],
)
def test_the_likelihood_ratio_reaches_the_known_figures(size, defence, auc):
    assert Audit(week(), defence, group_size=size).by_ratio("random")[0].auc == pytest.approx(auc, abs=0.05)


def test_the_classifier_finds_members_of_small_groups():
    assert min(found.auc for found in Audit(week(), Defence(), group_size=100).by_subset("random", first=4)) > 0.9


def test_one_more_in_a_crowd_has_the_auc_of_a_shifted_poisson():
    found = membership_inference(visits((26, "A")))
    others = np.arange(100)
    exact = (poisson.pmf(others, 25) * (poisson.cdf(others, 25) + poisson.pmf(others + 1, 25) / 2)).sum()
    assert [success.auc for success in found.attacks[:2]] == pytest.approx([exact] * 2, abs=0.01)
    assert {success.prior for success in found.attacks} == {"who recurs where", "subset of people"}


def test_the_past_of_the_same_groups_gives_away_a_newcomer_among_regulars():
    now, last = visits((400, "AB")), visits((400, "AB"), start=MONDAY - timedelta(7))
    best = {}
    for success in membership_inference(now, past=[last]).attacks:
        best[success.prior] = max(success.auc, best.get(success.prior, 0))
    assert best["past, same groups"] > 0.95
    assert max(best["past, different groups"], best["subset of people"]) < 0.55
    strangers = last.with_columns(uid="x" + pl.col("uid"))
    assert not any("past" in success.prior for success in membership_inference(now, past=[strangers]).attacks)


def test_more_targets_are_attacked_while_the_interval_holds_the_limit():
    (first,) = Audit(week(), Defence(5)).by_ratio("random", first=20)
    (settled,) = Audit(week(), Defence(5)).by_ratio("random", limit=first.auc, first=20)
    assert settled.sampled > first.sampled
    assert settled.auc_high - settled.auc_low < first.auc_high - first.auc_low


def test_the_linkability_game():
    assert confidence_improvement(50 / 51, 0.62) == pytest.approx(0.95, abs=0.005)
    alone = visits((90, "A")).with_columns(lat=48 + pl.int_range(90) / 100)
    random, _ = membership_inference(alone).game
    assert (random.attacked, random.claims, random.correct, random.base_rate) == (60, 30, 30, 0.5)
    assert (random.confidence_improvement, random.effectiveness) == (1, 0.5)
    random, _ = membership_inference(alone, Defence(20)).game
    assert (random.claims, random.confidence_improvement) == (0, None)
