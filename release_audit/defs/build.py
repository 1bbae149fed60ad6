"""Puts the definitions of one audit together."""

from os import PathLike
from pathlib import Path

import dagster as dg

from release_audit.core.errors import InputError
from release_audit.defs.assets import build_assets
from release_audit.defs.audit import JOB, POLICY_JOB, Audit, Source
from release_audit.defs.automation import build_automation
from release_audit.defs.decisions import build_decision_jobs
from release_audit.defs.resources import AuditResource
from release_audit.defs.suggest import build_suggest_job
from release_audit.defs.values import Values
from release_audit.store.home import Home


def build_audit(name: str, home: str | PathLike[str], source: Source | None = None) -> dg.Definitions:
    """An audit, to merge into a code location. All its names carry `name`, and it sets no executor or logger.

    `source` is an asset that gives a Polars, pandas or Arrow frame. Without one, extracts come from the home's inbox/.
    """
    if not (name.isascii() and name.isidentifier()):
        raise InputError(f"An audit's name takes letters, digits and underscores, which {name!r} does not keep to.")
    return build_definitions(Audit(Home.locate(Path(home)), name, source))


def build_definitions(audit: Audit) -> dg.Definitions:
    """The pipeline, the jobs that a person launches, and what runs unattended."""
    pipeline = build_pipeline(audit)
    assets = {key for asset in pipeline.assets or () if isinstance(asset, dg.AssetsDefinition) for key in asset.keys}
    check = dg.define_asset_job(
        audit.named(POLICY_JOB),
        [audit.key("policy")],
        description="Reads the policy, and fails with the reason if it cannot be used.",
        executor_def=dg.in_process_executor,
    )
    automation = build_automation(audit, assets, [*(pipeline.jobs or ()), check])
    by_hand = [build_suggest_job(audit), *build_decision_jobs(audit)]
    return dg.Definitions.merge(pipeline, dg.Definitions(jobs=[check, *by_hand]), automation)


def build_pipeline(audit: Audit) -> dg.Definitions:
    """The assets and their job. Its steps run in one process, since starting others costs more than they do."""
    assets = build_assets(audit)
    job = dg.define_asset_job(
        audit.named(JOB),
        assets,
        description="Audits one extract, and publishes it if it passes.",
        executor_def=dg.in_process_executor,
    )
    resources = {"audit": AuditResource(home=str(audit.home.root)), "audit_values": Values(audit.home)}
    return dg.Definitions(assets, jobs=[job], resources={audit.named(key): each for key, each in resources.items()})
