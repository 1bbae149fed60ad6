"""What a home keeps of each release, so that the next one can be linked to it and checked against it."""

import hashlib
from collections.abc import Callable
from datetime import datetime

import polars as pl

from release_audit.errors import GateError
from release_audit.gate.attackers.trial import Earlier
from release_audit.gate.ledger import Published
from release_audit.home import Home, replacing, write_whole
from release_audit.places import look_up
from release_audit.policy import Policy
from release_audit.workspace import CANDIDATE, Workspace

Releases = dict[str, Published]  # as `Ledger.releases` gives them


def before(releases: Releases, extract: str) -> list[Published]:
    """The releases before this extract's own, or all of them; oldest first."""
    return list(releases.values())[: list(releases).index(extract) if extract in releases else None]


def keep_release(work: Workspace) -> None:
    """Store the published table with a keyed hash of the id behind each row, and the report on it."""
    table, behind = work.load(CANDIDATE, "candidate"), work.load(CANDIDATE, "behind")["person"]
    keys = _keys(work.home, work.load("validated_trajectories", "ids")["uid"]).gather(behind)
    with replacing(work.folder / "released.parquet") as partial:
        table.with_columns(person=keys.gather(table["uid"].rle_id())).write_parquet(partial)
    if (report := work.folder / "report.html").exists():  # A later audit of this extract replaces it.
        write_whole(work.folder / "report-as-published.html", report.read_bytes())


def last_release(home: Home, releases: Releases, extract: str, load_ids: Callable[[], pl.Series]) -> Earlier | None:
    """The latest earlier release, with its people numbered by their place among this extract's ids."""
    if not (earlier := before(releases, extract)):
        return None
    path = home.private / earlier[-1].extract / "released.parquet"
    if not path.exists():
        raise GateError(f"{path} is missing, so this release cannot be checked against that one. Restore it.")
    table, ids = pl.read_parquet(path.read_bytes()), load_ids()
    newcomer = table["person"].rank("dense") + len(ids)
    person = look_up(table["person"], _keys(home, ids)).fill_null(newcomer).cast(pl.UInt32)
    return Earlier(earlier[-1].extract, table.with_columns(person=person), earlier[-1].h3_resolution)


def _keys(home: Home, ids: pl.Series) -> pl.Series:
    secret = home.keyed("people", "")
    return pl.Series(
        [hashlib.blake2b(uid.encode(), key=secret, digest_size=12).digest() for uid in ids.cast(pl.String)]
    )


def objections(
    policy: Policy, releases: Releases, extract: str, period: tuple[datetime, datetime], candidate_sha256: str
) -> tuple[list[str], list[str]]:
    """Why earlier releases rule this one out, and the releases whose periods overlap its own."""
    own, (start, end) = releases.get(extract), period
    overlaps = [other.extract for other in before(releases, extract) if other.start_utc < end and start < other.end_utc]
    reasons = []
    if own and own.candidate_sha256 != candidate_sha256:
        reasons.append("This extract is already published in another form, and the two could be combined.")
    if overlaps and not policy.gate.allow_overlap:
        reasons.append(
            f"Its period overlaps that of {', '.join(overlaps)}, and releases can be intersected. Narrow it with "
            "[release] start and days, or give a written reason as [gate] allow_overlap."
        )
    return reasons, overlaps
