"""The errors that release-audit raises. No message holds a person's id, position or time."""


class AuditError(Exception):
    """The base of every error in this package."""


class InputError(AuditError, ValueError):
    """An extract, a frame or an argument cannot be used."""


class PolicyError(AuditError, ValueError):
    """A policy cannot be used."""


class HomeError(AuditError):
    """The home folder, or the ledger in it, cannot be used."""


class UnfinishedError(AuditError):
    """An attack stopped before it had an exact answer."""


class WorkLimitError(UnfinishedError):
    """An attack needs more work than its limit allows."""


class GateError(AuditError):
    """A step refused to build on work that is missing, stale or altered."""
