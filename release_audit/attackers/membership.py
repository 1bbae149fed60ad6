"""The attacker who knows a person's trace, and asks whether they are among the people counted."""

from dataclasses import asdict

from release_audit.aggregates.membership.audit import EXPOSED, Audit
from release_audit.aggregates.membership.exposure import COVARIANCE, counted_in
from release_audit.aggregates.membership.game import Claims
from release_audit.aggregates.membership.scoring import Success
from release_audit.aggregates.settings import Private
from release_audit.attackers.attacker import Attacker
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Result
from release_audit.core.wording import percent
from release_audit.engine.shards import Runner
from release_audit.forms.past_counts import alike, remembered, series_before
from release_audit.forms.values import History, Shows


class Membership(Result):
    """The figures of the strongest attack, and then those of every one."""

    attack: str
    prior: str
    targets: str
    auc: float
    privacy_loss: float
    tpr: float
    interval: tuple[float, float]
    person_auc: float | None = None
    earlier_releases: int | None = None
    not_tried: str | None = None
    attacks: list[Success]
    game: list[Claims]


class Planted(Result):
    """The self-check of a mechanism."""

    auc: float
    expected_auc: float
    ceiling: float
    largest_contribution: float
    roc: list[float]
    reads_only_answers: bool = True


def attack(candidate: Candidate, history: History, runner: Runner) -> Result:
    if Shows.NOISY_COUNTS in candidate.shows:
        return _self_check(candidate)
    of_trips = candidate.policy.input.unit == "trip"
    gate, presence, defence = candidate.policy.gate, candidate.counted, candidate.defence
    exposure = series_before(candidate.source, history).exposure(counted_in(candidate.tally, defence))
    past = [other.presence for other in alike(history, candidate.policy.recorded) if not of_trips]
    found = Audit(presence, defence, past, exposure=exposure).run(gate.max_membership_auc, runner.progress)

    worst, telling = found.strongest, max(found.attacks, key=lambda success: success.highest_auc)
    value, limit = worst.auc_high, gate.max_membership_auc
    if value <= limit and telling.highest_auc > gate.person_auc_limit:
        worst, value, limit = telling, telling.highest_auc, gate.person_auc_limit
    who = "one of the most exposed people" if worst.targets == EXPOSED else "a random person"
    who = who if value == worst.auc_high else "the person who is easiest to tell"
    knows, them = ("a trip", "it") if of_trips else (f"the trace of {who}", "them")
    # Only the figure that decided is given. The others have other limits, and are in the report.
    finding = (
        f"Someone who knows {knows}, and sees this table with and without {them}, picks the right one up to "
        f"{percent(value, limit)} of the time. A coin gets 50%, and the limit is {percent(limit)}."
    )
    if exposure.earlier and worst.attack == COVARIANCE:
        earlier = f"{exposure.earlier} earlier release{'s' * (exposure.earlier > 1)}"
        finding += (
            f" The limits were already broken by {earlier}, so these figures are of four more like this one."
            if exposure.beyond_repair
            else f" That is together with {earlier}."
        )
    figures = worst.model_dump(include={"attack", "prior", "targets", "auc", "privacy_loss", "tpr"})
    if not of_trips and not any(success.prior.startswith("past") for success in found.attacks):
        figures["not_tried"] = (
            "The past priors need an earlier release of this form and precision, with some of these people."
        )
    figures |= {"interval": [worst.auc_low, worst.auc_high], "person_auc": telling.highest_auc}
    figures |= {"earlier_releases": exposure.earlier, **found.model_dump()}
    return Membership.of(value <= limit, finding, "AUC", value, limit, **figures)


def _self_check(candidate: Candidate) -> Result:
    from release_audit.aggregates.private.selfcheck import check

    if candidate.mechanism is None or not isinstance(release := candidate.policy.release, Private):
        return Result(passed=False, finding="The form claims noise, but the gate ran no mechanism and charged nothing.")
    found = check(candidate.mechanism, *release.guarantee)
    finding = (
        f"Someone who knows everyone else's trace tells whether a planted, busy person is there "
        f"{percent(found.auc)} of the time, "
        f"where guessing gets 50% and this budget allows {percent(min(found.expected_auc, found.ceiling))}."
    )
    if found.largest_contribution > 1:
        finding = "One person can add more to a measurement than its noise hides, which is a fault in release-audit."
    if not found.reads_only_answers:
        finding = "The mechanism's result depends on the visits beyond its noisy measurements, which is a fault in it."
    return Planted.of(found.passed, finding, "AUC", found.auc, round(found.limit, 4), **asdict(found))


ATTACKER = Attacker(
    "membership_risk",
    "Inference",
    "Knows a person's trace, and infers whether they are among those counted.",
    attack,
    needs=(Shows.COUNTS, Shows.NOISY_COUNTS),
    recalls=remembered,
)
