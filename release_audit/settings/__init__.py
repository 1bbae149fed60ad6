"""The policy as frozen values, which check themselves: how to read an extract, and what risk to accept."""

from release_audit.settings.input import Input
from release_audit.settings.limits import Budget, Gate
from release_audit.settings.policy import Policy
from release_audit.settings.release import Celled, Pseudonymous, Release
from release_audit.settings.section import exactly
from release_audit.settings.sensitive import Attribute, Inference, Measure

__all__ = [
    "Attribute",
    "Budget",
    "Celled",
    "Gate",
    "Inference",
    "Input",
    "Measure",
    "Policy",
    "Pseudonymous",
    "Release",
    "exactly",
]
