"""Unattended runs: a sensor and a schedule that both audit what is new in inbox/."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress

import dagster as dg
from filelock import FileLock, Timeout

from release_audit.core.errors import PolicyError
from release_audit.defs.assets import ASSETS, JOB, extracts
from release_audit.defs.resources import OUTCOME_TAG, PARTITION_TAG, Outcome, was_terminated
from release_audit.policy.loading import load_policy
from release_audit.settings import Policy
from release_audit.store.extracts import KEY
from release_audit.store.files import write_whole
from release_audit.store.home import Home
from release_audit.store.inbox import complete_extracts

POLICY_TAG = "policy"
ATTEMPTS = 3

_LOOK_EVERY_SECONDS = 10
_LAUNCH_SECONDS = 120
_LONGEST_PAUSE = 30  # between attempts, in multiples of that
_ENDED = (Outcome.BLOCKED, Outcome.UNUSABLE)
_OUR_ASSETS = {asset.key for asset in ASSETS}


def policy_tags(policy: Policy) -> dict[str, str]:
    """What a run carries, so that the inbox knows which policy an extract has been audited under."""
    return {POLICY_TAG: policy.sha256[:12]}


def build_sensor(home: Home, job_name: str) -> dg.SensorDefinition:
    @dg.sensor(
        job_name=job_name, minimum_interval_seconds=_LOOK_EVERY_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING
    )
    def inbox_sensor(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        """Lists each complete file in inbox/ as an extract, and audits it unless the policy says watch = false."""
        yield from request_runs(home, context.instance, scheduled=False)

    return inbox_sensor


def build_schedule(home: Home, job_name: str) -> dg.ScheduleDefinition:
    policy = load_policy(home.policy) if home.policy.exists() else Policy()

    def inbox_schedule(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        """Audits the new files in inbox/ at the times that the policy's [inbox] schedule gives."""
        yield from request_runs(home, context.instance, scheduled=True)

    try:
        return dg.schedule(
            policy.inbox.schedule or "0 6 * * *",
            job_name=job_name,
            execution_timezone=policy.input.timezone,
            default_status=dg.DefaultScheduleStatus["RUNNING" if policy.inbox.schedule else "STOPPED"],
        )(inbox_schedule)
    except dg.DagsterInvalidDefinitionError:
        raise PolicyError(f'{home.policy}: [inbox] schedule must be five cron fields, such as "0 6 * * 1".') from None


def request_runs(
    home: Home, instance: dg.DagsterInstance, scheduled: bool
) -> list[dg.RunRequest] | list[dg.SkipReason]:
    """A run for each complete extract that is unpublished and has no outcome under the current policy."""
    policy = load_policy(home.create().policy)
    with FileLock(home.private / "inbox.lock"):
        keys, notes = complete_extracts(home, policy.inbox.settle_seconds)
        instance.add_dynamic_partitions(extracts.name or "", keys)
        _end_dead_runs(home, instance)
        waiting = (
            [key for key in keys if not (home.published / key).exists()] if scheduled or policy.inbox.watch else []
        )
        requests = _unclaimed(home, [request for key in waiting if (request := _request(instance, key, policy))])
    return requests or [dg.SkipReason(" ".join(notes) or "There is nothing new to audit in inbox/.")]


def _request(instance: dg.DagsterInstance, key: str, policy: Policy) -> dg.RunRequest | None:
    tags = policy_tags(policy)
    earlier = _audits(instance, dg.RunsFilter(tags={PARTITION_TAG: key}))
    if earlier and _was_stopped(instance, earlier[0].dagster_run):
        return None  # Under any policy, it waits for a person to start it again.
    if any(record.dagster_run.tags.get(OUTCOME_TAG) == Outcome.PUBLISHED for record in earlier):
        return None  # Its folder has another name, or has been taken away since.
    runs = [record for record in earlier if record.dagster_run.tags.get(POLICY_TAG) == tags[POLICY_TAG]]
    outcomes = [record.dagster_run.tags.get(OUTCOME_TAG) for record in runs]
    if len(runs) - outcomes.count(Outcome.UNAVAILABLE) >= ATTEMPTS or set(outcomes) & set(_ENDED):
        return None
    pause = _LAUNCH_SECONDS * min(len(runs), _LONGEST_PAUSE)
    if any(not run.dagster_run.is_finished or time.time() - run.update_timestamp.timestamp() < pause for run in runs):
        return None
    # A run key is spent even by a run that crashes, so each attempt has its own.
    return dg.RunRequest(f"{key} {tags[POLICY_TAG]} {len(runs) + 1}", tags=tags, partition_key=key)


def _audits(instance: dg.DagsterInstance, which: dg.RunsFilter) -> list[dg.RunRecord]:
    """Runs of our job or of our assets alone, newest first. Other jobs may share the instance and the partitions."""
    return [
        record
        for record in instance.get_run_records(which)
        if (run := record.dagster_run).job_name == JOB or (run.asset_selection and run.asset_selection <= _OUR_ASSETS)
    ]


def _was_stopped(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    cancelled = run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)
    return cancelled or run.tags.get(OUTCOME_TAG) == Outcome.STOPPED or was_terminated(instance, run.run_id)


def _unclaimed(home: Home, requests: list[dg.RunRequest]) -> list[dg.RunRequest]:
    """Dagster keeps the sensor's run keys apart from the schedule's, so both could start the same run."""
    path, now = home.private / "claims.json", time.time()
    stored = json.loads(path.read_bytes()) if path.exists() else {}
    claims = {run_key: when for run_key, when in stored.items() if now - when < _LAUNCH_SECONDS}
    fresh = [request for request in requests if request.run_key not in claims]
    write_whole(path, json.dumps(claims | {request.run_key: now for request in fresh}).encode())
    return fresh


def _end_dead_runs(home: Home, instance: dg.DagsterInstance) -> None:
    """A killed run stays "started" for ever, and would hold up the queue. It no longer holds the lock."""
    statuses = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
    for record in _audits(instance, dg.RunsFilter(statuses=statuses)):
        run = record.dagster_run
        extract, age = run.tags.get(PARTITION_TAG, ""), time.time() - record.update_timestamp.timestamp()
        if KEY.fullmatch(extract) and (home.private / extract).exists() and age > _LAUNCH_SECONDS:
            with suppress(Timeout), home.run_lock().acquire(timeout=0):
                stopped = _was_stopped(instance, run)
                (instance.report_run_canceled if stopped else instance.report_run_failed)(run, "Its process has gone.")
                instance.add_run_tags(
                    run.run_id, {OUTCOME_TAG: (Outcome.STOPPED if stopped else Outcome.CRASHED).value}
                )
