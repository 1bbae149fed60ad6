"""A home that 04d7524 made must open, verify and go on working."""

import tarfile
from pathlib import Path

import polars as pl
import pytest

from release_audit.gate.ledger import Ledger
from release_audit.gate.purge import purge
from release_audit.gate.verify import verify_release
from release_audit.ingest.extracts import register
from tests.scenes import Scene, command
from tests.stored.make_home import extract

FORMS = ("trajectories", "cloaked", "counts", "flows", "density")


class Stored(Scene):
    def __init__(self, folder):
        with tarfile.open(Path(__file__).with_name("home-04d7524.tar.xz")) as packed:
            packed.extractall(folder, filter="data")
        super().__init__(folder)
        self.given, self.ledger = folder / "given", Ledger(self.home)

    def again(self, name):
        """Take up one of the extracts that were audited then, under its policy."""
        self.key = register(self.home, self.given / f"{name}.csv")
        return self.policy((self.given / f"{name}.toml").read_text())

    def later(self, name, week=6):
        """Take up a later week of the same people, under the same policy."""
        (self.given / "later.csv").write_text(extract(week))
        self.key = register(self.home, self.given / "later.csv")
        return self.policy((self.given / f"{name}.toml").read_text().replace("2026-03-30", "2026-04-13"))

    def state(self):
        """The releases, and all that the home remembers of them."""
        patterns = ("published/*/*", "private/*/released.parquet", "private/partitions-*")
        files = {path: path.read_bytes() for like in patterns for path in self.home.root.glob(like)}
        return files, self.ledger.releases(), self.ledger.charges()

    def problems(self):
        return [
            problem for name in self.published for problem in verify_release(self.home.published / name, self.ledger)
        ]


@pytest.fixture
def stored(tmp_path):
    stored = Stored(tmp_path)
    with stored.instance:
        yield stored


def test_it_opens_and_every_release_verifies(stored):
    releases = list(stored.ledger.releases().values())
    assert [each.release.form for each in releases] == ["trajectories", *FORMS, "trajectories"]
    assert [each.overlap_reason for each in releases if each.overlap_reason] == ["A depot was left out"]
    assert (stored.published, stored.problems()) == (sorted(each.folder for each in releases), [])
    history = command("history", "--home", stored.home.root).stdout
    assert [line.split()[3] for line in history.splitlines() if ":" in line[:16]][:8] == ["blocked"] + ["published"] * 7
    assert "epsilon 0.3 of 0.9" in history


@pytest.mark.parametrize("name", [*FORMS, "corrected", "stray"])
def test_auditing_a_published_extract_again_changes_nothing(stored, name):
    before = stored.state()
    verdict = stored.again(name).audit()
    assert verdict.candidate_sha256 == before[1][verdict.folder].candidate_sha256
    assert stored.state() == before


def test_the_density_charge_and_its_noise_are_reused(stored):
    ((key, charge),) = stored.ledger.charges().items()
    verdict = stored.again("density").audit()
    assert (verdict.passed, verdict.folder, stored.ledger.charges()) == (True, charge.folder, {key: charge})
    assert pl.read_parquet(stored.folder / "candidate.parquet").equals(pl.read_parquet(stored.ledger.measurement(key)))


@pytest.mark.parametrize("name", FORMS)
def test_after_a_purge_the_next_week_is_audited_against_what_was_kept(stored, name):
    assert purge(stored.home, stored.ledger).files
    assert {path.stem for path in stored.home.private.glob("*/*.parquet")} == {"released"}
    verdict = stored.later(name).audit()
    assert verdict.input["people"] == 85
    assert all(result.value is not None for result in verdict.attackers.values())
    assert stored.problems() == []
