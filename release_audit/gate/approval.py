"""Whether a passing candidate must wait for a person, and what a person has decided of it."""

from release_audit.core.errors import PolicyError
from release_audit.gate.case import Case
from release_audit.policy.loading import load_policy
from release_audit.store.acts import Act


def is_required(case: Case, acts: list[Act]) -> bool:
    """Another policy file cannot lift the home's requirement, and no policy frees an extract that was once held."""
    if case.given.publish.approval or any(act.kind == "hold" and act.is_about(case.extract) for act in acts):
        return True
    try:
        return load_policy(case.home.policy).publish.approval
    except PolicyError as error:
        raise PolicyError(f"The home's own policy says whether a release needs approval. Repair it: {error}") from None


def decision_on(acts: list[Act], candidate: Act) -> Act | None:
    """The latest on these bytes under this policy. An approval is also of their name, and of what they replace."""
    for act in reversed(acts):
        if (act.candidate_sha256, act.policy_sha256) != (candidate.candidate_sha256, candidate.policy_sha256):
            continue
        if act.kind == "rejection" and act.is_about(candidate.extract or ""):
            return act
        if act.kind == "approval" and (act.folder, act.replaces) == (candidate.folder, candidate.replaces):
            return act
    return None


def undecided(acts: list[Act], extract: str) -> list[Act]:
    """An extract's holds since a person last decided on it, oldest first."""
    holds = list[Act]()
    for act in (act for act in acts if act.is_about(extract)):
        holds = [*holds, act] if act.kind == "hold" else [] if act.kind in ("approval", "rejection") else holds
    return holds


def latest_hold(acts: list[Act], extract: str) -> Act | None:
    return next((act for act in reversed(acts) if act.kind == "hold" and act.is_about(extract)), None)
