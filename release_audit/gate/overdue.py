"""The periods that [inbox] expects a release of, and that have none."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import count, groupby, pairwise, takewhile

from release_audit.core.clock import zone_named
from release_audit.core.periods import Span, common
from release_audit.settings import Policy
from release_audit.store.ledger import Published, Releases


def overdue(policy: Policy, releases: Releases, today: date) -> Iterator[tuple[date, date]]:
    """The first and last day of each run of such periods."""
    if (first := policy.inbox.first_period) is None:
        return
    zone = zone_named(policy.input.timezone)

    def is_missing(number: int) -> bool:
        days = (datetime.combine(first.after(number + step), time(), zone) for step in (-1, 0, 1, 2))
        before, period, after = pairwise(day.astimezone(UTC).replace(tzinfo=None) for day in days)
        near = (each for each in releases.values() if each.start_utc < period[1] and each.end_utc > period[0])
        is_covered = any(_covers(each, before, period, after) for each in near)
        return not is_covered and first.after(number) not in policy.inbox.skipped

    due = takewhile(lambda number: (today - first.after(number + 1)).days >= policy.inbox.grace_days, count())
    for numbers in (list(run) for missing, run in groupby(due, is_missing) if missing):
        yield first.after(numbers[0]), first.after(numbers[-1] + 1) - timedelta(1)


def _covers(release: Published, *periods: Span) -> bool:
    """The middle one of three: for a quarter as long as either of the others, so not by a trip past midnight."""
    before, within, after = (
        sum((end - start for start, end in common(release.covered, [period])), timedelta()) for period in periods
    )
    return 4 * within > max(before, after)
