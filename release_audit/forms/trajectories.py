"""Trajectories: each pseudonym's places and time buckets."""

from fractions import Fraction

import polars as pl

from release_audit.core.wording import share
from release_audit.engine.shards import Runner
from release_audit.forms.form import Built, Form, Shows, describe_place, describe_places, describe_time, too_little_kept
from release_audit.places.sensitive import check_ids
from release_audit.protections.suppression import protect
from release_audit.settings import Attribute, Policy, exactly
from release_audit.store.ledger import Ledger
from release_audit.traces.generalise import Generalised, generalise
from release_audit.traces.table import from_table, to_table
from release_audit.workspace import CANDIDATE, Workspace

_PSEUDONYMS = {
    "per_release": ("one pseudonym each", "for this release"),
    "per_week": ("weekly pseudonyms", "each week"),
    "per_day": ("daily pseudonyms", "each day"),
}


class Trajectories(Form):
    shows: tuple[Shows, ...] = (Shows.TRACES,)
    keys: tuple[str, ...] = ("h3_resolution", "locations", "pseudonyms", "suppress")

    def check(self, work: Workspace) -> None:
        check_ids(work.policy, work.locations)

    def generalise(self, work: Workspace) -> Generalised:
        return generalise(*work.placed(), work.policy.release, work.policy.sensitive_column)

    def build(self, work: Workspace, ledger: Ledger, runner: Runner) -> Built:
        candidate, counts = protect(work.generalised(), work.policy, runner)
        # The same extract and settings give the same pseudonyms, so a retry gives the same bytes.
        settings = work.policy.digest("input", "release", "attributes")
        table, behind = to_table(candidate, work.home.keyed("pseudonyms", f"{work.extract} {settings}"))
        total = counts["generalised_rows"]
        refusal = too_little_kept(total - counts["suppressed_rows"], total, work.policy.gate, "Suppression")
        refusal = refusal or _too_much_withheld(counts, work.policy)
        return Built(table, counts, {"behind": behind.to_frame()}, refusal, too_little=bool(refusal))

    def read_back(self, work: Workspace) -> Generalised:
        table, behind = work.load(CANDIDATE, "candidate"), work.load(CANDIDATE, "behind")["person"]
        return from_table(table, behind, work.policy.sensitive_column)

    def memory(self, work: Workspace) -> pl.DataFrame:
        table, behind = work.load(CANDIDATE, "candidate"), work.load(CANDIDATE, "behind")["person"]
        return table.with_columns(behind.gather(table["uid"].rle_id()))

    def summary(self, policy: Policy) -> str:
        release = policy.release
        removed = ", rare visits removed" if release.suppress else ""
        return f"{self._places(policy)}, by {release.time_precision}, {_PSEUDONYMS[release.pseudonyms][0]}{removed}"

    def columns(self, policy: Policy) -> dict[str, str]:
        return {
            "uid": f"A random pseudonym, new {_PSEUDONYMS[policy.release.pseudonyms][1]}.",
            "datetime": describe_time(policy, "the visit's"),
            **self._place_columns(policy),
            **{name: _describe_attribute(attribute, policy) for name, attribute in policy.attributes.items()},
        }

    def methods(self, policy: Policy) -> tuple[str, str]:
        gate, holds = policy.gate, "It has one row for each pseudonym, place and time bucket."
        if policy.release.suppress:
            holds += " Rare visits were removed, so counts are too low, most of all in quiet places and hours."
        mean = f" The average risk over people is at most {gate.max_mean_risk}." if gate.max_mean_risk else ""
        return holds, (
            f"Someone who knows {gate.knowledge_length} facts about the visits under one of a person's pseudonyms "
            f"cannot narrow them to fewer than {gate.crowd} people. The facts may be any mix of these: a visit's "
            "place, or its place and time; each visit of a sequence; how often a place was visited, as a count, a "
            f"share of all visits or a proportion of the top place's; and that a place is one of the top two.{mean}"
        )

    def _places(self, policy: Policy) -> str:
        return describe_places(policy)

    def _place_columns(self, policy: Policy) -> dict[str, str]:
        return describe_place(policy)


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


def _describe_attribute(attribute: Attribute, policy: Policy) -> str:
    coarsened = ", in bands" if attribute.bands else ", in broader groups" if attribute.hierarchy else ""
    withheld = ", or if it is withheld" if attribute.sensitive and policy.release.suppress else ""
    return f'One value for each person{coarsened}; "unknown" if they have none or several{withheld}.'


FORM = Trajectories()
