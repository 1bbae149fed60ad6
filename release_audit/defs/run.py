"""Runs the Dagster job on one extract, for the command line."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import dagster as dg
from dagster._core.errors import DagsterExecutionInterruptedError

from release_audit.defs.assets import JOB, extracts
from release_audit.defs.automation import policy_tags
from release_audit.defs.build import build_pipeline
from release_audit.defs.instance import open_instance
from release_audit.defs.resources import OUTCOME_TAG, Outcome
from release_audit.store.extracts import admit
from release_audit.store.home import Home
from release_audit.store.verdict import Verdict


class Ending(NamedTuple):
    outcome: Outcome
    verdict: Verdict | None
    message: str  # what stopped the run, unless that was the verdict


def audit_extract(home: Home, extract: Path, policy_file: Path | None = None, restore: bool = False) -> Ending:
    key, policy = admit(home, extract, policy_file)
    with open_instance(home) as instance:
        instance.add_dynamic_partitions(extracts.name or "", [key])
        audit = {"home": str(home.root), "policy_file": policy_file and str(policy_file.absolute()), "restore": restore}
        run_id = str(uuid4())
        try:
            result = (
                build_pipeline(home)
                .resolve_job_def(JOB)
                .execute_in_process(
                    run_config={
                        "resources": {"audit": {"config": audit}},
                        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                    },
                    instance=instance,
                    run_id=run_id,
                    partition_key=key,
                    tags=policy_tags(policy),
                    raise_on_error=False,
                )
            )
            if any(_is_interruption(event) for event in result.all_events):
                raise KeyboardInterrupt
        except (KeyboardInterrupt, DagsterExecutionInterruptedError):
            if instance.has_run(run_id):  # Otherwise the sensor would take up what a person stopped.
                instance.add_run_tags(run_id, {OUTCOME_TAG: Outcome.STOPPED.value})
            raise KeyboardInterrupt from None
        run = instance.get_run_by_id(run_id)
    return _ending(result, run.tags if run else {}, home.private / key)


def _is_interruption(event: dg.DagsterEvent) -> bool:
    error = getattr(event.event_specific_data, "error", None)
    return error is not None and "Interrupt" in (error.cls_name or "")


def _ending(result: dg.ExecuteInProcessResult, tags: Mapping[str, str], folder: Path) -> Ending:
    failures = [event.step_failure_data for event in result.get_step_failure_events()]
    messages = [failure.user_failure_data.description or "" for failure in failures if failure.user_failure_data]
    verdict = None
    if result.asset_materializations_for_node("risk_verdict"):
        verdict = Verdict.read((folder / "verdict.json").read_bytes())
    if OUTCOME_TAG not in tags:
        return Ending(Outcome.CRASHED, verdict, "The run stopped early. `release-audit ui` shows its log.")
    return Ending(Outcome(tags[OUTCOME_TAG]), verdict, "\n".join(dict.fromkeys(messages)))
