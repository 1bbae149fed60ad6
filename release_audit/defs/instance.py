"""The Dagster instance, which lives in the home."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import dagster as dg
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._core.storage.runs.sqlite import sqlite_run_storage
from dagster._core.storage.schedules.sqlite import sqlite_schedule_storage
from dagster._core.storage.sql import create_engine
from filelock import FileLock
from sqlalchemy import Engine, event

from release_audit.store.files import write_whole
from release_audit.store.home import Home

SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
# One audit at a time: each uses every core, and may use much of the memory.
concurrency:
  runs:
    max_concurrent_runs: 1
run_queue:
  dequeue_interval_seconds: 1
# Steps print nothing, and what a library might print is not to be kept.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
"""
_QUIET = """\
# A run's events are in the UI. Without this, each is also printed.
python_logs:
  python_log_level: CRITICAL
"""
SETTINGS += _QUIET

_STORAGES = sqlite_event_log, sqlite_run_storage, sqlite_schedule_storage
# Dagster asks for a write-ahead log only once it has made its tables. With one, a power cut can lose the last
# events, but cannot harm the file.
_QUICK = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"

WORKSPACE = """\
load_from:
  - python_module:
      module_name: release_audit.definitions
      attribute: defs
      location_name: release_audit
"""


def open_instance(home: Home) -> dg.DagsterInstance:
    """The home's instance, set up on first use. Its folder is the DAGSTER_HOME of `release-audit ui`."""
    with FileLock(home.create().private / "dagster.lock"):
        for name, content in (("dagster.yaml", SETTINGS), ("workspace.yaml", WORKSPACE)):
            if not (home.dagster / name).exists():
                write_whole(home.dagster / name, content.encode())
        settings = (home.dagster / "dagster.yaml").read_bytes()
        if b"python_logs" not in settings:  # as an earlier version wrote them
            write_whole(home.dagster / "dagster.yaml", b"\n".join([settings.rstrip(), _QUIET.encode()]))
        return dg.DagsterInstance.from_config(str(home.dagster))


@contextmanager
def index_kept_open(instance: dg.DagsterInstance | None) -> Iterator[None]:
    """Dagster opens SQLite anew for each event, and the last to close a file writes all of its log back.

    A run's own file is left to that, since the UI watches it for changes.
    """
    with ExitStack() as stack:
        if instance and isinstance(events := instance.event_log_storage, SqliteEventLogStorage):
            index = stack.enter_context(closing(sqlite3.connect(events.path_for_shard(INDEX_SHARD_NAME))))
            index.execute("PRAGMA schema_version").fetchall()
        yield


@contextmanager
def connections_kept() -> Iterator[None]:
    """Dagster also connects anew for each query, and compiles it again. For our own process only."""
    engines: dict[str, Engine] = {}

    def engine_for(url: str, poolclass: object, **options: Any) -> Engine:
        if url not in engines:
            engine = engines[url] = create_engine(url, **options)
            vars(engine)["dispose"] = lambda: None
            event.listen(engine, "connect", lambda db, _: db.executescript(_QUICK))
            event.listen(engine, "checkin", lambda *_: os.utime(str(engine.url.database)))  # The UI watches it.
        return engines[url]

    for module in _STORAGES:
        vars(module)["create_engine"] = engine_for
    try:
        yield
    finally:
        for module in _STORAGES:
            vars(module)["create_engine"] = create_engine
        for engine in engines.values():
            Engine.dispose(engine)


class HomeInstance(dg.DagsterInstance):
    """Named in the checkout's dagster.yaml, so that a plain `dagster dev` keeps its history in the home too."""

    @classmethod
    def config_schema(cls) -> Mapping[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> Mapping[str, Any]:
        return InstanceRef.config_defaults(str(Home.locate().create().dagster))
