import json
import stat
from datetime import datetime

import polars as pl
import pytest

from tests.scenes import CROWDED, RISKY, command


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

    published = command("run", tmp_path / "[bold]crowded.parquet", *home)
    (folder,) = (tmp_path / "home/published").iterdir()
    assert published.returncode == 0
    assert f"Published: {folder}" in published.stdout
    assert command("verify", folder, *home).returncode == 0
    (folder / "data.csv").write_text("")
    assert command("verify", folder, *home).returncode == 3
    lines = command("history", *home).stdout.splitlines()
    assert [line.split()[3] for line in lines if "-" in line] == ["blocked", "published"]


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


def test_planted_values_reach_no_log_record_or_release(tmp_path):
    planted = {"uid": "zq81xk", "datetime": datetime(2026, 3, 2, 8, 47, 53), "lat": 48.0000317, "lng": 2.0000419}
    broken = planted | {"lat": 95.0000317}
    pl.concat([CROWDED, pl.DataFrame([planted, broken])]).with_columns(name=pl.lit("Wyvernia")).write_csv(
        tmp_path / "a.csv"
    )
    (tmp_path / "strict.toml").write_text("[input]\nmax_quarantined_share = 0")
    (tmp_path / "coarse.toml").write_text("[release]\nh3_resolution = 0\ntime_precision = 'day'")
    policies = ["--policy", "strict.toml"], [], ["--policy", "coarse.toml"]
    results = [command("run", "a.csv", *policy, cwd=tmp_path) for policy in policies]
    assert [result.returncode for result in results] == [2, 3, 0]
    working_tables = set((tmp_path / "audit-home/private").glob("*/*.parquet"))
    files = [path for path in (tmp_path / "audit-home").rglob("*") if path.is_file() and path not in working_tables]
    written = "".join(result.stdout + result.stderr for result in results).encode() + b"".join(
        p.read_bytes() for p in files
    )
    assert [
        text
        for text in ("zq81xk", "03-02T08:47:53", "03-02 08:47:53", ".0000317", ".0000419", "Wyvernia")
        if text.encode() in written
    ] == []
