"""Which earlier releases of counts and flows the attackers of the next one hold."""

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.membership.exposure import Limits, Series, counted_in
from release_audit.aggregates.settings import Hiding
from release_audit.core.periods import common
from release_audit.forms.values import Earlier, History, Placed, Shows, showing
from release_audit.settings import Release

MOST_ALIKE, MOST_TOGETHER = 3, 6


def defence_of(release: Release, crowd: int) -> Defence:
    return release.defence(crowd) if isinstance(release, Hiding) else Defence()


def alike(history: History, release: Release) -> list[Earlier]:
    """The latest few of one form and precision."""
    return _latest(
        [other for other in showing(Shows.COUNTS, history) if other.release.grid == release.grid], MOST_ALIKE
    )


def _latest(history: History, periods: int) -> list[Earlier]:
    """A release whose period a later one covers again, such as a corrected one, takes no place of its own."""
    found, taken = list[Earlier](), 0
    for other in reversed(history):
        if (taken := taken + all(not common(other.spans, later.spans) for later in found)) > periods:
            break
        found.append(other)
    return found[::-1]


def remembered(history: History) -> list[Earlier]:
    """The latest few of each kind."""
    kinds = {other.release.grid: other.release for other in showing(Shows.COUNTS, history)}
    return [other for release in kinds.values() for other in alike(history, release)]


def series_before(placed: Placed, history: History) -> Series:
    """What a candidate is attacked together with. A kind that is no longer published drops out in time."""
    gate, recent = placed.policy.gate, remembered(_latest(showing(Shows.COUNTS, history), MOST_TOGETHER))
    if placed.policy.input.unit == "trip":  # A trip is in one period alone.
        recent = []
    tables = [counted_in(other.tally, defence_of(other.release, other.crowd)) for other in recent]
    return Series(tables, len(placed.extract.ids), Limits(gate.max_membership_auc, gate.person_auc_limit))
