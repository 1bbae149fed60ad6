"""What the attackers are handed of earlier releases."""

from datetime import timedelta
from types import SimpleNamespace

import polars as pl

from release_audit.forms.past_counts import alike
from release_audit.forms.values import Shows
from release_audit.settings import Release
from release_audit.store.ledger import Ledger
from release_audit.store.memory import history_of
from tests.scenes import MONDAY, visits


def test_someone_absent_from_the_extract_has_one_number_in_every_release(scene):
    scene.policy("[gate]\nmax_risk = 1.0")
    for week, ids in enumerate([range(30), range(20, 50)]):
        table = visits((30, "A"), start=MONDAY + timedelta(7 * week)).with_columns(uid=pl.Series(ids) + 1)
        assert scene.extract(table, f"{week}.csv").run() == "published"
    history = history_of(scene.home, Ledger(scene.home).releases().values(), lambda: pl.Series([1], dtype=pl.UInt128))
    first, second = (set(each.recall()["person"]) for each in history)
    assert (len(first & second), len(first | second), min(first | second)) == (10, 50, 1)


def test_a_corrected_release_pushes_no_other_week_out():
    spans = [[(MONDAY + timedelta(7 * week), MONDAY + timedelta(7 * week + 1))] for week in (0, 1, 2, 3, 3)]
    history = [SimpleNamespace(release=Release(), shows=[Shows.COUNTS], spans=each) for each in spans]
    assert alike(history, Release()) == history[1:]
