"""Runs the Dagster job on one extract, for the command line."""

from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import dagster as dg
from dagster._core.errors import DagsterExecutionInterruptedError

from release_audit.defs.audit import JOB, Audit
from release_audit.defs.build import build_pipeline
from release_audit.defs.instance import index_kept_open, open_instance, reuse_engines
from release_audit.defs.outcomes import STOPPED, Outcome, close, conclude, policy_tag
from release_audit.store.extracts import admit
from release_audit.store.home import Home
from release_audit.store.verdict import Verdict


class Ending(NamedTuple):
    outcome: Outcome
    verdict: Verdict | None
    report: Path | None
    message: str  # what stopped the run, unless that was the verdict


def audit_extract(home: Home, extract: Path, policy_file: Path | None = None, restore: bool = False) -> Ending:
    (key, policy), audit, run_id = admit(home, extract, policy_file), Audit(home), str(uuid4())
    config = {"home": str(home.root), "policy_file": policy_file and str(policy_file.absolute()), "restore": restore}
    reuse_engines()
    with open_instance(home) as instance, index_kept_open(instance):
        instance.add_dynamic_partitions("extracts", [key])
        try:
            result = (
                build_pipeline(audit)
                .resolve_job_def(JOB)
                .execute_in_process(
                    run_config={
                        "resources": {"audit": {"config": config}},
                        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                    },
                    instance=instance,
                    run_id=run_id,
                    partition_key=key,
                    tags={"policy": policy_tag(policy)},
                    raise_on_error=False,
                )
            )
            if any(_is_interruption(event) for event in result.all_events):
                raise KeyboardInterrupt
        except (KeyboardInterrupt, DagsterExecutionInterruptedError):
            if run := instance.get_run_by_id(run_id):  # Otherwise the sensor would take up what a person stopped.
                conclude(audit, instance, run, Outcome.STOPPED, STOPPED)
            raise KeyboardInterrupt from None
        words, run = close(audit, instance, run_id), instance.get_run_by_id(run_id)
    outcome = Outcome(run.tags.get("outcome", Outcome.CRASHED) if run else Outcome.CRASHED)
    checks = [check for check in result.get_asset_check_evaluations() if check.asset_key == audit.key("risk_verdict")]
    if not checks:
        return Ending(outcome, None, None, words)
    verdict = Verdict.read((home.private / key / "verdict.json").read_bytes())
    report = result.output_for_node("audit_report", "audit_report").report
    return Ending(outcome, verdict, report, words if verdict.passed and outcome != Outcome.PUBLISHED else "")


def _is_interruption(event: dg.DagsterEvent) -> bool:
    error = getattr(event.event_specific_data, "error", None)
    return error is not None and "Interrupt" in (error.cls_name or "")
