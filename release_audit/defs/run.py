"""Runs the jobs for the command line."""

from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import dagster as dg
from dagster._core.errors import DagsterExecutionInterruptedError

from release_audit.defs.audit import APPROVE_JOB, JOB, Audit
from release_audit.defs.build import build_pipeline
from release_audit.defs.decisions import build_decision_jobs, op_of
from release_audit.defs.instance import connections_kept, open_instance
from release_audit.defs.outcomes import STOPPED, close, conclude, policy_tag
from release_audit.gate.case import Correction
from release_audit.places.gazetteer import load_towns
from release_audit.store.acts import Act, Signed
from release_audit.store.extracts import admit
from release_audit.store.home import Home
from release_audit.store.outcomes import Outcome
from release_audit.store.verdict import Verdict


class Ending(NamedTuple):
    outcome: Outcome
    verdict: Verdict | None
    report: Path | None
    message: str  # what stopped the run, unless that was the verdict


def audit_extract(
    home: Home,
    extract: Path,
    policy_file: Path | None = None,
    restore: bool = False,
    correction: Correction | None = None,
) -> Ending:
    (key, policy), audit = admit(home, extract, policy_file), Audit(home)
    config = _resource(home, policy_file) | {"restore": restore}
    config |= {"replaces": correction.replaces, **correction.signed._asdict()} if correction else {}
    job = build_pipeline(audit).resolve_job_def(JOB)
    result, outcome, words = _execute(audit, job, key, config, {}, {"policy": policy_tag(policy)})
    checks = [check for check in result.get_asset_check_evaluations() if check.asset_key == audit.key("risk_verdict")]
    if not checks:
        return Ending(outcome, None, None, words)
    verdict = Verdict.read((home.private / key / "verdict.json").read_bytes())
    report = result.output_for_node("audit_report", "audit_report").report
    is_stopped = verdict.passed and outcome not in (Outcome.PUBLISHED, Outcome.HELD)
    return Ending(outcome, verdict, report, words if is_stopped else "")


def approve_extract(home: Home, key: str, hold: Act, signed: Signed, policy_file: Path | None) -> tuple[Outcome, str]:
    audit, decision = Audit(home), {**signed._asdict(), "candidate": hold.candidate_sha256}
    definitions = dg.Definitions.merge(build_pipeline(audit), dg.Definitions(jobs=build_decision_jobs(audit)))
    ops = {op_of(APPROVE_JOB): {"config": decision}}
    return _execute(audit, definitions.resolve_job_def(APPROVE_JOB), key, _resource(home, policy_file), ops, {})[1:]


def _resource(home: Home, policy_file: Path | None) -> dict[str, Any]:
    return {"home": str(home.root), "policy_file": policy_file and str(policy_file.absolute())}


def _execute(
    audit: Audit, job: dg.JobDefinition, key: str, resource: dict[str, Any], ops: dict[str, Any], tags: dict[str, str]
) -> tuple[dg.ExecuteInProcessResult, Outcome, str]:
    run_id, quiet = str(uuid4()), {"console": {"config": {"log_level": "CRITICAL"}}}
    config = {"resources": {"audit": {"config": resource}}, "ops": ops, "loggers": quiet}
    load_towns()
    with connections_kept(), open_instance(audit.home) as instance:
        instance.add_dynamic_partitions("extracts", [key])
        try:
            result = job.execute_in_process(
                config, instance, partition_key=key, run_id=run_id, tags=tags, raise_on_error=False
            )
            if any(_is_interruption(event) for event in result.all_events):
                raise KeyboardInterrupt
        except (KeyboardInterrupt, DagsterExecutionInterruptedError):
            if run := instance.get_run_by_id(run_id):  # Otherwise the sensor would take up what a person stopped.
                conclude(audit, instance, run, Outcome.STOPPED, STOPPED)
            raise KeyboardInterrupt from None
        words, run = close(audit, instance, run_id), instance.get_run_by_id(run_id)
    return result, Outcome(run.tags.get("outcome", Outcome.CRASHED) if run else Outcome.CRASHED), words


def _is_interruption(event: dg.DagsterEvent) -> bool:
    error = getattr(event.event_specific_data, "error", None)
    return error is not None and "Interrupt" in (error.cls_name or "")
