"""Counts, flows, trips, private forms and membership inference. See docs/aggregates.md and docs/trips.md."""

from release_audit.aggregates.api import (
    accuracy,
    check_mechanism,
    count_flows,
    count_people,
    count_trips,
    membership_inference,
    private_density,
    synthetic_trips,
)
from release_audit.aggregates.closeness import Accuracy
from release_audit.aggregates.defence import Defence
from release_audit.aggregates.membership.audit import Membership
from release_audit.aggregates.membership.game import confidence_improvement

__all__ = [
    "Accuracy",
    "Defence",
    "Membership",
    "accuracy",
    "check_mechanism",
    "confidence_improvement",
    "count_flows",
    "count_people",
    "count_trips",
    "membership_inference",
    "private_density",
    "synthetic_trips",
]
