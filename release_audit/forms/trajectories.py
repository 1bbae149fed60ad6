"""Trajectories: each pseudonym's places and time buckets."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

import polars as pl

from release_audit.core.precision import bucket_seconds
from release_audit.core.wording import share
from release_audit.engine.shards import Runner
from release_audit.forms.aggregate import write_places
from release_audit.forms.form import ExactForm, describe_time, too_little_kept
from release_audit.forms.screening import by_purpose
from release_audit.forms.study import Proposal, Study
from release_audit.forms.values import Built, History, Placed, Shows
from release_audit.forms.words import Words, named_in
from release_audit.places import Geography
from release_audit.protections.suppression import protect
from release_audit.settings import Attribute, Celled, Policy, Pseudonymous, exactly
from release_audit.traces.generalise import periods_of
from release_audit.traces.table import to_table

T = TypeVar("T", bound=Pseudonymous)

_PSEUDONYMS = {
    "per_release": ("one pseudonym each", "for this release"),
    "per_week": ("weekly pseudonyms", "each week"),
    "per_day": ("daily pseudonyms", "each day"),
}


class Traces(ExactForm[T]):
    """What every form with pseudonyms shares."""

    shows: tuple[Shows, ...] = (Shows.TRACES,)

    def build(self, placed: Placed[T], history: History, runner: Runner) -> Built:
        extract, policy, traces = placed.extract, placed.policy, placed.traces
        if Shows.RECTANGLES not in self.shows and not policy.inference.places:  # Those go back to the positions.
            extract.set_aside("yardstick")
        candidate, counts = protect(traces, placed.sensitive(traces.places), policy, runner)
        secret = extract.secret.pseudonyms(extract.key, policy.digest("input", "release", "attributes"))
        table, behind = to_table(candidate, secret)
        total = counts["generalised_rows"]
        refusal = too_little_kept(total - counts["suppressed_rows"], total, policy.gate, "Suppression")
        refusal = refusal or _too_much_withheld(counts, policy)
        return Built(table, counts, {"behind": behind.to_frame()}, refusal)

    def summary(self, policy: Policy[T], places: Geography) -> str:
        release = policy.release
        removed = ", any rare visits removed" if release.suppress else ""
        return f"{places.name}, by {release.time_precision}, {_rotation(release)[0]}{removed}"

    def words(self, table: pl.LazyFrame, policy: Policy[T], places: Geography) -> Words:
        """A table within one day or week has no change of pseudonyms, whatever the policy asks."""
        words, release = super().words(table, policy, places), policy.release
        if release.pseudonyms == "per_release":
            return words
        if periods_of(table.select(pl.col("datetime").unique()).collect().to_series(), release.pseudonyms).any():
            many = "A person may have several pseudonyms, so a count of pseudonyms is no number of people."
            return words._replace(biases=[many, *words.biases])
        once = super().words(table, policy.with_release(pseudonyms="per_release"), places)
        return words._replace(summary=once.summary, columns=once.columns)

    def biases(self, policy: Policy[T]) -> list[str]:
        biases = ["Repeats of a place within a time bucket are one row, and a bucket's rows are in no order of time."]
        if policy.release.suppress:
            biases.append("Rare visits are removed, so counts may be too low, most of all in quiet places and hours.")
        if policy.release.suppress and policy.sensitive_column:
            biases.append(
                f"Rare or telling values of `{policy.sensitive_column}` are withheld, so its shares may be off."
            )
        return biases

    def columns(self, policy: Policy[T], places: Geography) -> dict[str, str]:
        return {
            "uid": f"A random pseudonym, new {_rotation(policy.release)[1]}.",
            "datetime": describe_time(policy, "the visit's"),
            **places.columns,
            **{name: _describe_attribute(attribute, policy) for name, attribute in policy.attributes.items()},
        }

    def methods(self, policy: Policy[T]) -> tuple[str, str]:
        gate, holds = policy.gate, "It has one row for each pseudonym, place and time bucket."
        mean = f" The average risk over people is at most {gate.max_mean_risk}." if gate.max_mean_risk else ""
        return holds, (
            f"Someone who knows {gate.knowledge_length} facts about the visits under one of a person's pseudonyms "
            f"cannot narrow them to fewer than {gate.crowd} people. The facts may be any mix of these: a visit's "
            "place, or its place and time; each visit of a sequence; how often a place was visited, as a count, a "
            f"share of all visits or a proportion of the top place's; and that a place is one of the top two.{mean}"
        )


class TrajectorySettings(Pseudonymous, Celled):
    pass


class Trajectories(Traces[TrajectorySettings]):
    settings = TrajectorySettings

    def propose(self, study: Study, policy: Policy[TrajectorySettings]) -> Iterable[Proposal]:
        return (Proposal(*each) for each in by_purpose(study.screened, policy.gate))

    def write_more(
        self, folder: Path, table: pl.LazyFrame, policy: Policy[TrajectorySettings], places: Geography
    ) -> dict[str, str]:
        return write_places(folder, named_in(table), places)


def _rotation(release: Pseudonymous) -> tuple[str, str]:
    """Pseudonyms change only between buckets."""
    period = release.pseudonyms.removeprefix("per_")
    if period != "release" and bucket_seconds(release.time_precision) > bucket_seconds(period):
        return "pseudonyms for each bucket", "for each time bucket"
    short, long = _PSEUDONYMS[release.pseudonyms]
    straddling = period != "release" and bucket_seconds(period) % bucket_seconds(release.time_precision)
    return short, long + " in which a time bucket starts" * bool(straddling)


def _too_much_withheld(counts: dict[str, int], policy: Policy) -> str | None:
    if not counts.get("withheld_values"):
        return None
    kept = 1 - Fraction(counts["withheld_values"], counts["sensitive_values"])
    if kept and kept >= exactly(policy.gate.min_kept_share):
        return None
    return (
        f"Suppression can show only {share(float(kept))} of the values of {policy.sensitive_column}: the others are "
        "too rare, or too easily inferred. Coarsen the column with bands or a hierarchy, or leave it out."
    )


def _describe_attribute(attribute: Attribute, policy: Policy[Pseudonymous]) -> str:
    coarsened = ", in bands" if attribute.bands else ", in broader groups" if attribute.hierarchy else ""
    withheld = ", or if it is withheld" if attribute.sensitive and policy.release.suppress else ""
    return f'One value for each person{coarsened}; "unknown" if they have none or several{withheld}.'


FORM = Trajectories()
