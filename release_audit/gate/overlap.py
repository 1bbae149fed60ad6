"""What earlier releases of the same extract or period leave room for."""

import re
from collections.abc import Sequence

from release_audit.core.periods import Span, common
from release_audit.forms import form_named
from release_audit.forms.form import PrivateForm
from release_audit.settings import Policy
from release_audit.store.ledger import Published, Releases

DIFFERENCE = "difference_risk"  # the attacker
OVERLAPS = "Its period overlaps that of"


def before(releases: Releases, folder: str) -> list[Published]:
    """The releases before the one in this folder, or all of them; oldest first."""
    return list(releases.values())[: list(releases).index(folder) if folder in releases else None]


def overlapping(policy: Policy, releases: Releases, folder: str, spans: Sequence[Span]) -> list[str]:
    """The earlier releases that cover some of this time. A private one adds only its epsilon to any other."""
    return [
        other.folder
        for other in before(releases, folder)
        if common(spans, other.covered)
        and not any(isinstance(form_named(each.form), PrivateForm) for each in (policy.release, other.release))
    ]


def overlap_objections(
    policy: Policy, releases: Releases, folder: str, overlaps: list[str], excusable: bool = True
) -> list[str]:
    """A written reason allows one release, for good, and no other. None is asked for where it would not be enough."""
    if not overlaps:
        return []
    remedy = ", or give a written reason as [gate] allow_overlap" if excusable else ""
    if reason := policy.gate.allow_overlap:
        used = [other.folder for other in releases.values() if _words(other.overlap_reason or "") == _words(reason)]
        if not used or (folder in releases and releases[folder].overlap_reason):
            return []
        remedy = f", or give a new reason as [gate] allow_overlap: the present one was used for {used[0]}"
    return [
        f"{OVERLAPS} {', '.join(overlaps)}, and releases can be intersected. Narrow it with "
        f"[release] start and days{remedy}."
    ]


def _words(reason: str) -> list[str]:
    return re.findall(r"\w+", reason.casefold())


def republishing(releases: Releases, folder: str, candidate_sha256: str) -> list[str]:
    if folder in releases and releases[folder].candidate_sha256 != candidate_sha256:
        return ["This extract is already published in another form, and the two could be combined."]
    return []
