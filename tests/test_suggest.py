import re
import shutil
import tomllib

import pytest

from release_audit.city import city
from release_audit.cli.suggest import suggest_and_show
from release_audit.forms import FORMS
from release_audit.policy.editing import edited
from release_audit.policy.presets import preset_policy
from release_audit.store.ledger import Ledger
from tests.scenes import Scene, command, visits


@pytest.mark.parametrize("preset", ["public", "contract"])
@pytest.mark.slow
def test_every_suggestion_is_published_as_promised(scene, tmp_path, preset):
    rows, gate = city(400, days=3, records=8), re.search(r"\[gate\][^[]*", preset_policy(preset))[0]
    scene.policy(gate).extract(rows)
    found = suggest_and_show(scene.home, tmp_path / "week.csv", None).suggestions
    assert len(found) >= 2
    for number, suggestion in enumerate(found):
        shutil.copytree(scene.home.root, tmp_path / str(number) / "home")  # Its secret picks among a rider's trips.
        fresh = Scene(tmp_path / str(number)).policy(gate + "\n" + suggestion.policy_lines).extract(rows)
        assert fresh.run() == "published"
        assert len(fresh.release) == suggestion.rows


@pytest.mark.slow
def test_every_other_form_is_offered_at_no_cost_and_published_as_promised(scene, tmp_path):
    rows, rest = visits((1_500, "AABB"), (1_000, "CCD"), (1, "EF")), "\nepsilon = 5\n[budget]\nepsilon = 5"
    scene.home.initialise()
    scene.policy(f"[release]\nform = 'cloaked'{rest}").extract(rows)
    found = {
        each.release["form"]: each for each in suggest_and_show(scene.home, tmp_path / "week.csv", None).suggestions
    }
    assert set(found) == set(FORMS)
    assert Ledger(scene.home).charges() == {}
    assert found["counts"].policy_lines.endswith("# and remove [release] epsilon")
    for form in FORMS[1:]:
        private = form in ("density", "synthetic_trips")
        fresh = Scene(tmp_path / form).policy(found[form].policy_lines + rest * private).extract(rows)
        fresh.home.initialise()
        assert fresh.run() == "published" and (form == "synthetic_trips" or len(fresh.release) == found[form].rows)
        assert ("Chosen from the data" in fresh.report) == private
    scene.policy(found["density"].policy_lines.replace("chosen_from_data = true", "") + rest).run()
    assert "Chosen from the data" in scene.report


def test_too_few_people_get_no_suggestion(scene, tmp_path):
    scene.extract(visits((19, "AB")))
    assert suggest_and_show(scene.home, tmp_path / "week.csv", None).suggestions == []


@pytest.mark.slow
def test_the_demo_blocks_suggests_and_publishes(tmp_path):
    result = command("demo", cwd=tmp_path)
    assert result.returncode == 0
    assert re.search(r'Blocked:.*form = "trips".*Published:.*map.svg', result.stdout, re.DOTALL)
    assert len(list((tmp_path / "demo-home/published").iterdir())) == 1


def test_a_choice_is_written_into_the_policy_with_its_comments_kept(tmp_path):
    typed = "# Ours\r\n[release]\r\nform = 'density'  # for now\r\nepsilon = 0.5\r\n"
    typed += "[gate]  # strict\r\nmax_risk = 0.01\r\n"
    (path := tmp_path / "policy.toml").write_bytes(typed.encode())
    text = edited(path, '[release]\nform = "trips"\nh3_resolution = 8', ["[release] epsilon"])
    assert tomllib.loads(text) == {"release": {"form": "trips", "h3_resolution": 8}, "gate": {"max_risk": 0.01}}
    assert all(kept in text for kept in ("# Ours\r\n", "# for now", "# epsilon = 0.5", "[gate]  # strict"))
