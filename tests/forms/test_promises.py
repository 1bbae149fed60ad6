import pytest

from release_audit.policy.loading import load_policy
from release_audit.policy.presets import preset_policy
from release_audit.policy.promises import ungiven
from tests.scenes import ATTACKS, CROWDED, PREPARE


def unmet(scene, text):
    return list(ungiven(load_policy(scene.policy(text).home.policy)))


@pytest.mark.parametrize(
    ("form", "line"),
    [
        ("flows", "epsilon = 0.3"),
        ("counts", "mechanism = 'auto'"),
        ("trajectories", "zones = 'policy.toml'"),
        ("trajectories", "series = true"),
        ("trajectories", "min_count = 20"),
        ("trajectories", "sticky_noise = true"),
        ("trajectories", "cell_m = 200"),
        ("trajectories", "privacy_levels = 'policy.toml'"),
        ("trajectories", "h3_resolution = 5\nlocations = 'policy.toml'"),
        ("cloaked", "h3_resolution = 5"),
        ("density", "suppress = true"),
        ("density", "[inference]\nplaces = [[48.0, 2.0]]"),
        ("trajectories", "[inference]\nmin_l = 3"),
        ("trajectories", "[gate]\nmax_membership_auc = 0.55"),
    ],
)
def test_a_protection_that_would_not_be_given_is_named(scene, form, line):
    (key,) = unmet(scene, f"[release]\nform = '{form}'\n{line}")
    assert f"{key.split()[1]} =" in line


@pytest.mark.parametrize("form", ["trajectories", "cloaked", "counts", "flows", "density"])
def test_the_presets_suit_every_form(scene, form):
    assert unmet(scene, preset_policy("contract").replace('form = "trajectories"', f'form = "{form}"')) == []


def test_it_stops_the_run_even_if_it_is_added_after_the_verdict(scene):
    scene.policy("[release]\nform = 'flows'").extract(CROWDED).materialize(*PREPARE, *ATTACKS, "risk_verdict")
    scene.policy("[release]\nform = 'flows'\nepsilon = 1")
    assert [scene.materialize("published_release"), scene.run()] == ["unusable"] * 2
    assert "epsilon is for density" in scene.log and scene.published == []
