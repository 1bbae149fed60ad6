# For `dagster dev -w workspace.yaml`: keeps Dagster's history in the home, as `release-audit ui` does.
instance_class:
  module: release_audit.defs.instance
  class: HomeInstance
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
# A run's events are in the UI. Without this, each is also printed.
python_logs:
  python_log_level: CRITICAL
