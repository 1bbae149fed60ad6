"""Synthetic trips: whole trips drawn from a model of the period, with differential privacy for each person."""

from collections.abc import Iterable

from release_audit.aggregates.settings import SyntheticSettings
from release_audit.aggregates.synthetic.mechanism import Synthetic, synthetic_mechanism
from release_audit.forms.accurate_density import missing_bounds
from release_audit.forms.aggregate import AggregateForm, describe_days, describe_steps
from release_audit.forms.form import PrivateForm, describe_guarantee, describe_time
from release_audit.forms.study import Lines, Proposal, Study
from release_audit.places import Geography, Locations
from release_audit.settings import Policy


class SyntheticTrips(AggregateForm[SyntheticSettings], PrivateForm[SyntheticSettings]):
    settings = SyntheticSettings

    def mechanism(self, policy: Policy[SyntheticSettings], locations: Locations | None) -> Synthetic:
        return synthetic_mechanism(policy, locations)

    def propose(self, study: Study, policy: Policy[SyntheticSettings]) -> Iterable[Proposal]:
        release, locations, name = policy.release, study.extract.locations, "synthetic trips"
        if locations is not None and not locations.public and not release.zones:
            note = "Synthetic trips were not tried. They need a public list of your places, as [release] locations."
            return [Proposal(name, [], otherwise=note)]
        if study.why_no_trips:
            return [Proposal(name, [], otherwise=study.why_no_trips)]
        finest = SyntheticSettings().h3_resolution
        lines: Lines = {"h3_resolution": finest, "time_precision": "hour", "chosen_from_data": True}
        lines |= missing_bounds(release, study.extract.visits) | study.missing_period
        pooled = lines | ({"typical": study.typical} if study.typical else {})
        wider = [pooled | {"h3_resolution": level} for level in (finest - 1, finest - 2) if level >= study.coarsest]
        note = f"Synthetic trips at epsilon {release.epsilon:g} would be mostly noise."
        return [Proposal(name, [lines, *(wider or [pooled])], otherwise=note)]

    def summary(self, policy: Policy[SyntheticSettings], places: Geography) -> str:
        release = policy.release
        return f"synthetic trips at epsilon {release.epsilon:g}, {places.name}, by {release.when}"

    def columns(self, policy: Policy[SyntheticSettings], places: Geography) -> dict[str, str]:
        return {
            "origin": f"Where the trips start. {places.columns['place']}",
            "destination": "Where they end, likewise.",
            "datetime": describe_time(policy, "their departure's"),
            "until": "The end of that bucket.",
            "trips": "Made-up trips" + ", on all the pooled dates together" * bool(policy.release.typical) + ".",
            **describe_days(policy),
        }

    def biases(self, policy: Policy[SyntheticSettings]) -> list[str]:
        return super().biases(policy) + describe_steps(policy)

    def methods(self, policy: Policy[SyntheticSettings]) -> tuple[str, str]:
        holds = (
            "No row is a real trip. The rows are drawn from a model, which was fitted to noisy totals of where and "
            "when trips start and end. So add rows up to answer a question, and read nothing into a single one."
        )
        if policy.input.unit == "person":
            holds += " A frequent rider's trips may count for less than those of others."
        return holds, describe_guarantee(policy)


FORM = SyntheticTrips()
