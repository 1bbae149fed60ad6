"""Counts: distinct people by place and time bucket, with the small counts hidden."""

import numpy as np
import polars as pl

from release_audit.aggregates.defence import Defence
from release_audit.aggregates.presence import Presence, at_places
from release_audit.attacks.engine.shards import Runner
from release_audit.forms.form import Built, Form, Shows, describe_place, describe_places, describe_time, too_little_kept
from release_audit.gate.ledger import Ledger
from release_audit.policy import Policy
from release_audit.protections.generalise import Generalised
from release_audit.workspace import Workspace


class Counts(Form):
    shows = (Shows.COUNTS,)
    keys = ("h3_resolution", "locations", "min_count", "sticky_noise")

    def generalise(self, work: Workspace) -> Generalised:
        return at_places(*work.placed(), work.policy.release.time_precision)

    def build(self, work: Workspace, ledger: Ledger, runner: Runner) -> Built:
        presence = presence_of(work)
        # One key for the whole home, so that the same people in the same cell always get the same noise.
        published = defence_of(work.policy).published(presence, work.home.keyed("sticky noise", ""), work.ids())
        table, total, kept = presence.table(published), len(presence.cell), int(presence.people[published > 0].sum())
        compared = pl.DataFrame(
            {
                "series": presence.place,
                "datetime": presence.behind.times.gather(presence.time),
                "true": presence.people,
                "released": pl.Series(published).replace(0, None),
            }
        )
        counts = {"rows": len(table), "people": len(presence.behind.people), "hidden_rows": len(published) - len(table)}
        refusal = too_little_kept(kept, total, work.policy.gate, f"Hiding counts below {work.policy.min_count:,}")
        return Built(table, counts, {"compared": compared}, refusal, too_little=bool(refusal))

    def memory(self, work: Workspace) -> pl.DataFrame:
        behind = work.generalised()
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
            + (", sticky noise" if release.sticky_noise else "")
        )

    def columns(self, policy: Policy) -> dict[str, str]:
        place = describe_place(policy)
        return {"place": place["place"], "datetime": describe_time(policy)} | place | {"people": "Distinct people."}

    def methods(self, policy: Policy) -> tuple[str, str]:
        holds = f"Rows with fewer than {policy.min_count:,} people are left out, so a missing row is not a zero."
        if policy.release.sticky_noise:
            holds += " Some just above that are left out too, and the rest have noise with a standard deviation of 1.4."
        return holds, (
            "The strongest of these attacks tells whether a known person is counted with a mean AUC of at most "
            f"{policy.gate.max_membership_auc:g}, where 0.5 is guessing. This is not differential privacy."
        )


def defence_of(policy: Policy) -> Defence:
    return Defence(policy.min_count, policy.release.sticky_noise)


def presence_of(work: Workspace) -> Presence:
    return work.remember("presence", "places", lambda: Presence(work.generalised()))


FORM = Counts()
