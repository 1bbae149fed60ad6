"""Decides whether mobility data may be released. The attackers can also be called on their own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from release_audit.core.errors import AuditError, InputError, WorkLimitError

if TYPE_CHECKING:
    from release_audit.attacks.api import (
        home_work_risk,
        location_frequency_risk,
        location_probability_risk,
        location_proportion_risk,
        location_risk,
        location_sequence_risk,
        location_time_risk,
        unique_location_risk,
    )
    from release_audit.ingest.calls import find_stays
    from release_audit.places import Locations

__all__ = [
    "AuditError",
    "InputError",
    "Locations",
    "WorkLimitError",
    "find_stays",
    "home_work_risk",
    "location_frequency_risk",
    "location_probability_risk",
    "location_proportion_risk",
    "location_risk",
    "location_sequence_risk",
    "location_time_risk",
    "unique_location_risk",
]

_HOMES = {"Locations": ".places", "find_stays": ".ingest.calls"}


def __getattr__(name: str) -> Any:
    """Load Polars and numba on first use, so that importing the package costs nothing."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, ".attacks.api"), __name__), name)


def __dir__() -> list[str]:
    return __all__
