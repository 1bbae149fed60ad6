"""What every step does around its work: find the extract and the policy, keep errors clean, and conclude."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, Self, TypeVar

import dagster as dg
from polars.exceptions import PanicException

from release_audit.core.errors import (
    GateError,
    InputError,
)
from release_audit.defs.audit import Audit
from release_audit.defs.outcomes import (
    STOPPED,
    conclude,
    outcome_of,
    policy_tag,
    tag,
    tag_policy,
    was_terminated,
)
from release_audit.defs.resources import AuditResource, steps_log
from release_audit.defs.values import Made, Values
from release_audit.gate.case import Case, open_case
from release_audit.policy.loading import load_policy
from release_audit.settings import Policy
from release_audit.store.extracts import present_key
from release_audit.store.home import Home
from release_audit.store.inbox import extract_named
from release_audit.store.outcomes import Outcome

T = TypeVar("T")

_LOG_EVERY_SECONDS = 10


class _NoFailureError(Exception):
    """Ends a step without a failure, which Dagster would show against a release that is held, or still there."""


@dataclass
class Step:
    audit: Audit
    context: dg.OpExecutionContext
    name: str
    inputs: dict[str, Any]
    extract: str = ""  # once it is known
    policy_sha256: str = ""  # of the last action
    held_under: Path | None = None  # the policy file of a hold that it decides on
    _tagged: str | None = None

    @classmethod
    def of_job(cls, audit: Audit, context: dg.OpExecutionContext, name: str) -> Self:
        """The one step of a job that is no asset's. Its extract is the one that its partition last read."""
        partition = context.partition_key if context.has_partition_key else None
        return cls(audit, context, name, {"raw": Values(audit.home).stored(audit.key("raw_trajectories"), partition)})

    @property
    def resource(self) -> AuditResource:
        resource: AuditResource = getattr(self.context.resources, self.audit.named("audit"))
        return resource

    @property
    def home(self) -> Home:
        return Home(Path(self.resource.home))

    @property
    def policy_file(self) -> Path | None:
        return Path(self.resource.policy_file) if self.resource.policy_file else self.held_under

    def run(self, body: Callable[["Step"], Iterator[T]]) -> Iterator[T]:
        try:
            yield from body(self)
        except _NoFailureError:
            return

    def perform(self, action: Callable[[Case], T]) -> T:
        """Act on the extract under the policy as it is now."""

        def act(policy: Policy) -> T:
            key, resource = self.extract if self.policy_sha256 else self.find_extract(policy), self.resource
            correction = resource.correction()
            case = open_case(self.home, key, policy, resource.memory, resource.ledger(), self.policy_file, correction)
            self.policy_sha256 = case.dossier.policy_sha256
            return action(case)

        steps_log.info("%s", self.name, extra={"share": 0.0})
        return self.guard(act)

    def find_extract(self, policy: Policy) -> str:
        self.extract = self.extract or self._named_extract(policy)
        tag(self.audit, self.context.instance, self.context.run.run_id, extract=self.extract)
        return self.extract

    def guard(self, action: Callable[[Policy], T]) -> T:
        """Let no error carry a person's data into a log."""
        if was_terminated(self.context.instance, self.context.run.run_id):
            raise self.failure(Outcome.STOPPED, STOPPED)
        try:
            return action(self._policy())
        except (Exception, PanicException) as error:
            outcome, message = outcome_of(error)
        # Raised out here, the failure has no chained exception for Dagster to write down.
        raise self.failure(outcome, message)

    def conclude(self, outcome: Outcome | None, words: str) -> None:
        self.resource.end_turn()
        conclude(self.audit, self.context.instance, self.context.run, outcome, words)

    def failure(self, outcome: Outcome, words: str) -> Exception:
        self.conclude(outcome, words)
        is_held = outcome == Outcome.HELD and self.context.has_assets_def
        if is_held or (outcome in (Outcome.BLOCKED, Outcome.UNUSABLE) and self.is_published()):
            return _NoFailureError()
        return dg.Failure(words, {"outcome": outcome.value}, allow_retries=False)

    def is_published(self) -> bool:
        """Whether Dagster shows a release of this extract for the run's partition, and it is still in published/."""
        partitions = [self.context.partition_key] if self.context.has_partition_key else None
        if not self.context.has_assets_def or not (partitions or self.extract):
            return False
        which = dg.AssetRecordsFilter(self.audit.key("published_release"), asset_partitions=partitions)
        records = self.context.instance.fetch_materializations(which, limit=1).records
        shown = records[0].asset_materialization.metadata if records and records[0].asset_materialization else {}
        if "folder" not in shown or (self.audit.source and shown["extract"].value != self.extract):
            return False
        return Path(str(shown["folder"].value)).exists()

    def progress(self) -> Callable[[float], None]:
        """Tells the command line of every advance, and Dagster's log of one now and then."""
        logged = monotonic()

        def report(share: float) -> None:
            nonlocal logged
            steps_log.info("%s", self.name, extra={"share": share})
            if monotonic() - logged > _LOG_EVERY_SECONDS:
                self.context.instance.report_engine_event(f"{self.name}: {share:.0%} is done.", self.context.run)
                logged = monotonic()

        return report

    def stages(self) -> Callable[[str, float], None]:
        """As `progress`, for a step that does the work of several."""
        report = self.progress()

        def stage(name: str, share: float) -> None:
            self.name = name
            report(share)

        return stage

    def _policy(self) -> Policy:
        digest = ""
        try:
            digest = policy_tag(policy := load_policy(self.policy_file or self.home.policy))
        finally:
            if digest != self._tagged:
                tag_policy(self.audit, self.context.instance, self.context.run.run_id, digest)
            self._tagged = digest
        self.home.create()
        return policy

    def _named_extract(self, policy: Policy) -> str:
        if self.audit.partitions and not self.context.has_partition_key:
            raise InputError("No extract was picked. Choose one as the run's partition.")
        named = {value.extract for value in self.inputs.values() if isinstance(value, Made)}
        if not named and not self.audit.source:
            return extract_named(self.home, self.context.partition_key, policy.inbox.settle_seconds)
        if len(named) != 1:
            raise GateError("The earlier steps are missing, or are about different extracts. Materialize them again.")
        return present_key(self.home, key := named.pop()) or key
