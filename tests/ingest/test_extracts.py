import hashlib
import shutil
import tomllib
from pathlib import Path

import pytest

from release_audit.core.errors import InputError
from release_audit.gate.budget import measure_once
from release_audit.gate.case import open_case
from release_audit.policy.loading import as_policy
from release_audit.settings import Policy, Release
from release_audit.store.extracts import KEY, read_parts, register
from release_audit.store.home import Home
from release_audit.store.inbox import complete_extracts
from release_audit.store.ledger import Ledger
from tests.scenes import CROWDED, DENSITY


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("Week 12.csv.gz", "week-12-"),
        ("..'; <script>.csv", "script-"),
        ("=SUM(A1).csv", "sum-a1-"),
        ("東京.csv", "extract-"),
    ],
)
def test_keys_are_safe(scene, tmp_path, name, start):
    (tmp_path / name).write_text("content")
    key = register(scene.home, tmp_path / name)
    assert KEY.fullmatch(key)
    assert key.startswith(start)


def test_keys_depend_on_the_secret(scene, tmp_path):
    (tmp_path / "a.csv").write_text("content")
    assert register(scene.home, tmp_path / "a.csv") != register(Home(tmp_path / "other").create(), tmp_path / "a.csv")


def test_a_folder_is_its_data_files(scene, tmp_path):
    for name in ("b.csv", "day=1/a.csv", "_SUCCESS", ".a.crc", "_temporary/c.csv"):
        (tmp_path / "parts" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "parts" / name).write_text(name)
    assert list(read_parts(scene.home, register(scene.home, tmp_path / "parts"))) == [b"b.csv", b"day=1/a.csv"]


def test_folder_values_tell_extracts_apart(scene, tmp_path):
    for name in ("a/user_id=1/part.csv", "b/user_id=2/part.csv"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("content")
    first, second = (register(scene.home, tmp_path / name) for name in "ab")
    assert first == "a-" + scene.home.secret().extract([hashlib.sha256(b"content").hexdigest()])
    assert first[1:] != second[1:]
    assert [register(scene.home, tmp_path / name) for name in "ba"] == [second, first]
    (tmp_path / "a/user_id=1").rename(tmp_path / "a/user_id=3")
    with pytest.raises(InputError, match="has changed"):
        list(read_parts(scene.home, first))


BY_NAME = Policy(release=Release(advance="name", days=7))


def start_of(home, key):
    return str(open_case(home, key, BY_NAME).policy.release.start)


def test_the_present_name_counts_until_it_is_published(scene, tmp_path):
    scene.extract(CROWDED, "export.csv").extract(CROWDED, "week-2026-03-02.csv")
    assert [path.name for path in scene.home.private.glob("*-*")] == [scene.key]
    assert scene.policy("[release]\nadvance = 'name'\ndays = 7").run() == "published"
    (folder,) = scene.published
    assert folder.startswith("week-2026-03-02-")
    shutil.rmtree(scene.home.published / folder)
    assert scene.extract(CROWDED, "week-2026-03-09.csv").key == folder
    assert start_of(scene.home, folder) == "2026-03-02"


def test_a_charged_extract_keeps_its_key(scene):
    key = scene.extract(CROWDED, "week-2026-03-09.csv").key
    measure_once(Ledger(scene.home), f"{key} settings", "density", as_policy(tomllib.loads(DENSITY), ""), bytes)
    assert scene.extract(CROWDED, "week-2026-03-02.csv").key == key
    assert start_of(scene.home, key) == "2026-03-02"


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_link_in_the_inbox_goes_by_its_own_name(scene, link):
    def starts():
        return [start_of(scene.home, key) for key in complete_extracts(scene.home, 0)[0]]

    old, new = (scene.home.inbox / f"week-2026-03-{day}.csv" for day in ("09", "02"))
    old.write_text("content")
    assert starts() == ["2026-03-09"]
    link(new, old)
    assert starts() == starts() == ["2026-03-02"]
    new.unlink()
    assert starts() == ["2026-03-09"]


def test_a_key_does_not_change_under_a_running_audit(scene):
    (path := scene.home.inbox / "a.csv").write_text("content")
    (key,), _ = complete_extracts(scene.home, 0)
    path.rename(scene.home.inbox / "b.csv")
    with scene.home.run_lock():
        assert complete_extracts(scene.home, 0) == (
            [],
            [f"{key} has been renamed, and waits for the running audit to end."],
        )
    assert complete_extracts(scene.home, 0)[0] == ["b" + key[1:]]
