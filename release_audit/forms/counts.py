"""Counts: distinct people by place and time bucket, with the small counts hidden."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import polars as pl
from pydantic import model_validator

from release_audit.aggregates.presence import SAME_DAY, Presence
from release_audit.aggregates.released import as_released
from release_audit.aggregates.settings import Counting
from release_audit.aggregates.trimming import trim
from release_audit.engine.shards import Runner
from release_audit.forms.aggregate import AggregateForm, describe_figure, describe_membership
from release_audit.forms.form import ExactForm, describe_time, too_little_kept
from release_audit.forms.past_counts import series_before
from release_audit.forms.study import Proposal, Study
from release_audit.forms.totals import propose_totals
from release_audit.forms.values import Built, History, Placed, Shows
from release_audit.places import Geography
from release_audit.settings import Policy


class CountSettings(Counting):
    suppress: bool = False
    series: bool = False

    @model_validator(mode="after")
    def _series_is_kept_by_suppression(self) -> Self:
        if self.series and not self.suppress:
            raise ValueError("needs suppress = true with series.")
        return self


class Counts(AggregateForm[CountSettings], ExactForm[CountSettings]):
    settings = CountSettings
    shows = (Shows.COUNTS,)

    def presence(self, placed: Placed) -> Presence:
        return placed.at_places

    def build(self, placed: Placed[CountSettings], history: History, runner: Runner) -> Built:
        policy, everyone, extract = placed.policy, self.presence(placed), placed.extract
        defence, kept = policy.release.defence(policy.gate.crowd), np.ones(len(everyone.cell), np.bool_)
        if policy.release.suppress:
            kept = ~placed.sensitive(everyone.behind.places)[everyone.behind.visits.places.item]
            kept = trim(everyone, kept, defence, series_before(placed, history), policy.release.series, runner.progress)
        published = np.bincount(everyone.cell[kept], minlength=len(everyone.people))
        if kept.any():
            published[published > 0] = defence.published(
                everyone.keep(kept), extract.secret.sticky_noise(), extract.ids
            )
        table, shown = as_released(everyone.table(published), policy), kept & (published > 0)[everyone.cell]
        compared = pl.DataFrame(
            {
                "series": everyone.place,
                "datetime": everyone.behind.times.gather(everyone.time),
                "true": everyone.people,
                "released": pl.Series(published).replace(0, None),
            }
        )
        counts = {
            "rows": len(table),
            "people": int(np.logical_or.reduceat(shown, everyone.behind.visits.places.start[:-1]).sum()),
            "hidden_rows": len(published) - len(table),
            "generalised_rows": len(kept),
            "generalised_people": len(everyone.behind.people),
            "suppressed_rows": int((~kept).sum()),
        }
        remover = "Suppression" if policy.release.suppress else f"Hiding counts below {defence.min_count:,}"
        refusal = too_little_kept(int(shown.sum()), len(shown), policy.gate, remover)
        return Built(table, counts, {"compared": compared, "counted": pl.DataFrame({"kept": kept})}, refusal)

    def propose(self, study: Study, policy: Policy[CountSettings]) -> Iterable[Proposal]:
        return propose_totals(study, policy, self.place, self.presence)

    def summary(self, policy: Policy[CountSettings], places: Geography) -> str:
        release = policy.release
        return (
            f"{release.form} of {_least(policy):,} or more, {places.name}, by {release.when}"
            + ", sticky noise" * release.sticky_noise
            + ", any exposing visits removed" * release.suppress
        )

    def columns(self, policy: Policy[CountSettings], places: Geography) -> dict[str, str]:
        place = places.columns
        return {"place": place["place"], "datetime": describe_time(policy)} | place | self._figure(policy)

    def _figure(self, policy: Policy[CountSettings]) -> dict[str, str]:
        return describe_figure(policy, ", with noise" * policy.release.sticky_noise)

    def methods(self, policy: Policy[CountSettings]) -> tuple[str, str]:
        least = _least(policy)
        few = f"fewer than {least:,} people"
        if policy.input.unit == "trip":
            few = f"fewer than {least:,} trips, or without {min(SAME_DAY, least)} on one date,"
        holds = f"Rows with {few} are left out, so a missing row is not a zero."
        if policy.release.sticky_noise:
            holds += " Some just above that are left out too, and the rest have noise with a standard deviation of 1.4."
        return holds, describe_membership(policy.gate, policy.input.unit)

    def biases(self, policy: Policy[CountSettings]) -> list[str]:
        biases = ["Leaving out small rows takes most from quiet places and hours, which may vanish altogether."]
        if policy.release.suppress:
            biases.append("Visits that would expose a person are not counted, so figures may be too low.")
        if policy.input.unit == "person":
            biases.append("A person counts once in each row that they are in, so a sum of rows is no number of people.")
        return biases + super().biases(policy)


def _least(policy: Policy[CountSettings]) -> int:
    return policy.release.defence(policy.gate.crowd).min_count


FORM = Counts()
