"""Keyword arguments as a policy, checked as a file's keys are."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from release_audit.policy.loading import as_policy
from release_audit.settings import Input, Policy, Release


def settings_as_policy(settings: Mapping[str, Any], kind: type[Release]) -> Policy:
    keys = {key: _plain(value) for key, value in settings.items() if value is not None}
    content = {"input": {key: keys.pop(key) for key in Input.model_fields if key in keys}, "release": keys}
    return as_policy(content, "The arguments")


def _plain(value: Any) -> Any:
    """Tuples, and NumPy's arrays and numbers, as TOML would give them."""
    return np.asarray(value).tolist() if isinstance(value, tuple | np.ndarray | np.generic) else value
