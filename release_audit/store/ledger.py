"""The ledger: a home's verdicts, releases, charges to the privacy budget and people's acts, as events in DuckDB."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from time import monotonic, sleep
from typing import Any, Literal, get_args

import duckdb
from filelock import FileLock
from pydantic import BaseModel

from release_audit.aggregates.private.accounting import Cost
from release_audit.core.errors import HomeError
from release_audit.core.periods import Span, common
from release_audit.forms import form_named
from release_audit.settings import Release
from release_audit.settings.input import Unit
from release_audit.store.acts import Act, ActKind
from release_audit.store.files import write_whole
from release_audit.store.home import Home
from release_audit.store.migrations import MIGRATIONS
from release_audit.store.verdict import Verdict

PATIENCE_SECONDS = 10
_HEADER_BYTES = 3 * 4096

# DuckDB would otherwise fetch extensions from the network on demand.
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "custom_user_agent": "release-audit",
}

# A release's later `amendment` has all that is known of it by then.
Kind = Literal["verdict", "release", "amendment", "charge", "measurement"] | ActKind
# A ledger that forgot one of these would let through what it should not.
_BINDING: tuple[Kind, ...] = ("release", "charge", "hold", "rejection", "withdrawal", "erasure")
Connection = duckdb.DuckDBPyConnection

_SMALL_EVENTS = "SELECT kind, CASE WHEN kind <> 'verdict' THEN body END FROM events ORDER BY position"
_VERDICTS = "SELECT body FROM events WHERE kind = 'verdict' ORDER BY position"


class Published(BaseModel, frozen=True):
    folder: str
    extract: str
    settings: dict[str, Any]  # its [release]
    max_risk: float  # of its gate
    unit: Unit = "person"
    candidate_sha256: str
    policy_sha256: str
    manifest_sha256: str
    start_utc: datetime
    end_utc: datetime
    overlap_reason: str | None = None
    spans: list[Span] = []  # what it covers between that start and end, if that is known
    memory_sha256: str | None = None  # of what the home keeps of it
    supersedes: str | None = None  # the folder of the release that it corrects

    @property
    def covered(self) -> list[Span]:
        return self.spans or [(self.start_utc, self.end_utc)]

    @property
    def release(self) -> Release:
        release: Release = form_named(self.settings["form"]).settings(**self.settings)
        return release

    @property
    def frozen(self) -> str | None:
        """The name of the frozen table that it was made with."""
        return form_named(self.release.form).freezes(self.release)

    def within(self, spans: Sequence[Span]) -> "Published":
        """With its period narrowed to these, if they meet it."""
        both = common(self.covered, spans)
        return self.model_copy(update={"spans": both, "start_utc": both[0][0], "end_utc": both[-1][1]} if both else {})


Releases = dict[str, Published]  # by folder, oldest first


class Charge(BaseModel, frozen=True):
    key: str  # of the measurement
    folder: str
    epsilon: float
    delta: float
    budget_epsilon: float
    budget_delta: float
    cost: Cost | None = None  # Version 1 did not record it.
    unit: Unit = "person"
    reason: str | None = None  # why the budget was raised for this charge


class Ledger:
    def __init__(self, home: Home, connect: Callable[[], AbstractContextManager[Connection]] | None = None) -> None:
        self._path = home.ledger
        self._begun = home.private / "ledger.begun"  # holds the most binding events that it has had
        self._connect = connect or self._open
        self.lock = FileLock(home.private / "ledger.lock")  # re-entrant; hold it across a check and its write
        self._read: tuple[object, list[tuple[str, str]]] = None, []  # the file's stamp, and its small events

    def record(self, kind: Kind, subject: str, body: BaseModel | None = None, content: bytes | None = None) -> None:
        """Append an event. Order is by `position`, since a clock can be set back."""
        row = kind, subject, body.model_dump_json() if body else "{}", content
        with self._transaction() as db:
            db.execute(
                "INSERT INTO events SELECT count(*) + 1, make_timestamp(epoch_us(now())), ?, ?, ?, ? FROM events", row
            )

    def enact(self, act: Act) -> None:
        self.record(act.kind, act.extract or "", act)

    def acts(self, *kinds: ActKind) -> list[Act]:
        """Of these kinds or of all, oldest first."""
        return [Act.model_validate_json(body) for body in self._bodies(*kinds or get_args(ActKind))]

    def erasures_before(self, key: str) -> int:
        """How many erasures there had been when the measurement under a key was drawn."""
        drawn = "SELECT position FROM events WHERE kind = 'measurement' AND subject = ?"
        with self._transaction() as db:
            query = f"SELECT count(*) FROM events WHERE kind = 'erasure' AND position < ({drawn})"
            return int(db.execute(query, (key,)).fetchall()[0][0])

    def verdicts(self) -> list[Verdict]:
        """All verdicts, oldest first."""
        if not self._bodies("verdict"):
            return []
        with self._transaction() as db:
            return [Verdict.read(body) for (body,) in db.execute(_VERDICTS).fetchall()]

    def releases(self) -> Releases:
        return {each.folder: each for each in map(Published.model_validate_json, self._bodies("release", "amendment"))}

    def manifests(self, folder: str) -> set[str]:
        """The digests of every manifest that a release has gone out with."""
        releases = map(Published.model_validate_json, self._bodies("release", "amendment"))
        return {each.manifest_sha256 for each in releases if each.folder == folder}

    def charges(self) -> dict[str, Charge]:
        """All charges to the privacy budget by key, oldest first."""
        return {each.key: each for each in map(Charge.model_validate_json, self._bodies("charge"))}

    def measurement(self, key: str) -> bytes | None:
        with self._transaction() as db:
            rows = db.execute("SELECT noisy FROM measurements WHERE key = ?", (key,)).fetchall()
        return rows[0][0] if rows else None

    def has_lost_entries(self) -> bool:
        """Whether it once had more binding events, as when an old copy has been put in its place."""
        return len(self._bodies(*_BINDING)) < self._most_entries()

    def _bodies(self, *kinds: Kind) -> list[str]:
        """Opening DuckDB takes tens of milliseconds, so the small events are read again only if the file changed."""
        with self.lock:
            stamp, events = self._read
            if stamp is None or stamp != self._stamp():
                with self._transaction():
                    pass
                events = self._read[1]
        return [body for kind, body in events if kind in kinds]

    def _stamp(self) -> tuple[int, bytes] | None:
        """A write is either still in DuckDB's log, or has been counted in the file's headers."""
        if not self._path.exists() or self._path.with_suffix(".duckdb.wal").exists():
            return None
        with self._path.open("rb") as file:
            return self._path.stat().st_mtime_ns, file.read(_HEADER_BYTES)

    def _most_entries(self) -> int:
        return int(self._begun.read_bytes() or 0) if self._begun.exists() else -1

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        # Opening the file first claims it, or fails soon with a clear message; Dagster's resource
        # alone would retry for two minutes. Connections of one process share the open file.
        with self.lock:
            self._read = None, []
            with self._open(), self._connect() as db:
                try:
                    db.begin()
                    self._migrate(db)
                    yield db
                    db.commit()
                    events = db.execute(_SMALL_EVENTS).fetchall()
                    if (entries := sum(kind in _BINDING for kind, _ in events)) > self._most_entries():
                        write_whole(self._begun, str(entries).encode())
                finally:
                    db.close()
            self._read = self._stamp(), events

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
