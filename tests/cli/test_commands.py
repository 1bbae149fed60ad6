import json
import stat
import subprocess
import sys
from datetime import timedelta

import pytest

from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, DENSITY, MONDAY, RISKY, command, visits


@pytest.mark.slow
def test_a_week_of_work(tmp_path):
    home = ["--home", tmp_path / "home"]
    RISKY.write_csv(tmp_path / "risky.csv")
    CROWDED.write_parquet(tmp_path / "[bold]crowded.parquet")

    blocked = command("run", tmp_path / "risky.csv", "--json", *home)
    assert blocked.returncode == 3
    assert "Created a new home" in blocked.stderr
    verdict = json.loads(blocked.stdout)
    assert (verdict["passed"], verdict["input"]["rows"], verdict["input"]["people"]) == (False, 112, 46)
    assert verdict["attackers"]["location_risk"]["smallest_crowd"] == 1
    assert verdict == json.loads((tmp_path / "home/private" / verdict["extract"] / "verdict.json").read_text())
    assert stat.S_IMODE((tmp_path / "home/private").stat().st_mode) == 0o700

    advised = command("run", verdict["extract"], *home)
    assert advised.returncode == 3
    assert f"`release-audit suggest {verdict['extract']} --home {tmp_path / 'home'}`" in advised.stdout

    published = command("run", tmp_path / "[bold]crowded.parquet", *home)
    (folder,) = (tmp_path / "home/published").iterdir()
    assert published.returncode == 0
    assert f"Published: {folder}" in published.stdout
    assert command("verify", folder, *home).returncode == 0
    (folder / "data.csv").write_text("")
    assert command("verify", folder, *home).returncode == 3
    lines = command("history", *home).stdout.splitlines()
    assert [line.split()[3] for line in lines if "-" in line] == ["blocked", "blocked", "published"]


def test_init_never_overwrites_a_policy(tmp_path):
    assert command("init", "--preset", "contract", cwd=tmp_path).returncode == 0
    assert command("init", cwd=tmp_path).returncode == 0
    assert "max_risk = 0.34" in (tmp_path / "audit-home/policy.toml").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "missing.csv"], "no file or folder missing.csv"),
        (["run", "week.csv", "--policy", "typo.toml"], "Did you mean max_risk"),
        (["run", "week.csv", "--json"], "swapped"),
        (["init", "--preset", "lax"], "public or contract"),
        (["history"], "not a home"),
    ],
)
def test_unusable_input_exits_with_2(tmp_path, arguments, message):
    CROWDED.with_columns(lat=139.7).write_csv(tmp_path / "week.csv")
    (tmp_path / "typo.toml").write_text("[gate]\nmax_rsk = 1")
    result = command(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_help_and_the_package_load_nothing_heavy():
    script = "import sys, release_audit.cli as cli\ntry: cli.main()\nfinally: print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True)
    assert "purge" in result.stdout
    assert not {"dagster", "numba", "opendp", "polars", "numpy"} & set(result.stdout.split())


@pytest.mark.slow
def test_purge_keeps_verdicts_the_budget_and_what_later_checks_need(scene):
    def week(number, policy):
        rows = visits((20, "ABA"), (25, "CD"), start=MONDAY + timedelta(weeks=number))
        return scene.policy(policy).extract(rows, f"week{number}.csv").materialize(), scene.key

    scene.home.initialise()
    irp, counts = "[release]\nform = 'cloaked'\npartitioning = 'irp'\n", "[release]\nform = 'counts'"
    policies = [DENSITY, "", irp + "[gate]\nmax_risk = 1", irp + "cell_m = 99", counts, "[gate]\nmax_risk = 1"]
    outcomes, keys = zip(*map(week, range(6), policies), strict=True)
    assert [outcome == "published" for outcome in outcomes] == [True, True, True, False, True, True]
    history = command("history", "--home", scene.home.root).stdout

    assert command("purge", "--home", scene.home.root).returncode == 0
    left = {str(path.relative_to(scene.home.private)) for path in scene.home.private.rglob("*.parquet")}
    assert left == {"partitions-irp-200-0.0625.parquet", *(f"{keys[i]}/released.parquet" for i in (2, 4, 5))}
    assert all((scene.home.private / key / name).exists() for key in keys for name in ("verdict.json", "report.html"))
    assert command("history", "--home", scene.home.root).stdout == history
    assert scene.materialize("published_release") == "blocked"
    assert week(0, DENSITY)[0] == week(6, policies[2])[0] == "published"
    assert scene.verdict["attackers"]["intersection_risk"]["earlier_releases"] == 1
    assert len(Ledger(scene.home).charges()) == 1
