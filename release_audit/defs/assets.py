"""The graph. An asset calls one function and records what it returns."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from release_audit import preparation
from release_audit.attackers.registry import ATTACKERS
from release_audit.attackers.trial import Attacker
from release_audit.defs.metadata import result_metadata, verdict_metadata
from release_audit.defs.resources import AuditResource, Outcome, progress_of, tag_outcome
from release_audit.engine.shards import Runner
from release_audit.gate.judge import decide, judge, run_attacker
from release_audit.gate.publish import publish
from release_audit.report.render import write_report

JOB = "audit_extract"

extracts = dg.DynamicPartitionsDefinition(name="extracts")

Materialized = dg.MaterializeResult[None]


def _asset(group: str, kind: str, **options: Any) -> Callable[[Callable[..., Materialized]], dg.AssetsDefinition]:
    return lambda function: dg.asset(partitions_def=extracts, group_name=group, kinds={kind}, **options)(function)


@_asset("prepare", "polars")
def raw_trajectories(context: dg.AssetExecutionContext, audit: AuditResource) -> Materialized:
    """The extract's person, time and position columns, as they stand. Undeclared columns are never kept."""
    return dg.MaterializeResult(metadata=audit.perform(context, preparation.ingest))


@_asset("prepare", "pandera", deps=[raw_trajectories])
def validated_trajectories(context: dg.AssetExecutionContext, audit: AuditResource) -> Materialized:
    """The usable rows. Bad ones are listed, by row number and reason, in the extract's quarantine.csv."""
    return dg.MaterializeResult(metadata=audit.perform(context, preparation.validate))


@_asset("prepare", "h3", deps=[validated_trajectories])
def places(context: dg.AssetExecutionContext, audit: AuditResource) -> Materialized:
    """Each visit's place: an H3 cell, a place or zone of your own, or a cloaking rectangle."""
    return dg.MaterializeResult(metadata=audit.perform(context, preparation.find_places))


@_asset("prepare", "parquet", deps=[places])
def release_candidate(context: dg.AssetExecutionContext, audit: AuditResource) -> Materialized:
    """The exact table that would be published, in the policy's form. Density is charged to the budget here."""
    runner = Runner(progress=progress_of(context))
    return dg.MaterializeResult(
        metadata=audit.perform(context, lambda work: preparation.build_candidate(work, audit.ledger(), runner))
    )


def _attacker_asset(attacker: Attacker) -> dg.AssetsDefinition:
    @_asset("attack", "numba", name=attacker.name, description=attacker.description, deps=[release_candidate])
    def attack(context: dg.AssetExecutionContext, audit: AuditResource) -> Materialized:
        result = audit.perform(context, lambda work: run_attacker(work, audit.ledger(), attacker, progress_of(context)))
        return dg.MaterializeResult(metadata=result_metadata(result))

    return attack


attackers = [_attacker_asset(attacker) for attacker in ATTACKERS]


@_asset("gate", "html", deps=attackers)
def audit_report(context: dg.AssetExecutionContext, audit: AuditResource) -> Materialized:
    """One HTML file to read and sign. It follows the attackers, not the verdict, so a blocked release has one too."""
    runner = Runner(progress=progress_of(context))
    report = audit.perform(context, lambda work: write_report(work, audit.ledger(), runner))
    return dg.MaterializeResult(metadata={"report": dg.MetadataValue.path(report)})


@_asset("gate", "duckdb", deps=attackers)
def risk_verdict(context: dg.AssetExecutionContext, audit: AuditResource) -> Materialized:
    """Whether the candidate meets the policy against every attacker. Recorded in the ledger."""
    verdict = audit.perform(context, lambda work: decide(work, audit.ledger()))
    if not verdict.passed:
        tag_outcome(context, Outcome.BLOCKED)
    return dg.MaterializeResult(metadata=verdict_metadata(verdict))


@dg.asset_check(asset=risk_verdict, blocking=True, partitions_def=extracts)
def risk_below_threshold(context: dg.AssetCheckExecutionContext, audit: AuditResource) -> dg.AssetCheckResult:
    """Shows the gate's decision. The publisher enforces it for itself, whether or not this check runs."""
    verdict = audit.perform(context, lambda work: judge(work, audit.ledger()))
    if not verdict.passed:
        tag_outcome(context, Outcome.BLOCKED)
    return dg.AssetCheckResult(passed=verdict.passed, description=verdict.headline, metadata=verdict_metadata(verdict))


@_asset("gate", "parquet", deps=[risk_verdict, audit_report])
def published_release(context: dg.AssetExecutionContext, audit: AuditResource) -> Materialized:
    """The release in published/. Written only under a passing verdict on these very bytes, and only once."""
    folder = audit.perform(context, lambda work: publish(work, audit.ledger(), audit.restore))
    tag_outcome(context, Outcome.PUBLISHED)
    return dg.MaterializeResult(metadata={"folder": dg.MetadataValue.path(folder)})


ASSETS = [
    raw_trajectories,
    validated_trajectories,
    places,
    release_candidate,
    *attackers,
    audit_report,
    risk_verdict,
    published_release,
]
