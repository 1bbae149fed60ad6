"""Puts the definitions together for one home."""

import dagster as dg

from release_audit.defs.assets import ASSETS, JOB, risk_below_threshold
from release_audit.defs.automation import build_schedule, build_sensor
from release_audit.defs.resources import AuditResource
from release_audit.store.home import Home


def build_pipeline(home: Home) -> dg.Definitions:
    """The assets and their job. Steps run in one process, since starting others costs more than they do."""
    return dg.Definitions(
        assets=ASSETS,
        asset_checks=[risk_below_threshold],
        jobs=[dg.define_asset_job(JOB, description="Audits one extract, and publishes it if it passes.")],
        resources={"audit": AuditResource(home=str(home.root))},
        executor=dg.in_process_executor,
    )


def build_definitions(home: Home) -> dg.Definitions:
    """The pipeline, and what runs it unattended."""
    automation = dg.Definitions(sensors=[build_sensor(home, JOB)], schedules=[build_schedule(home, JOB)])
    return dg.Definitions.merge(build_pipeline(home), automation)
