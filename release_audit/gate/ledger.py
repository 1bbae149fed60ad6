"""The ledger: every verdict and release of a home, in DuckDB."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from time import monotonic, sleep
from typing import Any, NamedTuple

import duckdb
from filelock import FileLock

from release_audit.errors import HomeError
from release_audit.gate.verdict import Verdict
from release_audit.home import Home

FORMAT_VERSION = 1
PATIENCE_SECONDS = 10

# DuckDB would otherwise fetch extensions from the network on demand.
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "custom_user_agent": "release-audit",
}

_SCHEMA = f"""
CREATE TABLE format AS SELECT {FORMAT_VERSION} AS version;
CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY, extract TEXT NOT NULL, decided_at_utc TIMESTAMP NOT NULL, passed BOOLEAN NOT NULL,
    candidate_sha256 TEXT NOT NULL, policy_sha256 TEXT NOT NULL, verdict TEXT NOT NULL
);
CREATE TABLE attacker_results (
    verdict_id INTEGER NOT NULL, attacker TEXT NOT NULL, passed BOOLEAN NOT NULL,
    measure TEXT, value DOUBLE, threshold DOUBLE,
    smallest_crowd BIGINT, max_risk DOUBLE, mean_risk DOUBLE, share_unique DOUBLE
);
CREATE TABLE releases (
    published_at_utc TIMESTAMP NOT NULL, extract TEXT PRIMARY KEY,
    candidate_sha256 TEXT NOT NULL, policy_sha256 TEXT NOT NULL, manifest_sha256 TEXT NOT NULL,
    start_utc TIMESTAMP NOT NULL, end_utc TIMESTAMP NOT NULL, h3_resolution INTEGER, overlap_reason TEXT
);
"""

Connection = duckdb.DuckDBPyConnection


class Published(NamedTuple):
    extract: str
    candidate_sha256: str
    policy_sha256: str
    manifest_sha256: str
    start_utc: datetime
    end_utc: datetime
    h3_resolution: int | None
    overlap_reason: str | None


class Ledger:
    def __init__(self, home: Home, connect: Callable[[], AbstractContextManager[Connection]] | None = None) -> None:
        self._path = home.ledger
        self._connect = connect or self._open
        self.lock = FileLock(home.private / "ledger.lock")  # re-entrant; hold it across a check and its write

    def record_verdict(self, verdict: Verdict) -> None:
        with self._transaction() as db:
            ((number,),) = db.execute("SELECT coalesce(max(id), 0) + 1 FROM verdicts").fetchall()
            decided_at, digests = (
                verdict.decided_at.replace(tzinfo=None),
                (verdict.candidate_sha256, verdict.policy_sha256),
            )
            row = (number, verdict.extract, decided_at, verdict.passed, *digests, verdict.model_dump_json())
            db.execute("INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            figures = ("smallest_crowd", "max_risk", "mean_risk", "share_unique")
            rows = [
                (
                    number,
                    name,
                    result.passed,
                    result.measure,
                    result.value,
                    result.limit,
                    *map(result.figures.get, figures),
                )
                for name, result in verdict.attackers.items()
            ]
            db.executemany("INSERT INTO attacker_results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def verdicts(self) -> list[Verdict]:
        """All verdicts, oldest first."""
        with self._transaction() as db:
            rows = db.execute("SELECT verdict FROM verdicts ORDER BY id").fetchall()
        return [Verdict.model_validate_json(verdict) for (verdict,) in rows]

    def record_release(self, release: Published) -> None:
        """Add a release. One that is on record keeps its place in the order."""
        with self._transaction() as db:
            db.execute(
                f"INSERT INTO releases VALUES (make_timestamp(epoch_us(now())){', ?' * len(release)}) "
                "ON CONFLICT (extract) DO UPDATE SET policy_sha256 = excluded.policy_sha256, "
                "manifest_sha256 = excluded.manifest_sha256, overlap_reason = excluded.overlap_reason",
                release,
            )

    def releases(self) -> dict[str, Published]:
        """All releases by extract, oldest first."""
        with self._transaction() as db:
            rows = db.execute(
                f"SELECT {', '.join(Published._fields)} FROM releases ORDER BY published_at_utc"
            ).fetchall()
        return {row[0]: Published(*row) for row in rows}

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        # Opening the file first claims it, or fails soon with a clear message; Dagster's resource
        # alone would retry for two minutes. Connections of one process share the open file.
        with self.lock, self._open(), self._connect() as db:
            db.begin()
            if not db.execute("SELECT 1 FROM information_schema.tables WHERE table_name = 'format'").fetchall():
                db.execute(_SCHEMA)
            ((version,),) = db.execute("SELECT version FROM format").fetchall()
            try:
                if version > FORMAT_VERSION:
                    raise HomeError(f"{self._path} is a version {version} ledger. Upgrade release-audit to read it.")
                yield db
                db.commit()
            finally:
                db.close()

    def _open(self) -> Connection:
        deadline = monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return duckdb.connect(self._path, config=SETTINGS)
            except duckdb.IOException as error:
                if "lock" not in str(error).lower().replace("block", ""):
                    raise HomeError(f"The ledger {self._path} cannot be opened: {error}") from None
                if monotonic() > deadline:
                    raise HomeError(
                        f"Another program holds the ledger {self._path} open. Close it, then retry."
                    ) from None
                sleep(0.2)
