"""The error of private density, and the membership attacks."""

from functools import partial

import polars as pl

from benchmarks.density_city import DensityCity
from benchmarks.timing import header, row, timed
from benchmarks.workloads import MONDAY, domain_and_visits, presence_in
from release_audit.aggregates import Defence
from release_audit.aggregates.closeness import Accuracy, accuracy_of
from release_audit.aggregates.density.adaptive import adaptive
from release_audit.aggregates.density.baselines import fourier, laplace
from release_audit.aggregates.density.grid import Grid, Measure
from release_audit.aggregates.membership.audit import Audit
from release_audit.aggregates.private.curator import Curator
from release_audit.aggregates.private.domain import Domain, public_domain
from release_audit.aggregates.settings import DensitySettings
from release_audit.city import city
from release_audit.engine.visits import Visits
from release_audit.ingest.calls import read_call

EPSILON, DELTA = 0.3, 1e-7

# Each baseline gets, on each city, the best of these settings. That is more than `auto` gets.
LAPLACE = [partial(laplace, most_visits=most) for most in (1, 2, 5, 10, 30)]
FOURIER = [
    partial(fourier, most_visits=most, shares=shares, cluster_size=size)
    for most in (10, 20)
    for shares in ((0.25, 0.05, 0.1, 0.6), (0.6, 0.05, 0.05, 0.3))
    for size in (16, 32, 64)
]


def _accuracy(mechanism: Measure, domain: Domain, visits: Visits, draws: int) -> Accuracy:
    tables = (domain.table(mechanism(visits, domain, Curator(EPSILON, DELTA)).figures) for _ in range(draws))
    grid = Grid(domain, domain, mechanism)
    each = pl.DataFrame([accuracy_of(grid.beside_truth(visits, table)).model_dump() for table in tables])
    return Accuracy(**each.mean().row(0, named=True))


def _in_h3_cells(people: int, seed: int) -> tuple[Domain, Visits]:
    settings = {"bounds": [48.74, 2.18, 48.97, 2.53], "start": MONDAY, "days": 7, "h3_resolution": 8}
    call = read_call(city(people, seed=seed), settings, DensitySettings)
    domain = public_domain(call.policy, None)
    return domain, domain.visits(call.visits.with_columns(place=domain.locate(call.visits)))


def density(seed: int = 1, draws: int = 3) -> None:
    """Mean relative error, and correlation, of each mechanism at epsilon 0.3. Seed 0 is what `auto` was tuned on."""
    cities = {
        f"{'Rough' if rough else 'Smooth'}, {people:,}": lambda people=people, rough=rough: domain_and_visits(
            DensityCity(people, rough=rough, seed=seed)
        )
        for people in (2_000_000, 200_000)
        for rough in (True, False)
    } | {f"Commuters in H3 cells, {people:,}": partial(_in_h3_cells, people, seed) for people in (1_000_000, 200_000)}
    header("City", "laplace", "Tuned", "fourier", "Tuned", "auto", "Against fourier", "Against tuned fourier")
    for name, make in cities.items():
        measure = partial(_accuracy, domain=(made := make())[0], visits=made[1])
        tuned = [min(options, key=lambda option: measure(option, draws=1).mre) for options in (LAPLACE, FOURIER)]
        found = [measure(each, draws=draws) for each in (laplace, tuned[0], fourier, tuned[1], adaptive)]
        ratios = found[4].mre / found[2].mre, found[4].mre / min(found[2].mre, found[3].mre)
        row(
            name, *(f"{each.mre:.3f} / {each.correlation:.2f}" for each in found), *(f"{ratio:.2f}" for ratio in ratios)
        )


def membership(people: int = 200_000, seed: int = 1) -> None:
    """Mean AUC on random targets in groups from the smooth city, and the time for each target."""
    town = DensityCity(people, rough=False, seed=seed)
    now, *past = (presence_in(town, week) for week in range(4))
    Audit(now, Defence(), group_size=10).by_subset("random", first=2)  # loads the kernels and scikit-learn
    header("Group", "Defence", "Likelihood ratio", "ms", "Classifier: subset", "ms", "Same groups", "Different groups")
    cases = [(size, "none", Defence()) for size in (100, 1_000, 10_000)]
    cases += [(size, "below 5 hidden", Defence(5)) for size in (1_000, 10_000)]
    for size, name, defence in [*cases, (1_000, "Laplace(1)", Defence(0, laplace_scale=1))]:
        audit, cells = Audit(now, defence, past, size), []
        for way in (audit.by_ratio, audit.by_subset):
            seconds, found = timed(partial(way, "random", first=48), 2)
            cells += [f"{max(each.auc for each in found):.2f}", seconds * 1000 / 48]
        found = audit.by_past("random", first=48)
        priors = ("past, same groups", "past, different groups")
        row(
            f"{size:,}",
            name,
            *cells,
            *(f"{max(each.auc for each in found if each.prior == prior):.2f}" for prior in priors),
        )
