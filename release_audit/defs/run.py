"""Runs the Dagster job on one extract, for the command line."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import dagster as dg

from release_audit.defs.assets import extracts
from release_audit.defs.automation import policy_tags
from release_audit.defs.build import JOB, build_pipeline
from release_audit.defs.instance import open_instance
from release_audit.defs.resources import OUTCOME_TAG, Outcome
from release_audit.gate.verdict import Verdict
from release_audit.home import Home
from release_audit.ingest.extracts import admit


class Ending(NamedTuple):
    outcome: Outcome
    verdict: Verdict | None
    message: str  # what stopped the run, unless that was the verdict


def audit_extract(home: Home, extract: Path, policy_file: Path | None = None) -> Ending:
    key, policy = admit(home, extract, policy_file)
    with open_instance(home) as instance:
        instance.add_dynamic_partitions(extracts.name or "", [key])
        audit = {"home": str(home.root), "policy_file": policy_file and str(policy_file.absolute())}
        result = (
            build_pipeline(home)
            .resolve_job_def(JOB)
            .execute_in_process(
                run_config={
                    "resources": {"audit": {"config": audit}},
                    "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                },
                instance=instance,
                partition_key=key,
                tags=policy_tags(policy),
                raise_on_error=False,
            )
        )
        run = instance.get_run_by_id(result.run_id)
    return _ending(result, run.tags if run else {}, home.private / key)


def _ending(result: dg.ExecuteInProcessResult, tags: Mapping[str, str], folder: Path) -> Ending:
    failures = [event.step_failure_data for event in result.get_step_failure_events()]
    if any(failure.error and "Interrupted" in (failure.error.cls_name or "") for failure in failures):
        raise KeyboardInterrupt
    messages = [failure.user_failure_data.description or "" for failure in failures if failure.user_failure_data]
    verdict = None
    if result.asset_materializations_for_node("risk_verdict"):
        verdict = Verdict.read((folder / "verdict.json").read_bytes())
    if OUTCOME_TAG not in tags:
        return Ending(Outcome.CRASHED, verdict, "The run stopped early. `release-audit ui` shows its log.")
    return Ending(Outcome(tags[OUTCOME_TAG]), verdict, "\n".join(dict.fromkeys(messages)))
