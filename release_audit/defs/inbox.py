"""Which extracts in inbox/ need a run now."""

import json
import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg
from filelock import FileLock, Timeout

from release_audit.core.errors import HomeError
from release_audit.defs.audit import BY_HAND, JOB, Audit
from release_audit.defs.outcomes import PARTITION_TAG, close, is_ours, own_tags, policy_tag, was_terminated
from release_audit.defs.resources import between_steps
from release_audit.settings import Policy
from release_audit.store.files import write_whole
from release_audit.store.inbox import complete_extracts
from release_audit.store.ledger import Ledger
from release_audit.store.outcomes import Outcome

ATTEMPTS = 3

_LAUNCH_SECONDS = 120
_LONGEST_PAUSE = 30  # between attempts, in multiples of that
_ENDED = {Outcome.HELD, Outcome.BLOCKED, Outcome.UNUSABLE}


@dataclass(frozen=True)
class Inbox:
    audit: Audit
    assets: Collection[dg.AssetKey]
    instance: dg.DagsterInstance

    def list_extracts(self, policy: Policy) -> tuple[list[str], list[str]]:
        """Make each complete file a partition. Returns their keys, and a note on each file that must wait."""
        with FileLock(self.audit.home.private / "inbox.lock"):
            keys, notes = complete_extracts(self.audit.home, policy.inbox.settle_seconds)
            self.instance.add_dynamic_partitions(self.audit.named("extracts"), keys)
            self._end_dead_runs()
        return keys, notes

    def waiting(self, policy: Policy) -> tuple[list[dg.RunRequest], list[str]]:
        """A run for each complete extract that is unpublished and has no outcome under the policy; and those notes."""
        keys, notes = self.list_extracts(policy)
        unpublished = (key for key in keys if not (self.audit.home.published / key).exists())
        requests = [request for key in unpublished if (request := self._request(key, policy_tag(policy)))]
        released = self._released() if requests else set()
        return [request for request in requests if request.partition_key not in released], notes

    def _released(self) -> set[str]:
        """The extracts whose publication was finished, though it may have been by an approval, or withdrawn since."""
        home = self.audit.home
        with suppress(HomeError):  # The run will say what is wrong with the ledger.
            releases = Ledger(home).releases().values()
            return {each.extract for each in releases if not home.staging(each.extract, each.folder).exists()}
        return set()

    def claim(self, requests: list[dg.RunRequest]) -> list[dg.RunRequest]:
        """Dagster keeps a sensor's run keys apart from a schedule's, so both could start the same run."""
        path, now = self.audit.home.private / "claims.json", time.time()
        with FileLock(self.audit.home.private / "inbox.lock"):
            stored = json.loads(path.read_bytes()) if path.exists() else {}
            claims = {run_key: when for run_key, when in stored.items() if now - when < _LAUNCH_SECONDS}
            fresh = [request for request in requests if request.run_key not in claims]
            if fresh:
                write_whole(path, json.dumps(claims | {request.run_key: now for request in fresh}).encode())
        return fresh

    def _request(self, key: str, digest: str) -> dg.RunRequest | None:
        """Dagster's own retries have no pause, and depend on settings of an instance that may not be ours."""
        earlier = self._audits_of(key)
        tags = {record.storage_id: own_tags(self.audit, record.dagster_run) for record in earlier}
        if any(not record.dagster_run.is_finished for record in earlier):
            return None
        if earlier and self._was_stopped(earlier[0].dagster_run):
            return None  # Under any policy, it waits for a person to start it again.
        if any(each.get("outcome") == Outcome.PUBLISHED for each in tags.values()):
            return None  # Its folder has another name, or has been taken away since.
        # A later step that is run alone may be blocked for want of the earlier ones.
        runs = [run for run in earlier if tags[run.storage_id].get("policy") == digest and self._began(run.dagster_run)]
        outcomes = [tags[run.storage_id].get("outcome") for run in runs]
        if len(runs) - outcomes.count(Outcome.UNAVAILABLE) >= ATTEMPTS or set(outcomes) & _ENDED:
            return None
        pause = _LAUNCH_SECONDS * min(len(runs), _LONGEST_PAUSE)
        if any(time.time() - run.update_timestamp.timestamp() < pause for run in runs):
            return None
        # A run key is spent even by a run that crashes, so each attempt has its own.
        return dg.RunRequest(
            f"{key} {digest} {len(earlier) + 1}",
            tags={self.audit.tag("policy"): digest},
            job_name=self.audit.named(JOB),
            partition_key=key,
        )

    def _audits_of(self, key: str) -> list[dg.RunRecord]:
        """Newest first. A person may have given the file's name as the partition, or run it in a job of their own."""
        by_partition = self.instance.get_run_records(dg.RunsFilter(tags={PARTITION_TAG: key}))
        found = [record for record in by_partition if is_ours(self.audit, self.assets, record.dagster_run)]
        found += self.instance.get_run_records(dg.RunsFilter(tags={self.audit.tag("extract"): key}))
        by_hand = set(map(self.audit.named, BY_HAND))
        audits = {each.storage_id: each for each in found if each.dagster_run.job_name not in by_hand}
        return [audits[number] for number in sorted(audits, reverse=True)]

    def _began(self, run: dg.DagsterRun) -> bool:
        steps, assets, first = run.step_keys_to_execute, run.asset_selection, "raw_trajectories"
        return (not steps or self.audit.named(first) in steps) and (not assets or self.audit.key(first) in assets)

    def _was_stopped(self, run: dg.DagsterRun) -> bool:
        stopped = own_tags(self.audit, run).get("outcome") == Outcome.STOPPED
        return stopped or run.status == dg.DagsterRunStatus.CANCELED or was_terminated(self.instance, run.run_id)

    def _end_dead_runs(self) -> None:
        """A run that is killed with its server stays "started" for ever, and would hold up the queue."""
        home, instance = self.audit.home, self.instance
        statuses = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
        for record in instance.get_run_records(dg.RunsFilter(statuses=statuses)):
            run, age = record.dagster_run, time.time() - record.update_timestamp.timestamp()
            extract = run.tags.get(PARTITION_TAG, "")  # Another home may share the instance, and the bare names.
            at_home = any(os.path.lexists(folder / extract) for folder in (home.private, home.inbox))
            if at_home and is_ours(self.audit, self.assets, run) and age > _LAUNCH_SECONDS:
                with suppress(Timeout), home.run_lock().acquire(timeout=0):
                    if between_steps(home, instance) is None:  # Otherwise it may be that run, or wait for that one.
                        stopped = run.status == dg.DagsterRunStatus.CANCELING or self._was_stopped(run)
                        (instance.report_run_canceled if stopped else instance.report_run_failed)(
                            run, "Its process has gone."
                        )
                        close(self.audit, instance, run.run_id)
