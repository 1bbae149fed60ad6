"""The attacker who intersects a person's rectangles, in this release and in earlier ones."""

import polars as pl

from release_audit.attackers.attacker import Attacker
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Result
from release_audit.engine.arrays import gather
from release_audit.engine.shards import Runner
from release_audit.forms.values import History, Shows, showing
from release_audit.places import EDGES, as_published


class Intersection(Result):
    people_exposed: int
    people: int
    earlier_releases: int
    fewest_cells: float | None = None


def attack(candidate: Candidate, history: History, runner: Runner) -> Result:
    from release_audit.cloaking.intersection import intersect
    from release_audit.cloaking.settings import Cloaking
    from release_audit.forms.cloaked import odds_of

    traces, places, release = candidate.traces, candidate.traces.visits.places.tally[0], candidate.policy.release
    assert isinstance(release, Cloaking)
    person = traces.people.gather(gather(places.person, places.profile_of_items()))
    held = as_published(traces.places).select(EDGES)[places.item].with_columns(person)
    tables = [held.with_columns(level=candidate.promised(held), new=True)]
    for other in ATTACKER.recalls(history):
        before = other.recall().filter(pl.col("person").is_in(traces.people.implode()))
        tables.append(before.select(*EDGES, "person", level="promised", new=False).unique())
    worst = intersect(pl.concat(tables), odds_of(release))
    promised, broken = worst.filter(pl.col("level") < 1), int(worst["broken"].sum())
    figures = {"people": len(worst), "people_exposed": broken, "earlier_releases": len(tables) - 1}
    if promised.is_empty():
        return Intersection.of(True, "No rectangle that is left carries a promise.", "probability", 0, 1, **figures)
    nearest = promised.sort("broken", pl.col("probability") / pl.col("level")).row(-1, named=True)
    fewest = promised.select(pl.min("cells_left")).item()
    finding = "Someone who intersects a person's rectangles " + (
        f"locates {broken:,} of {len(worst):,} people more closely than was promised, down to {fewest:g} "
        if broken
        else f"locates nobody more closely than was promised, and is left with at least {fewest:g} "
    )
    finding += "cell." if fewest == 1 else "cells."
    return Intersection.of(
        not broken, finding, "probability", nearest["probability"], nearest["level"], fewest_cells=fewest, **figures
    )


ATTACKER = Attacker(
    "intersection_risk",
    "Inference",
    "Intersects a person's rectangles, in this release and in earlier ones.",
    attack,
    needs=(Shows.RECTANGLES,),
    recalls=lambda history: showing(Shows.RECTANGLES, history),
)
