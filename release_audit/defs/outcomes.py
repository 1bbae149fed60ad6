"""How a run ended: a tag to search by, and the last words of its log."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.events import EngineEventData

from release_audit.core.errors import (
    AuditError,
    ClusterError,
    GateError,
    HeldError,
    HomeError,
    UnfinishedError,
    describe_crash,
    machine_fault,
)
from release_audit.defs.audit import BY_HAND, JOB, POLICY_JOB, Audit
from release_audit.gate.telling import tell
from release_audit.settings import Policy
from release_audit.store.extracts import KEY, present_key
from release_audit.store.home import Home
from release_audit.store.outcomes import Ended, Outcome

PARTITION_TAG = "dagster/partition"
STOPPED = "Stopped: a person ended this run. Its extract waits until a person runs it again."

_TAGS = ("outcome", "policy", "extract")
_LOOK_EVERY_SECONDS = 5
_EXIT_SECONDS = 2


def outcome_of(error: BaseException) -> tuple[Outcome, str]:
    """With words that hold no person's data."""
    if isinstance(error, HomeError | ClusterError):
        return Outcome.UNAVAILABLE, str(error)
    if isinstance(error, HeldError):
        return Outcome.HELD, str(error)
    if isinstance(error, GateError | UnfinishedError):
        return Outcome.BLOCKED, f"Blocked: {error}"
    if isinstance(error, AuditError):
        return Outcome.UNUSABLE, str(error)
    fault = machine_fault(error)
    return (Outcome.UNAVAILABLE, fault) if fault else (Outcome.CRASHED, describe_crash(error))


def _owner_tag(audit: Audit) -> str:
    return f".dagster/{audit.named('tagged_by')}"  # The UI hides tags with this prefix.


def own_tags(audit: Audit, run: dg.DagsterRun) -> dict[str, str]:
    """What this run said of itself. A re-execution inherits its parent's tags, and those say nothing of it."""
    owner = run.tags.get(_owner_tag(audit), None if run.parent_run_id else run.run_id)
    names = _TAGS if owner == run.run_id else ()
    return {name: run.tags[audit.tag(name)] for name in names if audit.tag(name) in run.tags}


def tag(audit: Audit, instance: dg.DagsterInstance, run_id: str, **tags: str) -> None:
    """Set some tags, and blank those that the run only inherited."""
    if run := instance.get_run_by_id(run_id):
        inherited = {name: "" for name in _TAGS if audit.tag(name) in run.tags}
        wanted = {audit.tag(name): value for name, value in (inherited | own_tags(audit, run) | tags).items()}
        wanted[_owner_tag(audit)] = run_id
        if wanted.items() - run.tags.items():
            instance.add_run_tags(run_id, wanted)


def policy_tag(policy: Policy) -> str:
    return policy.sha256[:12]


def tag_policy(audit: Audit, instance: dg.DagsterInstance, run_id: str, digest: str) -> None:
    """A run whose policy was changed or broken on the way is tagged with none, since it says nothing of any."""
    tags = run.tags if (run := instance.get_run_by_id(run_id)) else {}
    if tags.get(_owner_tag(audit)) != run_id:
        tag(audit, instance, run_id, policy=digest)
    elif tags.get(audit.tag("policy")) != digest:
        tag(audit, instance, run_id, policy="")


def conclude(
    audit: Audit, instance: dg.DagsterInstance, run: dg.DagsterRun, outcome: Outcome | None, words: str
) -> None:
    tag(audit, instance, run.run_id, **({"outcome": outcome.value} if outcome else {}))
    instance.report_engine_event(words, run, EngineEventData({"home": dg.MetadataValue.path(audit.home.root)}))
    if outcome == Outcome.PUBLISHED or (outcome and run.job_name not in map(audit.named, BY_HAND)):
        with suppress(OSError):  # A home that cannot be written to is already the outcome.
            _tell(audit, instance.get_run_by_id(run.run_id) or run, outcome, words)


def _tell(audit: Audit, run: dg.DagsterRun, outcome: Outcome, words: str) -> None:
    config: Any = run.run_config.get("resources", {})
    config, tags = config.get(audit.named("audit"), {}).get("config", {}), own_tags(audit, run)
    home, named = (
        Home(Path(config.get("home", audit.home.root))),
        tags.get("extract") or run.tags.get(PARTITION_TAG, ""),
    )
    ended = Ended(outcome=outcome, policy=tags.get("policy", ""), policy_file=config.get("policy_file"), words=words)
    tell(home, present_key(home, named) if KEY.fullmatch(named) else None, ended)


def _conclusion(audit: Audit, instance: dg.DagsterInstance, run_id: str) -> str:
    for record in instance.get_records_for_run(
        run_id, of_type=dg.DagsterEventType.ENGINE_EVENT, ascending=False
    ).records:
        event = record.event_log_entry.get_dagster_event()
        if event.engine_event_data.metadata.get("home") == dg.MetadataValue.path(audit.home.root):
            return event.message or ""
    return ""


def was_terminated(instance: dg.DagsterInstance, run_id: str) -> bool:
    """By its events, since a run that is told to stop may still end as a failure, or not end at all."""
    kinds = {dg.DagsterEventType.RUN_CANCELING, dg.DagsterEventType.RUN_CANCELED}
    return bool(instance.get_records_for_run(run_id, of_type=kinds, limit=1).records)


def is_ours(audit: Audit, assets: Collection[dg.AssetKey], run: dg.DagsterRun) -> bool:
    """Whether a run is of our jobs or of our assets alone. Other jobs may share the instance and the partitions."""
    selected = {*(run.asset_selection or ()), *(check.asset_key for check in run.asset_check_selection or ())}
    return run.job_name in map(audit.named, (JOB, POLICY_JOB, *BY_HAND)) or bool(selected and selected <= {*assets})


def close(audit: Audit, instance: dg.DagsterInstance, run_id: str) -> str:
    """Once a run is over, end its log with its conclusion, below Dagster's traces. A killed run has reached none."""
    run, outcome, words = instance.get_run_by_id(run_id), None, _conclusion(audit, instance, run_id)
    if not words and was_terminated(instance, run_id):
        outcome, words = Outcome.STOPPED, STOPPED
    elif not words and run and run.is_failure:
        outcome, words = Outcome.CRASHED, "Crashed: this run was killed, or failed outside the audit's own steps."
    if run and words:
        conclude(audit, instance, run, outcome, words)
    return words


def build_closers(audit: Audit, assets: Collection[dg.AssetKey]) -> list[dg.SensorDefinition]:
    def closer(context: dg.RunStatusSensorContext) -> dg.SkipReason:
        """Gives each finished run of the audit an outcome, and ends its log with that."""
        if is_ours(audit, assets, context.dagster_run):
            record = context.instance.get_run_record_by_id(context.dagster_run.run_id)
            if record and time.time() - (record.end_time or 0) < _EXIT_SECONDS:
                time.sleep(_EXIT_SECONDS)  # Dagster has yet to log that the run's process is gone.
            close(audit, context.instance, context.dagster_run.run_id)
        # Given nothing, Dagster would add a line of its own to the run's log, whoever's run it is.
        return dg.SkipReason(f"Saw the end of run {context.dagster_run.run_id}.")

    return [
        dg.run_status_sensor(
            status,
            name=audit.named(f"on_{status.name.lower()}"),
            minimum_interval_seconds=_LOOK_EVERY_SECONDS,
            default_status=dg.DefaultSensorStatus.RUNNING,
        )(closer)
        for status in (dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED)
    ]
