"""A new form and a new attacker are each one module and one name."""

import json
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import release_audit
from release_audit.store.home import Home
from tests.scenes import MONDAY, visits


@pytest.mark.slow
def test_in_a_copy_of_the_package(tmp_path):
    package = shutil.copytree(Path(release_audit.__file__).parent, tmp_path / "release_audit")
    for name, registry, line in (
        ("busiest", package / "forms/__init__.py", '"density"'),
        ("round_numbers", package / "attackers/registry.py", '"unicity"'),
    ):
        shutil.copy(Path(__file__).parent / "added" / f"{name}.py", registry.parent)
        registry.write_text(registry.read_text().replace(line, f'{line}, "{name}"'))
    home = Home(tmp_path / "audit-home").initialise()
    home.policy.write_text("[release]\nform = 'busiest'")

    def run(table):
        table.write_csv(tmp_path / "week.csv")
        line = [sys.executable, "-m", "release_audit", "run", "week.csv"]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    blocked = run(visits((901, "AB"), (700, "CD")))
    assert (blocked.returncode, "2 figures are not round" in blocked.stdout) == (3, True)
    assert run(visits((900, "AB"), (700, "CD"), start=MONDAY + timedelta(7))).returncode == 0
    (folder,) = home.published.iterdir()
    assert pl.read_parquet(folder / "data.parquet")["people"].to_list() == [900, 900]
    assert "round_risk" in (folder / "METHODS.md").read_text()
    assert json.loads((home.private / folder.name / "verdict.json").read_text())["attackers"]["round_risk"]["passed"]
    assert "The busiest places" in (home.private / folder.name / "report.html").read_text()
