"""The ledger: every verdict, release and charge to the privacy budget of a home, in DuckDB."""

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
from release_audit.policy import Release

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
    published_at_utc TIMESTAMP NOT NULL, folder TEXT PRIMARY KEY, extract TEXT NOT NULL, settings TEXT NOT NULL,
    candidate_sha256 TEXT NOT NULL, policy_sha256 TEXT NOT NULL, manifest_sha256 TEXT NOT NULL,
    start_utc TIMESTAMP NOT NULL, end_utc TIMESTAMP NOT NULL, overlap_reason TEXT, position INTEGER NOT NULL
);
CREATE TABLE charges (
    charged_at_utc TIMESTAMP NOT NULL, key TEXT PRIMARY KEY, folder TEXT NOT NULL,
    epsilon DOUBLE NOT NULL, delta DOUBLE NOT NULL, budget_epsilon DOUBLE NOT NULL, budget_delta DOUBLE NOT NULL,
    reason TEXT, position INTEGER NOT NULL
);
CREATE TABLE measurements (key TEXT PRIMARY KEY, noisy BLOB NOT NULL);
"""

Connection = duckdb.DuckDBPyConnection


class Published(NamedTuple):
    folder: str
    extract: str
    settings: str  # its [release], as JSON
    candidate_sha256: str
    policy_sha256: str
    manifest_sha256: str
    start_utc: datetime
    end_utc: datetime
    overlap_reason: str | None

    @property
    def release(self) -> Release:
        return Release.model_validate_json(self.settings)


class Charge(NamedTuple):
    key: str  # of the measurement
    folder: str
    epsilon: float
    delta: float
    budget_epsilon: float
    budget_delta: float
    reason: str | None  # why the budget was raised for this charge


class Ledger:
    def __init__(self, home: Home, connect: Callable[[], AbstractContextManager[Connection]] | None = None) -> None:
        self._path = home.ledger
        self._begun = home.private / "ledger.begun"
        self._connect = connect or self._open
        self.lock = FileLock(home.private / "ledger.lock")  # re-entrant; hold it across a check and its write

    def record_verdict(self, verdict: Verdict) -> None:
        with self._transaction() as db:
            ((number,),) = db.execute("SELECT coalesce(max(id), 0) + 1 FROM verdicts").fetchall()
            decided_at, digests = (
                verdict.decided_at.replace(tzinfo=None),
                (verdict.candidate_sha256, verdict.policy_sha256),
            )
            row: tuple[Any, ...] = (
                number,
                verdict.extract,
                decided_at,
                verdict.passed,
                *digests,
                verdict.model_dump_json(),
            )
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
            for row in rows:
                db.execute("INSERT INTO attacker_results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def verdicts(self) -> list[Verdict]:
        """All verdicts, oldest first."""
        with self._transaction() as db:
            rows = db.execute("SELECT verdict FROM verdicts ORDER BY id").fetchall()
        return [Verdict.read(verdict) for (verdict,) in rows]

    def record_release(self, release: Published) -> None:
        """Add a release. One that is on record keeps its place in the order."""
        again = ", ".join(
            f"{name} = excluded.{name}" for name in ("policy_sha256", "manifest_sha256", "overlap_reason")
        )
        self._append("releases", release, f"ON CONFLICT (folder) DO UPDATE SET {again}")

    def releases(self) -> dict[str, Published]:
        """All releases by folder, oldest first."""
        return {row[0]: Published(*row) for row in self._rows("releases", Published._fields)}

    def record_charge(self, charge: Charge) -> None:
        self._append("charges", charge)

    def charges(self) -> dict[str, Charge]:
        """All charges to the privacy budget by key, oldest first."""
        return {row[0]: Charge(*row) for row in self._rows("charges", Charge._fields)}

    def record_measurement(self, key: str, noisy: bytes) -> None:
        with self._transaction() as db:
            db.execute("INSERT INTO measurements VALUES (?, ?)", (key, noisy))

    def measurement(self, key: str) -> bytes | None:
        with self._transaction() as db:
            rows = db.execute("SELECT noisy FROM measurements WHERE key = ?", (key,)).fetchall()
        return rows[0][0] if rows else None

    def _append(self, table: str, row: tuple[Any, ...], on_conflict: str = "") -> None:
        """Order is by `position`, since a clock can be set back."""
        values = f"make_timestamp(epoch_us(now())){', ?' * len(row)}, (SELECT count(*) FROM {table})"
        with self._transaction() as db:
            db.execute(f"INSERT INTO {table} VALUES ({values}) {on_conflict}", row)

    def _rows(self, table: str, columns: tuple[str, ...]) -> list[tuple[Any, ...]]:
        with self._transaction() as db:
            return db.execute(f"SELECT {', '.join(columns)} FROM {table} ORDER BY position").fetchall()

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
                self._begun.touch()
            finally:
                db.close()

    def _open(self) -> Connection:
        if self._begun.exists() and not self._path.exists():
            raise HomeError(
                f"The ledger {self._path} is missing, so past releases and spending are unknown. Restore it."
            )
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
