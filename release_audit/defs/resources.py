"""The resource through which every asset reaches its extract, the policy and the ledger."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

import dagster as dg
from dagster_duckdb import DuckDBResource
from filelock import Timeout
from polars.exceptions import PanicException
from pydantic import Field, PrivateAttr

from release_audit.core.errors import (
    AuditError,
    ClusterError,
    GateError,
    HomeError,
    UnfinishedError,
    describe_crash,
    machine_fault,
)
from release_audit.policy.loading import load_policy
from release_audit.store.home import Home
from release_audit.store.ledger import SETTINGS, Ledger
from release_audit.workspace import Workspace

T = TypeVar("T")
Context = dg.AssetExecutionContext | dg.AssetCheckExecutionContext

PARTITION_TAG = "dagster/partition"
OUTCOME_TAG = "outcome"

_LOG_EVERY_SECONDS = 10
_steps = logging.getLogger("release_audit.steps")


class Outcome(StrEnum):
    """How a run ended. Dagster calls all but the first a failure; this tag tells them apart."""

    PUBLISHED = "published"
    BLOCKED = "blocked"
    UNUSABLE = "unusable"
    UNAVAILABLE = "unavailable"  # The home, its disk or the cluster; unlike the others, that may pass.
    CRASHED = "crashed"
    STOPPED = "stopped"  # by a person


def was_terminated(instance: dg.DagsterInstance, run_id: str) -> bool:
    """By its events, since a run that is told to stop may still end as a failure, or not end at all."""
    kinds = {dg.DagsterEventType.RUN_CANCELING, dg.DagsterEventType.RUN_CANCELED}
    return bool(instance.get_records_for_run(run_id, of_type=kinds, limit=1).records)


def tag_outcome(context: Context, outcome: Outcome) -> None:
    context.instance.add_run_tags(context.run.run_id, {OUTCOME_TAG: outcome.value})


class AuditResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The home folder and the policy in force."""

    home: str = Field(description="The home folder.")
    policy_file: str | None = Field(default=None, description="A policy to use in place of the home's policy.toml.")
    restore: bool = Field(default=False, description="Write a release again that has been moved or deleted.")
    _memory: dict[str, Any] = PrivateAttr(default_factory=dict)
    _begun: bool = PrivateAttr(default=False)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["AuditResource"]:
        home = Home(Path(self.home))
        # A step reports a fault of the home, with an outcome; here it would be taken for a crash.
        lock = (home if home.private.exists() else home.create()).run_lock()
        try:
            lock.acquire(timeout=0)
        except Timeout:
            _steps.info("waiting for another run in this home")
            lock.acquire()
        try:
            yield self
        finally:
            self._memory.clear()
            lock.release()

    def ledger(self) -> Ledger:
        home = Home(Path(self.home))
        return Ledger(home, DuckDBResource(database=str(home.ledger), connection_config=SETTINGS).get_connection)

    def perform(self, context: Context, action: Callable[[Workspace], T]) -> T:
        """Do one step under the policy as it is now, and let no error carry a person's data into a log."""
        _steps.info("%s", _step_name(context), extra={"share": 0.0})
        home = Home(Path(self.home))
        if OUTCOME_TAG in context.run.tags and not self._begun:  # A re-execution inherits its parent's.
            context.instance.add_run_tags(context.run.run_id, {OUTCOME_TAG: ""})
        self._begun = True
        if was_terminated(context.instance, context.run.run_id):
            tag_outcome(context, Outcome.STOPPED)
            raise dg.Failure("The run was terminated.", allow_retries=False)
        try:
            home.create()
            policy = load_policy(Path(self.policy_file or home.policy))
            return action(Workspace(home, context.run.tags.get(PARTITION_TAG, ""), policy, self._memory))
        except (HomeError, ClusterError) as error:
            outcome, message = Outcome.UNAVAILABLE, str(error)
        except (GateError, UnfinishedError) as error:
            outcome, message = Outcome.BLOCKED, f"Blocked: {error}"
        except AuditError as error:
            outcome, message = Outcome.UNUSABLE, str(error)
        except (Exception, PanicException) as error:
            fault = machine_fault(error)
            outcome, message = (Outcome.UNAVAILABLE, fault) if fault else (Outcome.CRASHED, describe_crash(error))
        # Raised out here, the failure has no chained exception for Dagster to write down.
        tag_outcome(context, outcome)
        raise dg.Failure(message, {OUTCOME_TAG: outcome.value}, allow_retries=False)


def _step_name(context: Context) -> str:
    return str(context.op_def.name).removeprefix("risk_verdict_")


def progress_of(context: Context) -> Callable[[float], None]:
    """Tells the command line of every advance, and Dagster's log of one now and then."""
    logged = monotonic()

    def report(share: float) -> None:
        nonlocal logged
        _steps.info("%s", _step_name(context), extra={"share": share})
        if monotonic() - logged > _LOG_EVERY_SECONDS:
            context.log.info(f"{share:.0%} of this search is done.")
            logged = monotonic()

    return report
