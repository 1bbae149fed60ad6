"""The policy as frozen values, which check themselves: how to read an extract, and what risk to accept."""

from release_audit.settings.input import Input
from release_audit.settings.limits import Budget, Gate
from release_audit.settings.policy import Policy
from release_audit.settings.release import FILE_KEYS, Release
from release_audit.settings.section import exactly
from release_audit.settings.sensitive import Attribute, Inference

__all__ = ["FILE_KEYS", "Attribute", "Budget", "Gate", "Inference", "Input", "Policy", "Release", "exactly"]
