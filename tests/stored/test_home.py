"""A home that 04d7524 made must open, verify and go on working."""

import json
import shutil
import tarfile
from datetime import datetime
from pathlib import Path

import duckdb
import polars as pl
import pytest

from release_audit.core.errors import GateError, HomeError
from release_audit.gate.purge import purge
from release_audit.gate.verify import verify_release
from release_audit.store.extracts import register
from release_audit.store.integrity import check_home
from release_audit.store.ledger import Ledger
from tests.scenes import Scene, command, visits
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
        return files, check_home(self.home, self.ledger), self.ledger.charges()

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
    assert (verdict.input["people"], verdict.overlaps) == (85, [])
    assert all(result.value is not None for result in verdict.attackers.values())
    assert stored.problems() == []


def test_a_period_that_was_too_wide_is_corrected_from_the_published_table_alone(stored, tmp_path):
    (folder,) = stored.home.published.glob("stray-*")
    (stored.home.private / folder.name / "candidate.parquet").unlink()
    sound = shutil.copy(folder / "data.parquet", tmp_path)
    pl.read_parquet(sound).head(1).write_parquet(folder / "data.parquet")
    assert check_home(stored.home, stored.ledger)[folder.name].end_utc.year == 2088
    shutil.copy(sound, folder)
    check_home(stored.home, stored.ledger)
    assert stored.ledger.releases()[folder.name].covered == [(datetime(2026, 4, 6, 8), datetime(2026, 4, 6, 11))]


def test_its_overlap_reason_is_spent(stored):
    verdict = stored.again("corrected").extract(visits((30, "E"))).audit()
    assert not verdict.passed and "was used for corrected-" in verdict.reasons[0]


@pytest.mark.parametrize("purged", [False, True])
@pytest.mark.parametrize("secret", [b"", bytes(32)])
def test_another_secret_is_refused(stored, secret, purged):
    for record in stored.home.private.glob("*/*.record.json") if purged else ():
        record.unlink()
    path = stored.home.private / "secret.key"
    original = path.read_bytes()
    path.write_bytes(secret)
    with pytest.raises(HomeError, match=r"secret\.key"):
        stored.later("cloaked").audit()
    path.write_bytes(original)
    assert stored.later("cloaked").audit().passed


def test_a_secret_that_nothing_can_prove_is_confirmed_by_its_owner(stored):
    for record in stored.home.private.glob("*/*.record.json"):
        record.unlink()
    stored.extract(pl.read_csv(extract(6).encode()).with_columns(uid="x" + pl.col("uid")))
    with pytest.raises(HomeError, match="--trust-secret"):
        stored.audit()
    assert command("init", "--trust-secret", "--home", stored.home.root).returncode == 0
    assert stored.audit().input["people"] == 85


def test_a_memory_that_is_not_of_the_published_table_blocks(stored):
    (path,) = stored.home.private.glob("stray-*/released.parquet")
    pl.read_parquet(path).head(3).write_parquet(path)
    with pytest.raises(GateError, match="has changed"):
        stored.later("trajectories").audit()


def test_the_tables_of_its_ledger_can_still_be_queried(stored):
    def rows():
        with duckdb.connect(stored.home.ledger) as db:
            tables = ("verdicts", "attacker_results", "releases", "charges", "measurements")
            return {name: db.sql(f"FROM {name} ORDER BY ALL").pl() for name in tables}

    def parsed(row):
        return row | {"settings": json.loads(row.get("settings", "{}"))}

    before = rows()
    stored.ledger.releases()
    for name, table in rows().items():
        assert list(map(parsed, table.to_dicts())) == list(map(parsed, before[name].to_dicts())), name
