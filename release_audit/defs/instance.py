"""The Dagster instance, which lives in the home."""

from collections.abc import Mapping
from typing import Any

import dagster as dg
from dagster._core.instance.ref import InstanceRef
from filelock import FileLock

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


class HomeInstance(dg.DagsterInstance):
    """Named in the checkout's dagster.yaml, so that a plain `dagster dev` keeps its history in the home too."""

    @classmethod
    def config_schema(cls) -> Mapping[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> Mapping[str, Any]:
        return InstanceRef.config_defaults(str(Home.locate().create().dagster))
