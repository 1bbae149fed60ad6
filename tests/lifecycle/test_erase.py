from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from release_audit.cli import ids
from release_audit.core.errors import GateError, InputError
from release_audit.core.keys import person_keys
from release_audit.gate import erase
from release_audit.gate.publish import publish
from release_audit.store.ledger import Ledger
from tests.lifecycle.steward import APPROVAL, KilledError, acts, approve, killed, states, typed, week
from tests.scenes import DENSITY

ID = "Card-7Q41"
FROZEN = "[release]\nform = 'cloaked'\npartitioning = 'irp'\n[gate]\nmax_risk = 1"


def with_them(number, spelt=ID):
    return week(number).with_columns(pl.col("uid").replace("u0", spelt))


def erased(scene, text=ID):
    return typed(scene, "erase", "--reason", "Request 17", stdin=text).stdout


def knows(scene):
    """The tables that have the id, or its key."""
    key = person_keys(scene.home.secret().people(), pl.Series([ID]))[0]
    tables = {path: pl.read_parquet(path) for path in scene.home.private.rglob("*.parquet")}
    return [path.name for path, table in tables.items() if any(ID in row or key in row for row in table.rows())]


def test_they_leave_the_home_and_every_later_candidate(scene):
    assert scene.policy(FROZEN).extract(with_them(0), "first.csv").run() == "published"
    first = scene.key
    assert len(knows(scene)) == 3
    told = erased(scene, f'\n"{ID.lower()}"\r\nnobody\n')
    assert knows(scene) == []
    assert all(part in told for part in (f"published/{first}", "released.parquet", "first.csv", "1 of them matched"))
    assert f"published/{first}" in erased(scene, ID.lower()) and acts(scene) == ["erasure"]
    assert scene.extract(with_them(1, ID.upper())).run() == "published"
    assert (scene.verdict["input"]["erased"], scene.release["uid"].n_unique()) == (3, 69)
    files = [path for path in scene.home.root.rglob("*") if path.is_file()]
    assert ID.lower() not in told.lower() and not [path for path in files if b"7q41" in path.read_bytes().lower()]


@pytest.mark.slow
def test_a_correction_that_only_drops_them_would_expose_them(scene):
    assert scene.extract(with_them(0), "first.csv").run() == "published"
    erased(scene)
    assert scene.extract(with_them(0).reverse()).run(replaces=scene.published[0]) == "blocked"
    assert "as few as 1" in scene.verdict["reasons"][0]


def test_a_held_candidate_that_has_them_is_not_published_even_if_the_erasure_is_killed(scene, monkeypatch):
    assert scene.policy(APPROVAL).extract(with_them(0)).run() == "held"
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(erase, "delete_working_files", killed)
        erased(scene)
    assert states(scene) == ["unfinished", "held"]
    with pytest.raises(GateError, match="erased since"):
        publish(scene.case())
    with pytest.raises(GateError, match="no longer the one"):
        approve(scene)
    erased(scene)
    approve(scene, candidate=scene.verdict["candidate_sha256"])
    assert (scene.release["uid"].n_unique(), states(scene)) == (69, [])


@pytest.mark.slow
def test_a_kill_between_the_ledger_and_the_memory_is_repaired(scene, monkeypatch):
    assert scene.extract(with_them(0), "first.csv").run() == "published"
    move = Path.replace
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(Path, "replace", lambda path, to: killed() if path.name == "amended.parquet" else move(path, to))
        erased(scene)
    assert scene.extract(with_them(1)).run() == "published"
    assert knows(scene) == ["ids.parquet"]
    (scene.home.erased / "1.keys").unlink()
    assert scene.extract(with_them(2), "third.csv").run() == "unavailable"


@pytest.mark.slow
def test_noise_that_was_drawn_with_them_is_not_published(scene):
    scene.home.initialise()
    assert scene.policy(DENSITY + APPROVAL).extract(with_them(0)).run() == "held"
    erased(scene)
    with pytest.raises(GateError, match="drawn before"):
        approve(scene)
    assert scene.extract(with_them(0).reverse(), "again.csv").run() == "held"
    erased(scene, "someone-else")
    assert approve(scene).exists() and len(Ledger(scene.home).charges()) == 2


@pytest.mark.parametrize(("riders", "left"), [(True, 69), (False, 70)])
@pytest.mark.slow
def test_their_trips_are_left_out_where_the_unit_is_the_trip(scene, riders, left):
    trips = (
        with_them(0)
        .unique("uid")
        .select(
            *["uid"] * riders,
            start_time="datetime",
            end_time=pl.col("datetime") + timedelta(minutes=9),
            start_lat=48.0,
            start_lng=2.0,
            end_lat=48.1,
            end_lng=2.1,
        )
    )
    erased(scene)
    assert scene.policy("[input]\nunit = 'trip'").extract(trips).audit().input["trips"] == left


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [([ID], ""), ([ID, ID], ""), ([], f"{ID},2026-03-02"), ([], " \n"), (["--reason", f"{ID.upper()} asked"], ID)],
)
def test_what_would_keep_an_id_or_miss_it_is_refused_without_repeating_it(scene, arguments, stdin):
    with pytest.raises(InputError) as refusal:
        typed(scene, "erase", *arguments, stdin=stdin)
    assert "7q41" not in str(refusal.value).lower() and acts(scene) == []


def test_a_terminal_is_asked_without_an_echo(monkeypatch):
    answers = iter([ID, "007", ""])
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("getpass.getpass", lambda _prompt: next(answers))
    assert ids.read_ids([]) == [ID, "007"]
