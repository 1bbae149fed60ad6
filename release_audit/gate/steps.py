"""The steps from an extract to its candidate. Each stores a value, and returns facts that hold no person's data."""

from functools import cache, partial
from typing import NamedTuple

import polars as pl

from release_audit.attackers.candidate import Candidate, spans_of
from release_audit.core.errors import GateError, InputError
from release_audit.core.keys import trip_keys
from release_audit.core.periods import as_text, from_text
from release_audit.engine.shards import Runner
from release_audit.forms.form import ExactForm, PrivateForm
from release_audit.forms.values import Earlier, Extract, Placed, Shows
from release_audit.gate import private
from release_audit.gate.approval import is_required
from release_audit.gate.case import Case
from release_audit.gate.correction import check_correction
from release_audit.gate.overlap import before
from release_audit.ingest.catalogue import catalogue_in, own_catalogue, read_catalogue
from release_audit.ingest.read import read_extract
from release_audit.ingest.steps import Travel
from release_audit.ingest.validate import Validated, validate_rows
from release_audit.places import Locations, has_rectangles
from release_audit.places.sensitive import check_ids
from release_audit.policy.promises import check_given
from release_audit.settings import Policy
from release_audit.store.dossier import CANDIDATE, Record
from release_audit.store.erased import erased_by
from release_audit.store.extracts import part_paths, read_parts
from release_audit.store.files import replacing
from release_audit.store.integrity import check_home, check_secret, frozen_table
from release_audit.store.memory import history_of, keep, recognised_keys

VALIDATED, PLACES = "validated_trajectories", "places"
ERASED_SINCE = "People have been erased since this extract was read. Audit it again from the start."


class Erasures(NamedTuple):
    known: int = 0  # how many there had been when the extract was read
    latest: int = 0  # the number of the last that took anyone out of it
    rows: int = 0


def read(case: Case) -> Record:
    """The rows are not copied to disk, but read from the extract and checked against its key."""
    check_correction(case, check_home(case.home, case.ledger))
    is_required(case, [])  # If that cannot be told, it is better known before anything is charged.
    check_given(case.given)
    case.form.check(case.policy)
    check_ids(case.policy.inference, catalogue := read_catalogue(case.policy.release))
    if isinstance(case.form, PrivateForm):
        private.check(case, catalogue)
    (raw := case.once("raw", None, list[pl.DataFrame]))[:] = [_read(case)]
    return {"rows": len(raw[0]), "files": raw[0]["part"].max()}


def validate(case: Case) -> Record:
    extract, (_, ids, quarantine, counts, trips), erasures = validated(case)
    with replacing(case.dossier.folder / "quarantine.csv") as partial_file:
        quarantine.write_csv(partial_file)
    facts = counts | {"quarantine_reasons": dict(quarantine["reason"].value_counts().sort("reason").rows())}
    if erasures.rows:
        facts |= {"rows": counts["rows"] + erasures.rows, "erased": erasures.rows}
    own = {} if trips is None else {"trips": trips}
    if extract.locations and not extract.locations.public:
        own["locations"] = extract.locations.details.hstack(extract.locations.table["lat", "lng"])
    case.dossier.save(
        VALIDATED, {"input": facts, "erasures": erasures}, {"validated": extract.visits, "ids": ids, **own}
    )
    case.once("extract", VALIDATED, lambda: _extract(case, extract.visits, trips, extract.ids, extract.locations))
    return facts


def validated(case: Case) -> tuple[Extract, Validated, Erasures]:
    """Stores nothing."""
    held = case.once("raw", None, list[pl.DataFrame])
    raw, erasures = _without_erased(case, held.pop() if held else _read(case))
    locations = read_catalogue(case.policy.release) or (catalogue_in(raw) if case.policy.own_places else None)
    found = validate_rows(raw, case.policy, locations, case.form.faults)
    return _extract(case, found.visits, found.trips, found.ids["uid"], locations, stored=False), found, erasures


def _without_erased(case: Case, raw: pl.DataFrame) -> tuple[pl.DataFrame, Erasures]:
    if not (acts := case.ledger.acts("erasure")):
        return raw, Erasures()
    if (uid := raw["uid"] if "uid" in raw else _riders(case)) is None:
        return raw, Erasures(len(acts))
    numbers = erased_by(case.home, acts, uid)
    if not numbers.has_nulls():
        raise InputError("Everyone in this extract has been erased.")
    return raw.filter(numbers.is_null()), Erasures(len(acts), max(numbers.drop_nulls(), default=0), numbers.count())


def _riders(case: Case) -> pl.Series | None:
    """Where the unit is the trip, a table's riders are read only to leave out the erased. It may have none."""
    try:
        return _read(case, case.policy.with_input(unit="person"))["uid"]
    except InputError as error:
        if str(error).count("No column is named like"):
            return None
        raise


def erasures_in(case: Case, step: str) -> Erasures:
    return Erasures(*case.dossier.facts(step).get("erasures", ()))


def is_built(case: Case) -> bool:
    """Whether there is a candidate under this policy, from which all who are erased were left out."""
    try:
        return erasures_in(case, CANDIDATE).known == len(case.ledger.acts("erasure"))
    except GateError:
        return False


