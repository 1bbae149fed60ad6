import re
import shlex

from release_audit.gate.advice import next_step
from tests.scenes import CROWDED, RISKY, visits


def commands(scene, verdict, *policy):
    return [
        shlex.split(line)[1:] for line in re.findall("`(release-audit .*?)`", next_step(scene.home, verdict, *policy))
    ]


def test_the_commands_are_whole(scene, tmp_path):
    (policy := tmp_path / "my policy.toml").write_text("")
    suggest, again = commands(scene, scene.extract(RISKY).audit(), policy)
    assert suggest == ["suggest", scene.key, "--home", str(scene.home.root), "--policy", str(policy)]
    assert again == ["run", *suggest[1:]]


def test_nobody_is_sent_to_suggest_when_no_form_would_pass(scene):
    assert commands(scene, scene.extract(CROWDED).audit()) == []
    stricter = scene.policy("[gate]\nmax_risk = 0.01").audit()
    assert (stricter.passed, commands(scene, stricter)) == (False, [])
    overlapping = scene.extract(visits((30, "EF")), "other.csv").audit()
    assert [line[0] for line in commands(scene, overlapping)] == ["run"]
