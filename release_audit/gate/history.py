"""What a home keeps of each release, so that the next one can be linked to it and checked against it."""

from datetime import datetime

import polars as pl

from release_audit.errors import GateError
from release_audit.gate.ledger import Published
from release_audit.home import flush, replacing, write_whole
from release_audit.places import number_among
from release_audit.workspace import Workspace

Releases = dict[str, Published]  # as `Ledger.releases` gives them

RELEASED = "released.parquet"


def before(releases: Releases, folder: str) -> list[Published]:
    """The releases before the one in this folder, or all of them; oldest first."""
    return list(releases.values())[: list(releases).index(folder) if folder in releases else None]


def keep_release(work: Workspace, folder: str) -> None:
    """Store what later audits need, with a keyed hash in place of each id, and the report as it stands."""
    if (table := work.form.memory(work)) is not None:
        with replacing(work.folder / RELEASED) as partial:
            table.with_columns(work.person_keys().gather(table["person"])).write_parquet(partial)
            flush(partial)
    if (report := work.folder / "report.html").exists():  # A later audit of this extract replaces it.
        write_whole(work.folder / f"report-on-{folder}.html", report.read_bytes())


def recall(work: Workspace, release: Published) -> pl.DataFrame:
    """What was kept of a release, with its people numbered as in this extract, or beyond if they are not in it."""
    path = work.home.private / release.extract / RELEASED
    if not path.exists():
        raise GateError(
            f"{path} is missing, so this cannot be checked against that release. Restore it, unless this extract is "
            "already published: `purge` keeps only what later releases need."
        )
    table = pl.read_parquet(path.read_bytes())
    run = table["person"].rle_id()
    people = table["person"].filter(run.diff().fill_null(1) > 0)
    return table.with_columns(person=number_among(people, work.person_keys()).gather(run))


def overlapping(work: Workspace, releases: Releases, folder: str, period: tuple[datetime, datetime]) -> list[str]:
    """The earlier releases whose periods overlap this one's, where that matters."""
    (start, end), exempt = period, work.policy.release.form if work.form.may_overlap_itself else None
    return [
        other.folder
        for other in before(releases, folder)
        if other.start_utc < end and start < other.end_utc and other.release.form != exempt
    ]


def overlap_objections(work: Workspace, overlaps: list[str]) -> list[str]:
    if not overlaps or work.policy.gate.allow_overlap:
        return []
    return [
        f"Its period overlaps that of {', '.join(overlaps)}, and releases can be intersected. Narrow it with "
        "[release] start and days, or give a written reason as [gate] allow_overlap."
    ]


def republishing(releases: Releases, folder: str, candidate_sha256: str) -> list[str]:
    if folder in releases and releases[folder].candidate_sha256 != candidate_sha256:
        return ["This extract is already published in another form, and the two could be combined."]
    return []