def place(case: Case) -> Record:
    extract, releases = extract_of(case), check_home(case.home, case.ledger)
    check_secret(case.home, releases, extract.person_keys)
    name = None if has_rectangles(extract.visits) else case.form.freezes(case.policy.release)
    frozen = frozen_table(case.home, releases, name, extract.person_keys()) if name else None
    is_private = isinstance(case.form, PrivateForm)
    placed = private.place(case, extract) if is_private else case.form.place(extract, case.policy, frozen)
    is_kept = not case.dossier.trial
    if is_kept and name and placed.frozen is not None and (frozen is None or len(placed.frozen) > len(frozen)):
        keep(case.home.frozen(name), placed.frozen)
    left_out = {"left_out": placed.place.null_count()}
    case.dossier.save(
        PLACES,
        left_out | {"erasures": erasures_in(case, VALIDATED)},
        {"placed": placed.place.to_frame("place"), "places": placed.places, **placed.private},
    )
    case.once("placed", PLACES, lambda: placed)
    return {"rows": len(placed.place), "places": len(placed.places), **left_out}


def build(case: Case, runner: Runner) -> Record:
    releases, placed = check_home(case.home, case.ledger), placed_of(case)
    if {erasures_in(case, step).known for step in (VALIDATED, PLACES)} != {len(case.ledger.acts("erasure"))}:
        raise GateError(ERASED_SINCE)
    if isinstance(case.form, ExactForm):
        history = history_of(case.home, before(releases, case.extract), placed.extract.person_keys)
        built = case.form.build(placed, history, runner)
        facts: Record = {
            "folder": case.extract,
            "charge": None,
            "too_little": True,
            "spans": spans_of(built.table, placed),
        }
    else:
        built, facts = private.build(case, placed, trial=case.dossier.trial)
    facts |= {
        "input": case.dossier.facts(VALIDATED)["input"] | {"left_out": case.dossier.facts(PLACES)["left_out"]},
        "candidate": built.counts | {"rows": len(built.table)},
        "refusal": built.refusal,
        "erasures": erasures_in(case, VALIDATED),
        "spans": as_text(facts["spans"]),
    }
    case.dossier.save(CANDIDATE, facts, {**built.private, "candidate": built.table})
    return dict(facts["candidate"])


def extract_of(case: Case) -> Extract:
    def load() -> Extract:
        tables = case.dossier.tables(VALIDATED)
        own = own_catalogue(tables["locations"]) if "locations" in tables else None
        locations = own or read_catalogue(case.policy.release)
        return _extract(case, tables["validated"], tables.get("trips"), tables["ids"]["uid"], locations)

    return case.once("extract", VALIDATED, load)


def placed_of(case: Case) -> Placed:
    def load() -> Placed:
        extract, tables = extract_of(case), case.dossier.tables(PLACES)
        geography = case.form.geography(case.policy, extract.locations)
        return Placed(extract, case.policy, geography, tables.pop("placed")["place"], tables.pop("places"), tables)

    return case.once("placed", PLACES, load)


def candidate_of(case: Case) -> Candidate:
    """Always from its stored bytes: the attackers must see it as it was written, not as it was meant."""

    def load() -> Candidate:
        facts, placed = case.dossier.facts(CANDIDATE), placed_of(case)
        is_drawn = facts["charge"] or facts.get("trial")
        return Candidate(
            read=lambda n_rows=None: pl.read_parquet(case.dossier.content(CANDIDATE, "candidate"), n_rows=n_rows),
            private=case.dossier.tables(CANDIDATE, without="candidate"),
            source=placed,
            shows=case.form.shows,
            spans=from_text(facts["spans"]),
            mechanism=private.mechanism_of(case, placed.extract.locations) if is_drawn else None,
        )

    return case.once("candidate", CANDIDATE, load)


def history_before(case: Case) -> list[Earlier]:
    """The releases before the candidate, as they stood when its first attacker ran."""

    def load() -> list[Earlier]:
        releases = before(case.ledger.releases(), case.dossier.facts(CANDIDATE)["folder"])
        return history_of(case.home, releases, lambda: extract_of(case).person_keys())

    return case.once("history", CANDIDATE, load)


def _read(case: Case, policy: Policy | None = None) -> pl.DataFrame:
    parts, paths = read_parts(case.home, case.extract), part_paths(case.home, case.extract)
    return read_extract(parts, policy or case.policy, Shows.RECTANGLES in case.form.shows, paths)


def _extract(
    case: Case,
    visits: pl.DataFrame,
    trips: pl.DataFrame | None,
    ids: pl.Series,
    locations: Locations | None,
    stored: bool = True,
) -> Extract:
    settings, secret = case.policy.input, case.home.secret()
    keys = partial(recognised_keys, case.home, ids, settings.id_spelling == "exact")
    keys = partial(trip_keys, secret.people(), ids) if settings.unit == "trip" else keys
    reload = partial(case.dossier.table, VALIDATED, "validated") if stored else None
    return Extract(case.extract, Travel(visits, trips, settings, reload), ids, locations, secret, cache(keys))
