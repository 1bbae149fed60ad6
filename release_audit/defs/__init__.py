"""The Dagster side: assets, checks, automation and the instance. No other package imports Dagster."""

import warnings

from dagster import PreviewWarning

from release_audit.defs.build import build_audit

__all__ = ["build_audit"]

# Checks per partition are in preview. Dagster is pinned to a version on which they are tested.
warnings.filterwarnings("ignore", category=PreviewWarning)
