"""The attacker who knows a person's trace, and asks whether they are among the people counted."""

from dataclasses import asdict

import polars as pl

from release_audit.forms.form import Shows
from release_audit.gate.attackers.trial import Attacker, Trial, showing
from release_audit.gate.history import recall
from release_audit.gate.ledger import Published
from release_audit.gate.results import Result
from release_audit.numbering import number_column
from release_audit.policy import Release
from release_audit.wording import share

MOST_PAST = 3  # earlier releases that the attacker learns from

_WHO = {"random": "a random person", "most active": "one of the most active people"}


def attack(trial: Trial) -> Result:
    return _self_check(trial) if Shows.NOISY_COUNTS in trial.work.form.shows else _infer(trial)


def _infer(trial: Trial) -> Result:
    from release_audit.aggregates.membership.audit import Audit
    from release_audit.aggregates.presence import Presence, at_places
    from release_audit.forms.counts import defence_of, presence_of

    release, limit, past = trial.policy.release, trial.policy.gate.max_membership_auc, []
    for other in (other for other in _recalls(trial.history()) if _cells(other.release) == _cells(release)):
        table = recall(trial.work, other)
        place, rows = number_column(table["place"].to_physical())
        placed, places = table.with_columns(place=place), table.select(pl.col("place").gather(rows).cast(pl.String))
        past.append(Presence(at_places(placed, places, release.time_precision)))
    found = Audit(presence_of(trial.work), defence_of(trial.policy), past).run(limit, trial.runner.progress)
    worst = found.strongest
    finding = (
        f"Someone who knows the trace of {_WHO[worst.targets]} tells whether they are counted with an AUC of "
        f"{worst.auc:.3f} (95% interval {worst.auc_low:.3f} to {worst.auc_high:.3f}), where guessing gets 0.5, and "
        f"catches {share(worst.tpr)} of members for 1% of false alarms."
    )
    figures = worst.model_dump(include={"attack", "prior", "targets", "auc", "privacy_loss", "tpr"})
    if not any(success.prior.startswith("past") for success in found.attacks):
        figures["not_tried"] = (
            "The past priors need an earlier release of this form and precision, with some of these people."
        )
    figures |= {"interval": [worst.auc_low, worst.auc_high], **found.model_dump()}
    return Result.of(worst.auc_high <= limit, finding, "AUC", worst.auc_high, limit, **figures)


def _recalls(history: list[Published]) -> list[Published]:
    """The latest few of each kind."""
    kinds: dict[object, list[Published]] = {}
    for other in showing(Shows.COUNTS, history):
        kinds.setdefault(_cells(other.release), []).append(other)
    return [other for alike in kinds.values() for other in alike[-MOST_PAST:]]


def _cells(release: Release) -> tuple[object, ...]:
    """What two releases must share for one to be the other's past."""
    return release.form, None if release.locations else release.h3_resolution, release.time_precision


def _self_check(trial: Trial) -> Result:
    from release_audit.aggregates import check_mechanism

    release = trial.policy.release
    found = check_mechanism(release.mechanism, release.epsilon, release.delta)
    finding = (
        f"Someone who knows everyone else's trace detects a planted, busy person with an AUC of {found.auc:.3f}, "
        f"where guessing gets 0.5 and this budget allows {min(found.expected_auc, found.ceiling):.3f}."
    )
    if found.largest_contribution > 1:
        finding = "One person can add more to a measurement than its noise hides, which is a fault in release-audit."
    return Result.of(found.passed, finding, "AUC", found.auc, round(found.limit, 4), **asdict(found))


ATTACKER = Attacker(
    "membership_risk",
    "Inference",
    "Knows a person's trace, and infers whether they are among those counted.",
    attack,
    needs=(Shows.COUNTS, Shows.NOISY_COUNTS),
    recalls=_recalls,
)
