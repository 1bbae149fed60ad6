"""The Dagster side: assets, checks, automation and the instance. No other package imports Dagster."""

from release_audit.defs.build import build_audit

__all__ = ["build_audit"]
