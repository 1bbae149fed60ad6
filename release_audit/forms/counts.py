"""Counts: distinct people by place and time bucket, with the small counts hidden."""

import numpy as np
import polars as pl

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.presence import Presence, at_places
from release_audit.aggregates.trimming import trim
from release_audit.engine.compiled import Mask
from release_audit.engine.shards import Runner
from release_audit.forms.form import Built, Form, Shows, describe_place, describe_places, describe_time, too_little_kept
from release_audit.forms.past_counts import series_before
from release_audit.gate.history import before
from release_audit.places.sensitive import check_ids, sensitive_among
from release_audit.settings import Policy
from release_audit.store.ledger import Ledger
from release_audit.traces.generalise import Generalised
from release_audit.workspace import CANDIDATE, Workspace


class Counts(Form):
    shows = (Shows.COUNTS,)
    keys = ("h3_resolution", "locations", "min_count", "sticky_noise", "suppress", "series")

    def check(self, work: Workspace) -> None:
        check_ids(work.policy, work.locations)

    def generalise(self, work: Workspace) -> Generalised:
        return at_places(*work.placed(), work.policy.release)

    def build(self, work: Workspace, ledger: Ledger, runner: Runner) -> Built:
        policy, everyone = work.policy, _everyone(work)
        kept, remover = np.ones(len(everyone.cell), np.bool_), f"Hiding counts below {policy.min_count:,}"
        if policy.release.suppress:
            series, remover = series_before(work, before(ledger.releases(), work.extract)), "Suppression"
            kept = ~sensitive_rows(work, everyone.behind)[everyone.behind.visits.places.item]
            kept = trim(everyone, kept, defence_of(policy), series, policy.release.series, runner.progress)
        counted = np.bincount(everyone.cell[kept], minlength=len(everyone.people))
        presence, published = _counted(work, kept), np.zeros_like(counted)
        if kept.any():
            # One key for the whole home, so that the same people in the same cell always get the same noise.
            secret = work.home.keyed("sticky noise", "")
            published[counted > 0] = defence_of(policy).published(presence, secret, work.ids())
        table, shown = everyone.table(published), kept & (published > 0)[everyone.cell]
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
        refusal = too_little_kept(int(shown.sum()), len(shown), policy.gate, remover)
        private = {"compared": compared, "counted": pl.DataFrame({"kept": kept})}
        return Built(table, counts, private, refusal, too_little=bool(refusal))

    def read_back(self, work: Workspace) -> Generalised:
        return presence_of(work).behind

    def memory(self, work: Workspace) -> pl.DataFrame:
        behind = work.candidate()
        profiles, labels = behind.visits.places, behind.places["place"]
        return pl.DataFrame(
            {
                "person": behind.people.gather(np.repeat(profiles.person, profiles.sizes)),
                "datetime": behind.times.gather(behind.visits.time),
                "place": labels.cast(pl.Enum(labels)).gather(profiles.item),
            }
        )

    def summary(self, policy: Policy) -> str:
        release = policy.release
        return (
            f"{release.form} of {policy.min_count:,} or more, {describe_places(policy)}, by {release.time_precision}"
            + ", sticky noise" * release.sticky_noise
            + ", exposing visits removed" * release.suppress
        )

    def columns(self, policy: Policy) -> dict[str, str]:
        place = describe_place(policy)
        return {"place": place["place"], "datetime": describe_time(policy)} | place | {"people": "Distinct people."}

    def methods(self, policy: Policy) -> tuple[str, str]:
        holds = f"Rows with fewer than {policy.min_count:,} people are left out, so a missing row is not a zero."
        if policy.release.sticky_noise:
            holds += " Some just above that are left out too, and the rest have noise with a standard deviation of 1.4."
        if policy.release.suppress:
            holds += " Visits that would expose a person are not counted, so figures may be too low."
        return holds, (
            "The strongest of these attacks tells whether a known person is counted in this table with an AUC of at "
            f"most {policy.gate.person_auc_limit:g}, and of at most {policy.gate.max_membership_auc:g} on average over "
            "the most exposed, where 0.5 is guessing. This is not differential privacy."
        )


def defence_of(policy: Policy) -> Defence:
    return Defence(policy.min_count, policy.release.sticky_noise)


def sensitive_rows(work: Workspace, behind: Generalised, end: str = "place|origin|destination") -> Mask:
    """Which places are sensitive, or which flows are at either end or a given one."""
    places, ends = work.load("places", "places"), behind.places.select(pl.col(f"^({end})$"))
    sensitive = places["place"].filter(sensitive_among(places, work.policy)).implode()
    return ends.select(pl.any_horizontal(pl.all().is_in(sensitive))).to_series().to_numpy()


def presence_of(work: Workspace) -> Presence:
    """The visits that the stored candidate counts or hides."""
    return work.remember(
        "counted", CANDIDATE, lambda: _counted(work, work.load(CANDIDATE, "counted")["kept"].to_numpy())
    )


def _everyone(work: Workspace) -> Presence:
    return work.remember("presence", "places", lambda: Presence(work.generalised()))


def _counted(work: Workspace, kept: Mask) -> Presence:
    """With nothing left, the verdict blocks for that, and the attackers show the form as it was."""
    return _everyone(work) if kept.all() or not kept.any() else Presence(work.generalised().keep(kept))


FORM = Counts()
