import pytest

from release_audit.home import Home
from release_audit.ingest.extracts import KEY, read_parts, register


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
