"""Jobs for a person to launch: a dry run, an approval and a rejection. No selection of assets runs them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from release_audit.defs.audit import APPROVE_JOB, DRY_RUN_JOB, REJECT_JOB, Audit
from release_audit.defs.step import Step
from release_audit.defs.values import Values
from release_audit.engine.shards import Runner
from release_audit.gate.advice import next_step
from release_audit.gate.audit import dry_run
from release_audit.gate.case import Case
from release_audit.gate.decisions import approve, hold_of, reject
from release_audit.report.render import write_report
from release_audit.store.acts import Act, Signed
from release_audit.store.outcomes import Outcome


class Decision(dg.Config):
    by: str = Field(description="Your name, for the ledger. It is a record, not a login.")
    reason: str | None = Field(default=None, description="Why, for the ledger.")
    candidate: str | None = Field(default=None, description="The start of the digest in the report that you read.")


def build_decision_jobs(audit: Audit) -> list[dg.JobDefinition]:
    def approve_release(context: dg.OpExecutionContext, config: Decision) -> None:
        """Approves a held extract, and publishes it if it still passes. Pick it as the partition."""
        step = Step.of_job(audit, context, "approve")
        hold, signed = _decided(step, config)
        folder = step.perform(lambda case: approve(case, hold, signed, _report, step.stages()))
        key, partition = audit.key("published_release"), context.partition_key if context.has_partition_key else None
        Values(audit.home).store(key, partition, folder)
        metadata: dict[str, Any] = {"extract": step.extract, "folder": dg.MetadataValue.path(folder)}
        context.log_event(dg.AssetMaterialization(key, metadata=metadata, partition=partition))
        step.conclude(Outcome.PUBLISHED, f"Approved, and published in {folder}. It may be shared.")

    def reject_release(context: dg.OpExecutionContext, config: Decision) -> None:
        """Rejects a held extract. Pick it as the partition."""
        step = Step.of_job(audit, context, "reject")
        hold, signed = _decided(step, config)
        rejection = step.guard(lambda _policy: reject(step.home, step.resource.ledger(), hold, signed))
        step.conclude(None, f"{step.extract} was rejected {rejection.told}. Nothing was published.")

    def try_extract(context: dg.OpExecutionContext) -> None:
        """Gives an extract's verdict and report, with nothing published, charged or used up."""
        step = Step.of_job(audit, context, "dry_run")

        def tried(case: Case) -> list[str]:
            verdict, page = dry_run(case, step.resource.signed(), _report, step.stages())
            return [verdict.headline, next_step(case.home, verdict, case.policy_file), f"Report: {page}"]

        step.conclude(None, "\n".join(step.perform(tried)))

    bodies: dict[str, Callable[..., None]] = {
        APPROVE_JOB: approve_release,
        REJECT_JOB: reject_release,
        DRY_RUN_JOB: try_extract,
    }
    return [_job(audit, name, body) for name, body in bodies.items()]


def op_of(job: str) -> str:
    return f"{job}_step"


def _job(audit: Audit, name: str, body: Callable[..., None]) -> dg.JobDefinition:
    op = dg.op(name=audit.named(op_of(name)), required_resource_keys={audit.named("audit")}, out=dg.Out(dg.Nothing))(
        body
    )

    @dg.job(
        name=audit.named(name),
        description=body.__doc__,
        partitions_def=audit.partitions,
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        op()

    return job


def _decided(step: Step, config: Decision) -> tuple[Act, Signed]:
    """The step goes on under the policy file that the extract was held under, unless it was given another."""
    hold, signed = step.guard(
        lambda policy: (
            hold_of(step.resource.ledger(), step.find_extract(policy), config.candidate),
            Signed.of(config.by, config.reason),
        )
    )
    step.held_under = Path(hold.policy_file) if hold.policy_file else None
    return hold, signed


def _report(case: Case) -> Path:
    return write_report(case, Runner(), case.policy_file)
