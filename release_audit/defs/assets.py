"""The graph. A step calls one function, and records what it returns."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from release_audit.attackers.registry import ATTACKERS
from release_audit.core.errors import HeldError
from release_audit.defs.audit import APPROVE_JOB, POLICY_JOB, REJECT_JOB, SUGGEST_JOB, Audit
from release_audit.defs.metadata import result_metadata, risk_metadata, verdict_metadata
from release_audit.defs.outcomes import policy_tag
from release_audit.defs.schedule import check_schedule
from release_audit.defs.step import Step
from release_audit.defs.values import Made
from release_audit.engine.shards import Runner
from release_audit.gate import steps
from release_audit.gate.advice import next_step
from release_audit.gate.case import Case
from release_audit.gate.judge import decide, judge, run_attacker
from release_audit.gate.publish import publish
from release_audit.report.render import write_report
from release_audit.store.extracts import register_frame
from release_audit.store.outcomes import Outcome
from release_audit.store.verdict import Verdict

Events = Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult | dg.AssetObservation]

_WITHIN_LIMIT, _BELOW_THRESHOLD = "within_limit", "risk_below_threshold"


def policy(step: Step) -> Events:
    """The policy in force. When it changes, what was made under the last one shows as stale."""
    if step.context.job_name == step.audit.named(POLICY_JOB):
        step.guard(check_schedule)
    digest, file = step.guard(policy_tag), dg.MetadataValue.path(step.policy_file or step.home.policy)
    yield dg.MaterializeResult(metadata={"file": file, "digest": digest}, data_version=dg.DataVersion(digest))


def raw_trajectories(step: Step) -> Events:
    """The extract's person, time and position columns, as they stand. Undeclared columns are never read."""
    if step.audit.source:
        name = f"{step.audit.name}-{step.context.partition_key if step.audit.partitions else ''}"
        step.extract = step.guard(lambda _policy: register_frame(step.home, name, step.inputs.pop("source")))
    yield _prepared(step, steps.read)


def validated_trajectories(step: Step) -> Events:
    """The usable rows. Bad ones are listed, by row number and reason, in the extract's quarantine.csv."""
    yield _prepared(step, steps.validate)


def places(step: Step) -> Events:
    """Each visit's place: an H3 cell, a place or zone of your own, or a cloaking rectangle."""
    yield _prepared(step, steps.place)


def release_candidate(step: Step) -> Events:
    """The exact table that would be published, in the policy's form. Density is charged to the budget here."""
    runner = Runner(progress=step.progress())
    yield _prepared(step, lambda case: steps.build(case, runner))


def attackers(step: Step) -> Events:
    """All in one step, so that they index the candidate once under any executor."""
    for attacker in ATTACKERS:
        step.name, key = attacker.name, step.audit.key(attacker.name)
        checked = dg.AssetCheckKey(key, _WITHIN_LIMIT) in step.context.selected_asset_check_keys
        if not checked and key not in step.context.selected_asset_keys:
            continue
        result = step.perform(partial(run_attacker, attacker=attacker, progress=step.progress()))
        if key in step.context.selected_asset_keys:
            yield _made(step, result_metadata(result))
        if checked:
            passed, finding = (
                (True, f"Does not apply. {result}") if isinstance(result, str) else (result.passed, result.finding)
            )
            yield dg.AssetCheckResult(
                asset_key=key, passed=passed, description=f"{step.extract}: {finding}", metadata=risk_metadata(result)
            )


def audit_report(step: Step) -> Events:
    """One HTML file to read and sign. It comes before the verdict, so a blocked release has one too."""
    report = step.perform(lambda case: write_report(case, Runner(progress=step.progress()), step.policy_file))
    metadata = {"report": dg.MetadataValue.path(report)}
    yield _made(step, metadata, varies=step.context.run.run_id, value=Made(step.extract, report))


def risk_verdict(step: Step) -> Events:
    """Whether the candidate meets the policy against every attacker. Recorded in the ledger, whether or not it does."""
    key, report = step.audit.key(step.name), getattr(step.inputs["audit_report"], "report", None)
    recorded = key in step.context.selected_asset_keys

    def decide_and_advise(case: Case) -> tuple[Verdict, str]:
        verdict = (decide if recorded else judge)(case)
        return verdict, next_step(case.home, verdict, step.policy_file, case.ledger)

    verdict, advice = step.perform(decide_and_advise)
    metadata = verdict_metadata(verdict, advice) | ({"report": dg.MetadataValue.path(report)} if report else {})
    if recorded and verdict.passed:
        yield _made(step, metadata, value=Made(verdict.extract, report))
    elif recorded:  # Dagster paints whatever is materialized green.
        partition = step.context.partition_key if step.audit.partitions else None
        yield dg.AssetObservation(key, verdict.headline, metadata, partition)
    if step.context.selected_asset_check_keys:
        yield dg.AssetCheckResult(
            passed=verdict.passed,
            description=f"{verdict.extract}: {verdict.headline}",
            metadata=metadata,
            severity=dg.AssetCheckSeverity["WARN" if not verdict.passed and step.is_published() else "ERROR"],
        )
    if not verdict.passed:
        if "release-audit suggest" in advice:
            advice += f" The job {step.audit.named(SUGGEST_JOB)} shows the same forms here."
        raise step.failure(Outcome.BLOCKED, _last_words(verdict.headline, advice, report and f"Report: {report}"))


