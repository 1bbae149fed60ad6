"""The times in the policy's [inbox] schedule."""

from datetime import UTC, datetime
from typing import NamedTuple

from dagster._utils.schedules import get_next_cron_tick, is_valid_cron_string

from release_audit.core.errors import PolicyError
from release_audit.settings import Policy


class Times(NamedTuple):
    cron: str
    zone: str

    def next_after(self, timestamp: float) -> datetime:
        return get_next_cron_tick(self.cron, datetime.fromtimestamp(timestamp, UTC), self.zone)


def times_of(policy: Policy) -> Times | None:
    cron = policy.inbox.schedule
    return Times(cron, policy.input.timezone) if cron and is_valid_cron_string(cron) else None


def check_schedule(policy: Policy) -> Policy:
    if policy.inbox.schedule and not times_of(policy):
        raise PolicyError('[inbox] schedule must be five cron fields, such as "0 6 * * 1".')
    return policy
