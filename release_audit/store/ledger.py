"""The ledger: every verdict, release and charge to the privacy budget of a home, in DuckDB."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from time import monotonic, sleep
from typing import Any, NamedTuple

import duckdb
from filelock import FileLock

from release_audit.core.errors import HomeError
from release_audit.core.periods import Span
from release_audit.settings import Release
from release_audit.store.files import write_whole
from release_audit.store.home import Home
from release_audit.store.verdict import Verdict

PATIENCE_SECONDS = 10

# DuckDB would otherwise fetch extensions from the network on demand.
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "custom_user_agent": "release-audit",
}

_VERSION_1 = """
CREATE TABLE format AS SELECT 1 AS version;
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

# The spans and memories of earlier releases are not in the ledger; `integrity` adds them from the home's files.
_VERSION_2 = """
CREATE TABLE spans (folder TEXT NOT NULL, start_utc TIMESTAMP NOT NULL, end_utc TIMESTAMP NOT NULL);
CREATE TABLE memories (folder TEXT PRIMARY KEY, sha256 TEXT NOT NULL);
CREATE TABLE manifests AS SELECT folder, manifest_sha256 AS sha256 FROM releases;
"""

# Step n takes a ledger from version n to the next. A new ledger takes them all, so never edit one: add another.
MIGRATIONS = (_VERSION_1, _VERSION_2)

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
    spans: Sequence[Span] = ()  # what it covers between that start and end, if that is known
    memory_sha256: str | None = None  # of what the home keeps of it

    @property
    def covered(self) -> Sequence[Span]:
        return self.spans or [(self.start_utc, self.end_utc)]

    @property
    def release(self) -> Release:
        return Release.model_validate_json(self.settings)


_RELEASE_COLUMNS = Published._fields[:9]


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
        self._begun = home.private / "ledger.begun"  # holds the most releases and charges that it has had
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
        """Add a release. One that is on record stays as it is, but for gaining a manifest."""
        with self._transaction() as db:
            db.execute("INSERT INTO manifests VALUES (?, ?)", (release.folder, release.manifest_sha256))
            if not db.execute("SELECT 1 FROM releases WHERE folder = ?", (release.folder,)).fetchall():
                _append(db, "releases", release[: len(_RELEASE_COLUMNS)])
                _amend(db, release)

    def amend_release(self, release: Published) -> None:
        """Record what has been learnt of a release since: its spans, and the digest of its memory."""
        with self._transaction() as db:
            _amend(db, release)

    def releases(self) -> dict[str, Published]:
        """All releases by folder, oldest first."""
        columns = (
            *_RELEASE_COLUMNS,
            "ARRAY(SELECT (s.start_utc, s.end_utc) FROM spans s WHERE s.folder = releases.folder ORDER BY s.start_utc)",
            "(SELECT sha256 FROM memories m WHERE m.folder = releases.folder)",
        )
        return {row[0]: Published(*row) for row in self._rows("releases", columns)}

    def manifests(self, folder: str) -> set[str]:
        """The digests of every manifest that a release has gone out with."""
        with self._transaction() as db:
            return {row[0] for row in db.execute("SELECT sha256 FROM manifests WHERE folder = ?", (folder,)).fetchall()}

    def has_lost_entries(self) -> bool:
        """Whether it once had more releases and charges, as when an old copy has been put in its place."""
        with self._transaction() as db:
            return _entries(db) < self._most_entries()

    def record_charge(self, charge: Charge) -> None:
        with self._transaction() as db:
            _append(db, "charges", charge)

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

    def _most_entries(self) -> int:
        return int(self._begun.read_bytes() or 0) if self._begun.exists() else -1

    def _rows(self, table: str, columns: tuple[str, ...]) -> list[tuple[Any, ...]]:
        with self._transaction() as db:
            return db.execute(f"SELECT {', '.join(columns)} FROM {table} ORDER BY position").fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        # Opening the file first claims it, or fails soon with a clear message; Dagster's resource
        # alone would retry for two minutes. Connections of one process share the open file.
        with self.lock, self._open(), self._connect() as db:
            try:
                db.begin()
                self._migrate(db)
                yield db
                db.commit()
                if (entries := _entries(db)) > self._most_entries():
                    write_whole(self._begun, str(entries).encode())
            finally:
                db.close()

    def _migrate(self, db: Connection) -> None:
        begun = db.execute("SELECT 1 FROM information_schema.tables WHERE table_name = 'format'").fetchall()
        version = db.execute("SELECT version FROM format").fetchall()[0][0] if begun else 0
        if version > len(MIGRATIONS):
            raise HomeError(f"{self._path} is a version {version} ledger. Upgrade release-audit to read it.")
        for step in MIGRATIONS[version:]:
            db.execute(step)
            db.execute("UPDATE format SET version = ?", (version := version + 1,))

    def _open(self) -> Connection:
        if self._begun.exists() and not self._path.exists():
            raise HomeError(
                f"The ledger {self._path} is missing, so past releases and spending are unknown. Restore it."
            )
        deadline = monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return duckdb.connect(self._path, config=SETTINGS)
            except duckdb.Error as error:
                if "lock" not in str(error).lower().replace("block", ""):
                    raise HomeError(f"The ledger {self._path} cannot be opened: {error}") from None
                if monotonic() > deadline:
                    raise HomeError(
                        f"Another program holds the ledger {self._path} open. Close it, then retry."
                    ) from None
                sleep(0.2)


def _append(db: Connection, table: str, row: tuple[Any, ...]) -> None:
    """Order is by `position`, since a clock can be set back."""
    values = f"make_timestamp(epoch_us(now())){', ?' * len(row)}, (SELECT count(*) FROM {table})"
    db.execute(f"INSERT INTO {table} VALUES ({values})", row)


def _amend(db: Connection, release: Published) -> None:
    if release.spans:
        starts, ends = map(list, zip(*release.spans, strict=True))
        db.execute("DELETE FROM spans WHERE folder = ?", (release.folder,))
        db.execute("INSERT INTO spans SELECT ?, unnest(?), unnest(?)", (release.folder, starts, ends))
        edges = starts[0], ends[-1], release.folder
        db.execute("UPDATE releases SET start_utc = ?, end_utc = ? WHERE folder = ?", edges)
    if release.memory_sha256:
        db.execute("INSERT OR IGNORE INTO memories VALUES (?, ?)", (release.folder, release.memory_sha256))


def _entries(db: Connection) -> int:
    return int(db.execute("SELECT (SELECT count(*) FROM releases) + (SELECT count(*) FROM charges)").fetchall()[0][0])
