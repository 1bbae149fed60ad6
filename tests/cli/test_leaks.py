"""Nothing planted in an extract may reach the terminal, a log, the ledger, a report or a release."""

import sys
from datetime import datetime
from functools import partial
from pathlib import Path

import duckdb
import polars as pl
import pytest

from release_audit.store.dossier import Dossier
from release_audit.store.home import Home
from tests.scenes import CROWDED, DENSITY, command

pytestmark = pytest.mark.slow

PLANTED = {"uid": "zq81xk", "datetime": datetime(2026, 3, 2, 8, 47, 53), "lat": 48.0000317, "lng": 2.0000419}
SIGNS = ["zq81xk", "03-02T08:47:53", "03-02 08:47:53", "1772441273", "8.0000317", "5.0000317", "2.0000419", "Wyvernia"]

# For each form: a policy that passes, and what to add so that it is blocked.
POLICIES = {
    "trajectories": ("[release]\nsuppress = true\nh3_resolution = 9", "\n[gate]\nmax_risk = 0.001"),
    "cloaked": ("[release]\nform = 'cloaked'\nsuppress = true", "\npartitioning = 'iip'"),
    "counts": (
        "[release]\nform = 'counts'\nmin_count = 9\nsticky_noise = true\nsuppress = true",
        "\n[gate]\nmax_membership_auc = 0.501",
    ),
    "flows": ("[release]\nform = 'flows'", "\nmin_count = 1\n[gate]\nmax_membership_auc = 0.501"),
    "density": (DENSITY, ""),  # and a smaller budget
}


def offline():
    def refuse(event, _arguments):
        if event in ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo", "socket.gethostbyname"):
            Path("connected").touch()
            raise OSError(event)

    sys.addaudithook(refuse)


def crash(step):
    """As libraries do: with the data in the message, and in that of its cause."""
    offline()
    save = Dossier.save

    def failing(dossier, saved, *args):
        if saved == step:
            tables = dossier.tables("validated_trajectories").values()
            raise ValueError(*(table.rows() for table in tables)) from KeyError(*SIGNS)
        save(dossier, saved, *args)

    Dossier.save = failing


def everything_written(home):
    """All but the working tables, which hold personal data and say so."""
    for path in home.root.rglob("*"):
        if path.suffix == ".parquet":
            yield pl.read_parquet(path).write_csv() if home.published in path.parents else ""
        elif path.is_file():
            yield path.read_bytes().decode("latin-1")
    with duckdb.connect(home.ledger) as db:  # It compresses text, which would hide a leak from a search of the file.
        for (table,) in db.execute("SHOW TABLES").fetchall():
            yield str(db.table(table).fetchall())


@pytest.mark.parametrize("form", POLICIES)
def test_planted_values_appear_nowhere_and_no_connection_is_opened(tmp_path, form):
    rows = pl.concat([CROWDED, pl.DataFrame([PLANTED, PLANTED | {"lat": 95.0000317}])])
    rows.with_columns(name=pl.lit("Wyvernia")).write_csv(tmp_path / "a.csv")
    home, (passing, stricter) = Home(tmp_path / "audit-home").initialise(), POLICIES[form]
    blocked = passing.replace("epsilon = 0.6", "epsilon = 0.1") + stricter
    runs = [
        ("run", "[input]\nmax_quarantined_share = 0\n" + passing, offline, 2),
        ("run", blocked, offline, 3),
        ("run", passing, partial(crash, "release_candidate"), 1),
        ("run", passing, offline, 0),
        *[("suggest", passing, offline, 0)] * (form == "density"),
    ]
    texts = []
    for name, policy, before, status in runs:
        home.policy.write_text(policy)
        result = command(name, "a.csv", cwd=tmp_path, before=before)
        assert result.returncode == status, result.stdout + result.stderr
        texts += [result.stdout, result.stderr, *(path.read_text() for path in home.private.glob("*/report.html"))]
    written = "\n".join([*texts, command("history", cwd=tmp_path).stdout, *everything_written(home)])
    assert "membership_risk" in written and "STEP_FAILURE" in written
    assert [sign for sign in SIGNS if sign in written] == []
    assert not (tmp_path / "connected").exists()
