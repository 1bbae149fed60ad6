"""Flows: distinct people by origin, destination and time bucket, with the small counts hidden."""

from release_audit.aggregates.presence import in_flows
from release_audit.forms.counts import Counts
from release_audit.forms.form import describe_place, describe_time
from release_audit.settings import Policy
from release_audit.traces.generalise import Generalised
from release_audit.workspace import Workspace


class Flows(Counts):
    def generalise(self, work: Workspace) -> Generalised:
        return in_flows(*work.placed(), work.policy.release)

    def columns(self, policy: Policy) -> dict[str, str]:
        return {
            "origin": describe_place(policy)["place"],
            "destination": "The place of the person's next visit, if it is another.",
            "datetime": describe_time(policy, "the departure's"),
            "people": "Distinct people.",
        }


FORM = Flows()
