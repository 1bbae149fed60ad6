"""What a home keeps of each release, so that the next one can be linked to it and checked against it."""

import hashlib
import re

import polars as pl

from release_audit.core.errors import GateError
from release_audit.core.periods import Span, common, from_text
from release_audit.places import number_among
from release_audit.store.files import flush, replacing, sha256_of, write_whole
from release_audit.store.home import Home
from release_audit.store.ledger import Published
from release_audit.workspace import CANDIDATE, Workspace

Releases = dict[str, Published]  # as `Ledger.releases` gives them

RELEASED = "released.parquet"


def before(releases: Releases, folder: str) -> list[Published]:
    """The releases before the one in this folder, or all of them; oldest first."""
    return list(releases.values())[: list(releases).index(folder) if folder in releases else None]


def keep_release(work: Workspace, folder: str) -> str | None:
    """Store the report as it stands, and what later audits need, with a keyed hash for each id. Returns its digest."""
    if (report := work.folder / "report.html").exists():  # A later audit of this extract replaces it.
        write_whole(work.folder / f"report-on-{folder}.html", report.read_bytes())
    if (table := work.form.memory(work)) is None:
        return None
    with replacing(work.folder / RELEASED) as partial:
        table.with_columns(work.person_keys().gather(table["person"])).write_parquet(partial)
        flush(partial)
    return sha256_of(work.folder / RELEASED)


def published_table(home: Home, release: Published) -> pl.LazyFrame | None:
    """The table that was published, if the home still has those very bytes."""
    for path in (
        home.published / release.folder / "data.parquet",
        home.private / release.extract / "candidate.parquet",
    ):
        if path.is_file() and hashlib.sha256(content := path.read_bytes()).hexdigest() == release.candidate_sha256:
            return pl.scan_parquet(content)
    return None


def is_memory_of(home: Home, release: Published, content: bytes) -> bool:
    """Whether this is what was kept of a release: by its digest or, if none was recorded, by the published table."""
    if release.memory_sha256:
        return hashlib.sha256(content).hexdigest() == release.memory_sha256
    try:
        memory = pl.read_parquet(content)
    except pl.exceptions.PolarsError:
        return False
    if (published := published_table(home, release)) is None:
        return True
    if "uid" in (table := published.collect()):
        return memory.drop("person", "promised", strict=False).equals(table)
    return "datetime" in memory and table["datetime"].is_in(memory["datetime"].unique().implode()).all()


def recall(work: Workspace, release: Published) -> pl.DataFrame:
    """What was kept of a release, with its people numbered as in this extract, or beyond if they are not in it."""
    path = work.home.private / release.extract / RELEASED
    if not path.exists():
        raise GateError(
            f"{path} is missing, so this cannot be checked against that release. Restore it, unless this extract is "
            "already published: `purge` keeps only what later releases need."
        )
    if not is_memory_of(work.home, release, content := path.read_bytes()):
        raise GateError(f"{path} has changed, so this cannot be checked against that release. Restore it.")
    table = pl.read_parquet(content)
    run = table["person"].rle_id()
    people = table["person"].filter(run.diff().fill_null(1) > 0)
    return table.with_columns(person=number_among(people, work.person_keys()).gather(run))


def covered(work: Workspace) -> list[Span]:
    """The time that the candidate covers."""
    facts = work.facts(CANDIDATE)
    return from_text(facts.get("spans_utc") or [facts["period_utc"]])


def overlapping(work: Workspace, releases: Releases, folder: str, *spans: Span) -> list[str]:
    """The earlier releases that cover some of this time, where that matters."""
    exempt = work.policy.release.form if work.form.may_overlap_itself else None
    return [
        other.folder
        for other in before(releases, folder)
        if common(spans, other.covered) and other.release.form != exempt
    ]


def overlap_objections(work: Workspace, releases: Releases, folder: str, overlaps: list[str]) -> list[str]:
    """A written reason allows one release, for good, and no other."""
    if not overlaps:
        return []
    remedy = "give a written reason as [gate] allow_overlap"
    if reason := work.policy.gate.allow_overlap:
        used = [other.folder for other in releases.values() if _words(other.overlap_reason or "") == _words(reason)]
        if not used or (folder in releases and releases[folder].overlap_reason):
            return []
        remedy = f"give a new reason as [gate] allow_overlap: the present one was used for {used[0]}"
    return [
        f"Its period overlaps that of {', '.join(overlaps)}, and releases can be intersected. Narrow it with "
        f"[release] start and days, or {remedy}."
    ]


def _words(reason: str) -> list[str]:
    return re.findall(r"\w+", reason.casefold())


def republishing(releases: Releases, folder: str, candidate_sha256: str) -> list[str]:
    if folder in releases and releases[folder].candidate_sha256 != candidate_sha256:
        return ["This extract is already published in another form, and the two could be combined."]
    return []