def published_release(step: Step) -> Events:
    """The release's folder in published/. Written only under a passing verdict on these very bytes, and only once."""
    report = getattr(step.inputs["risk_verdict"], "report", None)

    def publish_or_hold(case: Case) -> Path:
        try:
            return publish(case, step.resource.restore)
        except HeldError as held:
            jobs = f"The jobs {step.audit.named(APPROVE_JOB)} and {step.audit.named(REJECT_JOB)} do the same here."
            advice = f"{next_step(case.home, judge(case), step.policy_file)} {jobs}"
            raise HeldError(_last_words(str(held), advice, report and f"Report: {report}")) from None

    folder = step.perform(publish_or_hold)
    step.conclude(
        Outcome.PUBLISHED,
        _last_words(f"Passed, and published in {folder}. It may be shared.", report and f"Report: {report}"),
    )
    yield _made(step, {"folder": dg.MetadataValue.path(folder)}, value=folder)


def _last_words(*lines: str | None) -> str:
    return "\n".join(filter(None, lines))


def _prepared(step: Step, action: Callable[[Case], Mapping[str, Any]]) -> dg.MaterializeResult[Any]:
    facts = step.perform(action)
    return _made(step, facts, value=Made(step.extract))


def _made(step: Step, metadata: Mapping[str, Any], varies: str = "", **value: Any) -> dg.MaterializeResult[Any]:
    """Its data version changes with the extract, the policy and what was found."""
    version = hashlib.sha256(repr((step.extract, step.policy_sha256, metadata, varies)).encode()).hexdigest()
    return dg.MaterializeResult(
        asset_key=step.audit.key(step.name),
        metadata={"extract": step.extract, **metadata},
        data_version=dg.DataVersion(version[:16]),
        **value,
    )


def build_assets(audit: Audit) -> list[dg.AssetsDefinition]:
    def check(asset: str, name: str, description: str, blocking: bool = False) -> dg.AssetCheckSpec:
        # Checks per partition are in preview. Dagster is pinned to a version on which they are tested.
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
            return dg.AssetCheckSpec(
                name,
                asset=audit.key(asset),
                description=description,
                blocking=blocking,
                partitions_def=audit.partitions,
            )

    def define(
        body: Callable[[Step], Events],
        group: str,
        kind: str,
        reads: Sequence[str] = (),
        follows: Sequence[str] = (),
        checks: Sequence[dg.AssetCheckSpec] = (),
    ) -> dg.AssetsDefinition:
        """A step `reads` the values of some assets, and reads those that it `follows` from the home."""
        described = descriptions if body is attackers else {body.__name__: body.__doc__}
        ins = {name: dg.AssetIn(audit.key(name)) for name in reads}
        if body is raw_trajectories and audit.source:
            ins["source"] = dg.AssetIn(audit.source.key)
        shared: dict[str, Any] = {"io_manager_key": audit.named("audit_values"), "is_required": False, "kinds": {kind}}

        @dg.multi_asset(
            name=audit.named(body.__name__),
            outs={
                name: dg.AssetOut(key=audit.key(name), description=text, **shared) for name, text in described.items()
            },
            ins=ins,
            deps=list(map(audit.key, follows)),
            check_specs=checks,
            can_subset=bool(checks),
            group_name=audit.named(group),
            partitions_def=None if body is policy else audit.partitions,
            required_resource_keys={audit.named("audit")},
        )
        def compute(context: dg.OpExecutionContext, **inputs: Any) -> Events:
            yield from Step(audit, context, body.__name__, inputs).run(body)

        return compute

    descriptions: dict[str, str | None] = {attacker.name: attacker.description for attacker in ATTACKERS}
    limits = [
        check(name, _WITHIN_LIMIT, "Whether this attacker stays within the gate's limit.") for name in descriptions
    ]
    decision = (
        "The gate's decision, which the publisher enforces for itself. The latest execution may be about another "
        "extract than yours: see Partitions."
    )
    threshold = check("risk_verdict", _BELOW_THRESHOLD, decision, blocking=True)
    return [
        define(policy, "prepare", "toml"),
        define(raw_trajectories, "prepare", "polars", follows=["policy"]),
        define(validated_trajectories, "prepare", "pandera", ["raw_trajectories"]),
        define(places, "prepare", "h3", ["validated_trajectories"]),
        define(release_candidate, "prepare", "parquet", ["places"], ["policy"]),
        define(attackers, "attack", "numba", ["release_candidate"], checks=limits),
        define(audit_report, "gate", "html", ["release_candidate"], [*descriptions]),
        define(risk_verdict, "gate", "duckdb", ["audit_report"], [*descriptions, "policy"], [threshold]),
        define(published_release, "gate", "parquet", ["risk_verdict", "release_candidate"]),
    ]
