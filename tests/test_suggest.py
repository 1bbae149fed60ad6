import re

import pytest

from release_audit.city import city
from release_audit.cli.suggest import suggest_and_show
from release_audit.presets import preset_policy
from tests.scenes import Scene, command, visits


@pytest.mark.parametrize("preset", ["public", "contract"])
def test_every_suggestion_is_published_as_promised(scene, tmp_path, preset):
    rows, gate = city(400, days=3, records=8), re.search(r"\[gate\][^[]*", preset_policy(preset))[0]
    scene.policy(gate).extract(rows)
    found = suggest_and_show(scene.home, tmp_path / "week.csv", None).suggestions
    assert len(found) >= 2
    for number, suggestion in enumerate(found):
        fresh = Scene(tmp_path / str(number)).policy(gate + "\n" + suggestion.policy_lines).extract(rows)
        assert fresh.run() == "published"
        assert len(fresh.release) == suggestion.rows


def test_too_few_people_get_no_suggestion(scene, tmp_path):
    scene.extract(visits((19, "AB")))
    assert suggest_and_show(scene.home, tmp_path / "week.csv", None).suggestions == []


def test_the_demo_blocks_suggests_and_publishes(tmp_path):
    result = command("demo", cwd=tmp_path)
    assert result.returncode == 0
    assert re.search(r"Blocked:.*suppress = true.*Published:", result.stdout, re.DOTALL)
    assert len(list((tmp_path / "demo-home/published").iterdir())) == 1
