"""A home whose memory is not whole refuses to go on."""

import shutil
from datetime import timedelta

import polars as pl
import pytest

from release_audit.core.errors import GateError, HomeError
from release_audit.gate.purge import purge
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, DENSITY, MONDAY, visits

IRP = "[release]\nform = 'cloaked'\npartitioning = 'irp'\n[gate]\nmax_risk = 1.0"


def week(number, people=20):
    return visits((people, "ABA"), start=MONDAY + timedelta(weeks=number))


@pytest.mark.parametrize("secret", [b"", bytes(32)])
def test_another_secret_is_refused_before_anything_is_made_with_it(scene, secret):
    scene.extract(CROWDED)
    path = scene.home.private / "secret.key"
    original = path.read_bytes()
    path.write_bytes(secret)
    with pytest.raises(HomeError, match="not the key"):
        scene.extract(week(1), "next.csv")
    assert scene.run() == "unavailable"
    path.unlink()
    with pytest.raises(HomeError, match="missing"):
        scene.home.create()
    path.write_bytes(original)
    assert scene.audit().passed


def test_an_old_backup_does_not_draw_density_twice(scene, tmp_path):
    scene.home.initialise()
    Ledger(scene.home).releases()
    shutil.copytree(scene.home.private, tmp_path / "backup")
    assert scene.policy(DENSITY).extract(CROWDED).audit().passed
    (folder,) = scene.home.published.iterdir()
    shutil.rmtree(scene.home.private)
    shutil.copytree(tmp_path / "backup", scene.home.private)
    for name in (folder.name, "sent/renamed"):
        (scene.home.published / name).parent.mkdir(exist_ok=True)
        folder = folder.rename(scene.home.published / name)
        with pytest.raises(HomeError, match=f"does not know {name}"):
            scene.extract(CROWDED).audit()
    assert Ledger(scene.home).charges() == {}


def test_an_old_ledger_is_noticed_though_the_release_has_left(scene):
    Ledger(scene.home).releases()
    old = scene.home.ledger.read_bytes()
    shutil.rmtree(scene.home.published / scene.extract(CROWDED).audit().folder)
    scene.home.ledger.write_bytes(old)
    for action in (scene.audit, lambda: purge(scene.home, Ledger(scene.home))):
        with pytest.raises(HomeError, match="lost entries"):
            action()


def test_copies_and_other_things_may_lie_in_published(scene):
    folder = scene.home.published / scene.extract(week(0)).audit().folder
    shutil.copytree(folder, scene.home.published / "for the council")
    (scene.home.published / "notes").mkdir()
    (scene.home.published / "notes/datapackage.json").write_text("{}")
    assert scene.audit().passed


def test_an_altered_memory_blocks(scene):
    scene.extract(week(0)).audit()
    path = scene.folder / "released.parquet"
    pl.read_parquet(path).with_columns(pl.col("person") // 2).write_parquet(path)
    with pytest.raises(GateError, match="has changed"):
        scene.extract(week(1)).audit()


def test_partitions_that_are_missing_or_stale_are_not_drawn_again(scene):
    assert scene.policy(IRP).extract(week(0)).audit().passed
    (path,) = scene.home.private.glob("partitions-*")
    stale = path.read_bytes()
    assert scene.extract(week(1, people=21)).audit().passed
    whole = path.read_bytes()
    for spoil in (path.unlink, lambda: path.write_bytes(stale), lambda: path.write_bytes(whole[:-9])):
        spoil()
        with pytest.raises(HomeError, match=path.name):
            scene.extract(week(2, people=22)).audit()
    path.write_bytes(whole)
    assert scene.audit().passed
