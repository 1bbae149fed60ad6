"""Density: people in every cell of a public domain, with differential privacy for each person."""

from collections.abc import Iterable

from release_audit.aggregates.density.grid import Grid, density_mechanism
from release_audit.aggregates.settings import DensitySettings
from release_audit.forms.accurate_density import propose_density
from release_audit.forms.aggregate import AggregateForm, describe_figure
from release_audit.forms.form import PrivateForm, describe_guarantee, describe_time
from release_audit.forms.study import Proposal, Study
from release_audit.places import Geography, Locations
from release_audit.settings import Policy


class Density(AggregateForm[DensitySettings], PrivateForm[DensitySettings]):
    settings = DensitySettings

    def mechanism(self, policy: Policy[DensitySettings], locations: Locations | None) -> Grid:
        return density_mechanism(policy, locations)

    def propose(self, study: Study, policy: Policy[DensitySettings]) -> Iterable[Proposal]:
        return [propose_density(study, policy)]

    def summary(self, policy: Policy[DensitySettings], places: Geography) -> str:
        release = policy.release
        return f"private density at epsilon {release.epsilon:g}, {places.name}, by {release.when}"

    def columns(self, policy: Policy[DensitySettings], places: Geography) -> dict[str, str]:
        where = {"place": places.columns["place"], "datetime": describe_time(policy)} | places.columns
        return where | describe_figure(policy, ", with noise")

    def methods(self, policy: Policy[DensitySettings]) -> tuple[str, str]:
        release = policy.release
        holds = (
            "It has a row for every place and time bucket, whether or not anyone was there. The figures are estimates, "
            f"by the mechanism {release.mechanism!r}. In quiet places they are mostly noise, or follow the neighbours."
        )
        return holds, describe_guarantee(policy)


FORM = Density()
