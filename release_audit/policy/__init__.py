"""The policy: how to read an extract, what form to release, and what risk to accept."""

from release_audit.policy.files import read_file, read_text
from release_audit.policy.input import Input
from release_audit.policy.limits import Budget, Gate
from release_audit.policy.loading import as_policy, load_policy
from release_audit.policy.release import FILE_KEYS, Release
from release_audit.policy.section import exactly
from release_audit.policy.sensitive import Attribute, Inference
from release_audit.policy.whole import Policy

__all__ = [
    "FILE_KEYS",
    "Attribute",
    "Budget",
    "Gate",
    "Inference",
    "Input",
    "Policy",
    "Release",
    "as_policy",
    "exactly",
    "load_policy",
    "read_file",
    "read_text",
]
