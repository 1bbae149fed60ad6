"""Checks that a home's memory is whole. One that has forgotten a release would pass what it should block."""

import json
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from release_audit.core.errors import HomeError
from release_audit.core.periods import common, shown
from release_audit.forms import form_named
from release_audit.forms.form import Shows
from release_audit.gate.history import RELEASED, Releases, is_memory_of, published_table
from release_audit.gate.manifest import MANIFEST
from release_audit.settings import Policy
from release_audit.store.files import sha256_of
from release_audit.store.home import Home
from release_audit.store.ledger import Ledger, Published
from release_audit.workspace import CANDIDATE, Workspace

_SEALED = f"{CANDIDATE}.record.json"


def check_home(home: Home, ledger: Ledger) -> Releases:
    """Refuse a ledger or a secret that does not fit the rest of the home. Returns the releases, brought up to date."""
    with ledger.lock:
        releases = ledger.releases()
        if (unknown := _unknown_folders(home, releases)) or ledger.has_lost_entries():
            lacks = f"does not know {', '.join(unknown)} in {home.published}" if unknown else "has lost entries"
            raise HomeError(
                f"The ledger {home.ledger} {lacks}, so past releases and spending are unknown. It may be an old "
                "backup. Restore private/ as it was after the latest release."
            )
        if not home.secret_trusted:
            _check_seals(home, releases)
        for folder, release in releases.items():
            if (completed := _completed(home, release)) != release:
                ledger.amend_release(completed)
                releases[folder] = completed._replace(
                    start_utc=completed.covered[0][0], end_utc=completed.covered[-1][1]
                )
    return releases


def check_people(work: Workspace, releases: Releases) -> None:
    """Refuse to go on if the home would not recognise this extract's people, or would draw their partitions again."""
    home, release = work.home, work.policy.release
    if not home.secret_trusted:
        memories = _memories(home, releases.values())
        if memories and not _knows(memories, work.person_keys()):
            raise HomeError(
                f"Nobody in this extract is in an earlier release of {home.root}, and nothing else shows that its "
                "secret.key is the original. Restore the key or, if it is, run `release-audit init --trust-secret`."
            )
        home.trust_secret()
    if _is_frozen(release.form, release.partitioning) and "south" not in work.validated():
        path, people = home.partitions(release), work.person_keys()
        alike = [
            other
            for other in releases.values()
            if _is_frozen(other.release.form, other.release.partitioning) and home.partitions(other.release) == path
        ]
        if path.exists():
            people = people.filter(~people.is_in(_people_in(path).implode()))
        if _knows(_memories(home, alike), people):
            raise HomeError(
                f"{path} is missing, or lacks people whose rectangles are published. New partitions could be "
                "intersected with the old. Restore it."
            )


def _is_frozen(form: str, partitioning: str) -> bool:
    return Shows.RECTANGLES in form_named(form).shows and partitioning != "crp"


def _unknown_folders(home: Home, releases: Releases) -> list[str]:
    """What looks like a release in published/, and is neither one on record nor a copy of one."""
    folders = {path.parent for like in (f"**/{MANIFEST}", "*/data.parquet") for path in home.published.glob(like)}
    digests = {release.candidate_sha256 for release in releases.values()}
    names = {str(folder.relative_to(home.published)): folder for folder in folders}
    return sorted(
        name
        for name, folder in names.items()
        if name not in releases and not name.startswith(".") and not _may_stay(folder, digests)
    )


def _may_stay(folder: Path, digests: set[str]) -> bool:
    try:
        ours = json.loads((folder / MANIFEST).read_bytes()).get("release_audit")
        return ours is None or ours["candidate_sha256"] in digests
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False


def _check_seals(home: Home, releases: Releases) -> None:
    """Test a secret without a fingerprint on what it sealed. After a purge nothing is left, and people must tell."""
    sealed = {each.extract for each in releases.values() if (home.private / each.extract / _SEALED).exists()}
    if any(Workspace(home, extract, Policy()).read_record(CANDIDATE) is None for extract in sealed):
        raise home.wrong_secret()
    if sealed:
        home.trust_secret()


def _completed(home: Home, release: Published) -> Published:
    """With what a version 1 ledger lacks. Its period was the whole of the extract's, whatever was published."""
    if not release.spans and (table := published_table(home, release)) is not None:
        buckets = table.select(pl.col("datetime").unique()).collect().to_series()
        release = release._replace(spans=common(release.covered, shown(buckets, release.release.time_precision)))
    for path in [] if release.memory_sha256 else _memories(home, [release]):
        if is_memory_of(home, release, path.read_bytes()):
            release = release._replace(memory_sha256=sha256_of(path))
    return release


def _memories(home: Home, releases: Iterable[Published]) -> list[Path]:
    """Newest first. Density keeps none, though its extract may have one from another release."""
    kept = (each for each in releases if Shows.NOISY_COUNTS not in form_named(each.release.form).shows)
    return [path for each in kept if (path := home.private / each.extract / RELEASED).exists()][::-1]


def _knows(memories: list[Path], people: pl.Series) -> bool:
    return len(people) > 0 and any(people.is_in(_people_in(path).implode()).any() for path in memories)


def _people_in(path: Path) -> pl.Series:
    try:
        return pl.read_parquet(path.read_bytes(), columns=["person"]).to_series().unique()
    except pl.exceptions.PolarsError:
        raise HomeError(f"{path} is damaged. Restore it.") from None
