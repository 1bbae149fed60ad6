"""The steps from an extract to its candidate. Each returns facts that hold no person's data."""

from release_audit.core.periods import Span, as_text, common, shown, visited
from release_audit.engine.shards import Runner
from release_audit.forms.form import Built
from release_audit.gate.integrity import check_home, check_people
from release_audit.ingest.validate import validate_rows
from release_audit.policy.promises import check_given
from release_audit.store.files import replacing
from release_audit.store.ledger import Ledger
from release_audit.workspace import CANDIDATE, Record, Workspace


def ingest(work: Workspace) -> Record:
    check_home(work.home, Ledger(work.home))
    check_given(work.whole_policy)
    work.form.check(work)
    raw = work.raw(keep=True)
    return {"rows": len(raw), "files": raw["part"].max()}


def validate(work: Workspace) -> Record:
    visits, ids, quarantine, counts = validate_rows(work.raw(keep=False), work.policy, work.locations, work.form.faults)
    with replacing(work.folder / "quarantine.csv") as partial:
        quarantine.write_csv(partial)
    reasons = dict(quarantine["reason"].value_counts().sort("reason").rows())
    work.save("validated_trajectories", {"input": counts | {"quarantine_reasons": reasons}}, validated=visits, ids=ids)
    return counts | {"quarantine_reasons": reasons}


def find_places(work: Workspace) -> Record:
    check_people(work, check_home(work.home, Ledger(work.home)))
    place, places, private = work.form.place(work)
    work.save("places", {"left_out": place.null_count()}, placed=place.to_frame("place"), places=places, **private)
    return {"rows": len(place), "places": len(places), "left_out": place.null_count()}


def build_candidate(work: Workspace, ledger: Ledger, runner: Runner) -> Record:
    check_home(work.home, ledger)
    built = work.form.build(work, ledger, runner)
    spans = as_text(_covered(work, built))
    facts = {
        "input": work.facts("validated_trajectories")["input"] | {"left_out": work.facts("places")["left_out"]},
        "candidate": built.counts,
        "refusal": built.refusal,
        "too_little": built.too_little,
        "folder": built.folder or work.extract,
        "period_utc": [spans[0][0], spans[-1][1]],
        "spans_utc": spans,
    }
    work.save(CANDIDATE, facts, candidate=built.table, **built.private)
    return built.counts


def _covered(work: Workspace, built: Built) -> list[Span]:
    if built.period_utc:
        return [built.period_utc]
    spans = visited(work.validated()["datetime"])
    if "datetime" not in built.table or built.table.is_empty():
        return spans
    return common(spans, shown(built.table["datetime"], work.policy.release.time_precision)) or spans
