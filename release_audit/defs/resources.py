"""The resource that holds a home for a run, and the tables that its steps hand on."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import dagster as dg
from dagster_duckdb import DuckDBResource
from filelock import FileLock, Timeout
from pydantic import Field, PrivateAttr

from release_audit.defs.instance import index_kept_open
from release_audit.gate.case import Correction
from release_audit.gate.correction import correction_of
from release_audit.store.acts import Signed
from release_audit.store.home import Home
from release_audit.store.ledger import SETTINGS, Ledger

steps_log = logging.getLogger("release_audit.steps")

_TURN_SECONDS = 120  # for the next step's process to start


class AuditResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The home folder and the policy in force."""

    home: str = Field(description="The home folder.")
    policy_file: str | None = Field(default=None, description="A policy to use in place of the home's policy.toml.")
    restore: bool = Field(default=False, description="Write a release again that has been moved or deleted.")
    replaces: str | None = Field(default=None, description="The release that the extract corrects. Needs a reason.")
    reason: str | None = Field(default=None, description="Why it is corrected or tried, for the ledger.")
    by: str | None = Field(default=None, description="Who corrects or tries it, for the ledger.")
    _memory: dict[str, Any] = PrivateAttr(default_factory=dict)
    _ended: bool = PrivateAttr(default=False)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["AuditResource"]:
        """Runs take turns. Where each step has a process of its own, a note keeps the run's turn between them."""
        home, run_id = Home(Path(self.home)), context.run.run_id if context.run else ""
        # A step reports a fault of the home, with an outcome; here it would be taken for a crash.
        path = (home if home.private.exists() else home.create()).run_lock().lock_file
        lock = FileLock(path, is_singleton=True)  # Two audits of one run may share a home.
        if not _take_turn(lock, home, context.instance, run_id):
            steps_log.info("waiting for another run in this home")
            while not _take_turn(lock, home, context.instance, run_id):
                time.sleep(0.1)
        try:
            with index_kept_open(context.instance):
                yield self
        finally:
            self._memory.clear()
            with suppress(OSError):  # Without its turn a run may be overtaken, and the gate then blocks it.
                (home.private / "turn").write_text("" if self._ended else run_id)
            lock.release()

    def end_turn(self) -> None:
        self._ended = True

    @property
    def memory(self) -> dict[str, Any]:
        """Spares steps in one process from reading back what the last one wrote. Nothing depends on it."""
        return self._memory

    def signed(self) -> Signed:
        return Signed.of(self.by, self.reason)

    def correction(self) -> Correction | None:
        return None if self.replaces is None else correction_of(self.ledger(), self.replaces, self.signed())

    def ledger(self) -> Ledger:
        home = Home(Path(self.home))
        if "ledger" not in self._memory:
            database = DuckDBResource(database=str(home.ledger), connection_config=SETTINGS)
            self._memory["ledger"] = Ledger(home, database.get_connection)
        return cast(Ledger, self._memory["ledger"])


def between_steps(home: Home, instance: dg.DagsterInstance) -> str | None:
    """The run that has just let go of the home's lock, and may want it for another step."""
    note = home.private / "turn"
    if not note.exists() or time.time() - note.stat().st_mtime > _TURN_SECONDS:
        return None
    run = instance.get_run_by_id(note.read_text())
    return run.run_id if run and not run.is_finished else None


def _take_turn(lock: FileLock, home: Home, instance: dg.DagsterInstance | None, run_id: str) -> bool:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return False
    if instance and between_steps(home, instance) not in (None, run_id):
        lock.release()
        return False
    return True
