"""The steps from an extract to its candidate. Each returns facts that hold no person's data."""

import polars as pl

from release_audit.attacks.engine.shards import Runner
from release_audit.home import replacing
from release_audit.ingest.validate import period_of, validate_rows
from release_audit.protections.candidate import to_table
from release_audit.protections.generalise import assign_places
from release_audit.protections.suppression import protect
from release_audit.workspace import CANDIDATE, Record, Workspace


def ingest(work: Workspace) -> Record:
    raw = work.raw(keep=True)
    return {"rows": len(raw), "files": raw["part"].max()}


def validate(work: Workspace) -> Record:
    visits, ids, quarantine, counts = validate_rows(work.raw(keep=False), work.policy, work.locations)
    with replacing(work.folder / "quarantine.csv") as partial:
        quarantine.write_csv(partial)
    reasons = dict(quarantine["reason"].value_counts().sort("reason").rows())
    work.save("validated_trajectories", {"input": counts | {"quarantine_reasons": reasons}}, validated=visits, ids=ids)
    return counts | {"quarantine_reasons": reasons}


def find_places(work: Workspace) -> Record:
    placed, places = assign_places(work.validated(), work.policy.release.h3_resolution, work.locations)
    work.save("places", {}, placed=placed.select("place"), places=places)
    return {"rows": len(placed), "places": len(places)}


def build_candidate(work: Workspace, runner: Runner) -> Record:
    candidate, counts = protect(work.generalised(), work.policy, runner)
    # The same extract and settings give the same pseudonyms, so a retry gives the same bytes.
    table, behind = to_table(candidate, work.home.keyed("pseudonyms", f"{work.extract} {work.recipe}"))
    facts = {
        "input": work.facts("validated_trajectories")["input"],
        "candidate": counts,
        "period_utc": [edge.isoformat() for edge in period_of(work.validated())],
    }
    work.save(CANDIDATE, facts, candidate=table, behind=pl.DataFrame(behind))
    return counts
