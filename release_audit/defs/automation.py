"""Unattended runs: sensors and a schedule. Each reads the policy anew, so that no edit of it needs a restart."""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import dagster as dg

from release_audit.core.errors import AuditError, HomeError
from release_audit.defs.audit import JOB, POLICY_JOB, Audit
from release_audit.defs.inbox import Inbox
from release_audit.defs.outcomes import build_closers, policy_tag
from release_audit.defs.schedule import Times, times_of
from release_audit.gate.status import check_overdue
from release_audit.policy.loading import load_policy
from release_audit.settings import Policy
from release_audit.store.home import Home
from release_audit.store.ledger import Ledger
from release_audit.store.notices import send

Tick = Iterator[dg.RunRequest | dg.SkipReason]

_LOOK_EVERY_SECONDS = 10
_RESEND_SECONDS = 300  # A mail server may lock an account that fails more often.
_RUNNING: dict[str, Any] = {
    "minimum_interval_seconds": _LOOK_EVERY_SECONDS,
    "default_status": dg.DefaultSensorStatus.RUNNING,
}


def build_automation(audit: Audit, assets: Collection[dg.AssetKey], jobs: Sequence[Any]) -> dg.Definitions:
    # A faulty policy must not keep the code location from loading.
    loaded = _read(audit.home) if audit.home.policy.exists() else Policy()
    times = times_of(loaded) if isinstance(loaded, Policy) else None

    @dg.sensor(name=audit.named("home_sensor"), jobs=jobs, **_RUNNING)
    def home_sensor(context: dg.SensorEvaluationContext) -> Tick:
        """Lists the files in inbox/, checks the policy when it changes, and keeps a changed schedule until a reload."""
        policy, now = _read(audit.home.create()), time.time()
        state = policy_tag(policy) + _schedule_fault(policy) if isinstance(policy, Policy) else policy
        before, looked = json.loads(context.cursor) if context.cursor else (None, now)
        context.update_cursor(json.dumps([state, now]))
        if state != (
            before or _shown_policy(audit, context.instance) or (isinstance(policy, Policy) and policy_tag(policy))
        ):
            yield dg.RunRequest(job_name=audit.named(POLICY_JOB))
        if isinstance(policy, Policy) and not audit.source:
            inbox, wanted = Inbox(audit, assets, context.instance), times_of(policy)
            if wanted and wanted != times and wanted.next_after(looked).timestamp() <= now:
                yield from inbox.claim(inbox.waiting(policy)[0])
            else:
                inbox.list_extracts(policy)

    @dg.sensor(name=audit.named("inbox_sensor"), job_name=audit.named(JOB), **_RUNNING)
    def inbox_sensor(context: dg.SensorEvaluationContext) -> Tick:
        """Audits each complete file in inbox/, unless the policy says watch = false."""
        yield from request_runs(Inbox(audit, assets, context.instance))

    @dg.schedule(
        times.cron if times else "0 6 * * *",
        name=audit.named("inbox_schedule"),
        job_name=audit.named(JOB),
        execution_timezone=loaded.input.timezone if isinstance(loaded, Policy) else None,
        default_status=dg.DefaultScheduleStatus["RUNNING" if times else "STOPPED"],
    )
    def inbox_schedule(context: dg.ScheduleEvaluationContext) -> Tick:
        """Audits the new files in inbox/ at the times that the policy's [inbox] schedule gives."""
        if isinstance(policy := _read(audit.home.create()), Policy) and times_of(policy) != times:
            yield dg.SkipReason(
                "The policy's schedule has changed, and is kept. Reload the definitions to see it here."
            )
        else:
            yield from request_runs(Inbox(audit, assets, context.instance), scheduled=True)

    @dg.sensor(name=audit.named("notify_sensor"), **_RUNNING)
    def notify_sensor() -> dg.SkipReason:
        """Looks for overdue periods, and sends the notices that wait, if the policy has [notify] urls."""
        policy = _read(home := audit.home.create())
        if isinstance(policy, Policy) and policy.notify.urls and policy.inbox.expect:
            with suppress(HomeError):  # A ledger that is away must not hold up the notice of that.
                check_overdue(home, policy, Ledger(home).releases())
        waiting = send(home, _RESEND_SECONDS).notices
        return dg.SkipReason(f"{waiting} notices could not be sent yet." if waiting else "No notice waits.")

    sensors = [home_sensor, notify_sensor, *build_closers(audit, assets)]
    if audit.source:
        return dg.Definitions(sensors=sensors)
    return dg.Definitions(sensors=[inbox_sensor, *sensors], schedules=[inbox_schedule])


def request_runs(inbox: Inbox, scheduled: bool = False) -> Sequence[dg.RunRequest | dg.SkipReason]:
    if not isinstance(policy := _read(inbox.audit.home.create()), Policy):
        return [dg.SkipReason(f"Nothing is audited until the policy is repaired. {policy}")]
    requests, notes = inbox.waiting(policy)
    if requests and not scheduled and not policy.inbox.watch:
        names = ", ".join(str(request.partition_key) for request in requests)
        return [dg.SkipReason(" ".join([f"Waiting for {_awaited(times_of(policy))}: {names}.", *notes]))]
    return inbox.claim(requests) or [dg.SkipReason(" ".join(notes) or "There is nothing new to audit in inbox/.")]


def _awaited(times: Times | None) -> str:
    if times:
        return f"the schedule, at {times.next_after(time.time()):%Y-%m-%d %H:%M %Z}"
    return "a person, since the policy has watch = false and no usable schedule"


def _read(home: Home) -> Policy | str:
    """The policy, or what is wrong with it."""
    try:
        policy_tag(policy := load_policy(home.policy))  # which reads the files that it names
    except AuditError as error:
        return str(error)
    return policy


def _schedule_fault(policy: Policy) -> str:
    return policy.inbox.schedule if policy.inbox.schedule and not times_of(policy) else ""


def _shown_policy(audit: Audit, instance: dg.DagsterInstance) -> str | None:
    latest = instance.get_latest_materialization_event(audit.key("policy"))
    return (
        str(latest.asset_materialization.metadata["digest"].value) if latest and latest.asset_materialization else None
    )
