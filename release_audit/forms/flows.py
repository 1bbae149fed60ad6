"""Flows: distinct people by origin, destination and time bucket, with the small counts hidden."""

from collections.abc import Iterable

from release_audit.aggregates.presence import Presence, in_flows
from release_audit.forms.counts import Counts, CountSettings
from release_audit.forms.form import describe_time
from release_audit.forms.study import Proposal, Study
from release_audit.forms.totals import propose_totals
from release_audit.forms.values import Placed
from release_audit.places import Geography
from release_audit.settings import Policy


class Flows(Counts):
    def presence(self, placed: Placed) -> Presence:
        return placed.in_flows

    def propose(self, study: Study, policy: Policy[CountSettings]) -> Iterable[Proposal]:
        return propose_totals(study, policy, in_flows)

    def columns(self, policy: Policy[CountSettings], places: Geography) -> dict[str, str]:
        return {
            "origin": places.columns["place"],
            "destination": "The place of the person's next visit, if it is another.",
            "datetime": describe_time(policy, "the departure's"),
            "people": "Distinct people.",
        }


FORM = Flows()
