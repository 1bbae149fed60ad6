"""The attacker who intersects a person's rectangles, in this release and in earlier ones."""

import polars as pl

from release_audit.attackers.results import Result
from release_audit.attackers.trial import Attacker, Trial, showing
from release_audit.engine.arrays import gather
from release_audit.forms.form import Shows
from release_audit.gate.history import recall
from release_audit.places import EDGES


def attack(trial: Trial) -> Result:
    from release_audit.cloaking.intersection import intersect
    from release_audit.forms.cloaked import levels_of, odds_of

    candidate, places = trial.candidate, trial.candidate.visits.places.tally[0]
    held = (
        candidate.places["place"]
        .struct.unnest()[places.item]
        .with_columns(candidate.people.gather(gather(places.person, places.profile_of_items())))
    )
    tables = [held.with_columns(level=levels_of(trial.work, held), new=True)]
    for other in ATTACKER.recalls(trial.history()):
        before = recall(trial.work, other).filter(pl.col("person").is_in(candidate.people.implode()))
        tables.append(before.select(*EDGES, "person", level="promised", new=False).unique())
    worst = intersect(pl.concat(tables), odds_of(trial.policy))
    promised, broken = worst.filter(pl.col("level") < 1), int(worst["broken"].sum())
    figures = {"people": len(worst), "people_exposed": broken, "earlier_releases": len(tables) - 1}
    if promised.is_empty():
        return Result.of(True, "No rectangle that is left carries a promise.", "probability", 0, 1, **figures)
    nearest = promised.sort("broken", pl.col("probability") / pl.col("level")).row(-1, named=True)
    fewest = promised.select(pl.min("cells_left")).item()
    finding = "Someone who intersects a person's rectangles " + (
        f"locates {broken:,} of {len(worst):,} people more closely than was promised, down to {fewest:g} "
        if broken
        else f"locates nobody more closely than was promised, and is left with at least {fewest:g} "
    )
    finding += "cell." if fewest == 1 else "cells."
    return Result.of(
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
