import numpy as np
import pytest

from release_audit.attackers.results import judge_crowds
from release_audit.settings import Gate


def judged(crowds, **gate):
    return judge_crowds(np.array(crowds, np.uint32), Gate(**gate), "something")


@pytest.mark.parametrize(("max_risk", "crowd"), [(0.05, 20), (0.1, 10), (0.34, 3), (0.33, 4), (0.2, 5), (0.5, 2)])
def test_max_risk_is_exact(max_risk, crowd):
    assert judged([crowd, 500], max_risk=max_risk).passed
    assert not judged([crowd - 1, 500], max_risk=max_risk).passed


def test_mean_risk_is_exact():
    assert judged([10] * 3, max_risk=0.5, max_mean_risk=0.1).passed
    assert judged([10, 20] * 7, max_risk=0.5, max_mean_risk=0.075).passed
    result = judged([10, 20] * 7, max_risk=0.5, max_mean_risk=0.07499999999999)
    assert (result.passed, result.measure) == (False, "mean_risk")


def test_figures():
    figures = judged([1, 2, 2, 100]).figures
    assert (figures["smallest_crowd"], figures["share_unique"], figures["people_at_risk"]) == (1, 0.25, 3)
    assert figures["mean_risk"] == pytest.approx(2.01 / 4)
    assert {band: people for band, people in figures["people_by_crowd"].items() if people} == {
        "1": 1,
        "2": 2,
        "100+": 1,
    }
