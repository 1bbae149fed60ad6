"""The Dagster side: assets, the check, automation and the instance. No other package imports Dagster."""

import warnings

from dagster import PreviewWarning

# Checks per partition are in preview. Dagster is pinned to a version on which they are tested.
warnings.filterwarnings("ignore", category=PreviewWarning)
