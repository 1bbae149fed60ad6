"""The mechanisms that a policy can name."""

from collections.abc import Callable

from release_audit.aggregates.density.adaptive import adaptive
from release_audit.aggregates.density.baselines import fourier, laplace
from release_audit.aggregates.density.curator import Curator
from release_audit.aggregates.density.domain import Domain
from release_audit.engine.compiled import Floats
from release_audit.engine.visits import Visits
from release_audit.settings import Release

Mechanism = Callable[[Visits, Domain, Curator], Floats]

MECHANISMS: dict[str, Mechanism] = {"auto": adaptive, "fourier": fourier, "laplace": laplace}


def measure(visits: Visits, domain: Domain, release: Release) -> Floats:
    """Noisy people by place and bucket. Each call draws anew, and so costs the release's budget again."""
    return MECHANISMS[release.mechanism](visits, domain, Curator(release.epsilon, release.delta))


def cost(release: Release) -> tuple[float, float]:
    """The epsilon and delta of one measurement."""
    return release.epsilon, 0.0 if release.mechanism == "laplace" else release.delta
