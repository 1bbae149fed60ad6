"""Flows: distinct people by origin, destination and time bucket, with the small counts hidden."""

from release_audit.aggregates.presence import Presence
from release_audit.forms.aggregate import describe_steps
from release_audit.forms.counts import Counts, CountSettings
from release_audit.forms.form import describe_time
from release_audit.forms.values import Placed
from release_audit.places import Geography
from release_audit.settings import Policy


class Flows(Counts):
    def presence(self, placed: Placed) -> Presence:
        return placed.in_flows

    def columns(self, policy: Policy[CountSettings], places: Geography) -> dict[str, str]:
        return {
            "origin": places.columns["place"],
            "destination": "Where the trip ends."
            if policy.input.has_ends
            else "The place of the next visit, if it is another.",
            "datetime": describe_time(policy, "the departure's"),
            **self._figure(policy),
        }

    def biases(self, policy: Policy[CountSettings]) -> list[str]:
        return super().biases(policy) + describe_steps(policy)


FORM = Flows()
