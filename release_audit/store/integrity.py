"""Checks that a home's memory is whole. One that has forgotten a release would pass what it should block."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl

from release_audit.core.errors import HomeError
from release_audit.core.periods import shown
from release_audit.forms import form_named
from release_audit.forms.values import Shows
from release_audit.store.dossier import CANDIDATE, Dossier
from release_audit.store.files import sha256_of
from release_audit.store.home import MANIFEST, Home
from release_audit.store.ledger import Ledger, Published, Releases
from release_audit.store.memory import amended_memory, is_memory_of, memory_of, people_in, published_table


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
            if (amended := amended_memory(home, release)).exists() and sha256_of(amended) == release.memory_sha256:
                amended.replace(memory_of(home, release))  # An erasure was killed just before this.
            if (completed := _completed(home, release)) != release:
                ledger.record("amendment", folder, completed)
                releases[folder] = completed
    return releases


def check_secret(home: Home, releases: Releases, keys: Callable[[], pl.Series]) -> None:
    """Without a fingerprint or a seal, only the people with these `keys` can show that the secret is the original."""
    if home.secret_trusted:
        return
    if (memories := _memories(home, releases.values())) and not _knows(memories, keys()):
        raise HomeError(
            f"Nobody in this extract is in an earlier release of {home.root}, and nothing else shows that its "
            "secret.key is the original. Restore the key or, if it is, run `release-audit init --trust-secret`."
        )
    home.trust_secret()


def frozen_table(home: Home, releases: Releases, name: str, keys: pl.Series) -> pl.DataFrame | None:
    """The table that a form has frozen, if any. It must have everyone among the `keys` who was published by it."""
    path = home.frozen(name)
    newcomers = keys.filter(~keys.is_in(people_in(path).implode())) if path.exists() else keys
    if _knows(_memories(home, (each for each in releases.values() if each.frozen == name)), newcomers):
        raise HomeError(
            f"{path} is missing, or lacks people whose rectangles are published. New partitions could be "
            "intersected with the old. Restore it."
        )
    return pl.read_parquet(path.read_bytes()) if path.exists() else None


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
    dossiers = (Dossier(home, each.extract) for each in releases.values())
    sealed = [dossier for dossier in dossiers if dossier.record_path(CANDIDATE).exists()]
    if any(dossier.read(CANDIDATE) is None for dossier in sealed):
        raise home.wrong_secret()
    if sealed:
        home.trust_secret()


def _completed(home: Home, release: Published) -> Published:
    """With what a version 1 ledger lacks. Its period was the whole of the extract's, whatever was published."""
    if not release.spans and (table := published_table(home, release)) is not None:
        buckets = table.select(pl.col("datetime").unique()).collect().to_series()
        release = release.within(shown(buckets, release.release.time_precision))
    for path in [] if release.memory_sha256 else _memories(home, [release]):
        if is_memory_of(home, release, path.read_bytes()):
            release = release.model_copy(update={"memory_sha256": sha256_of(path)})
    return release


def _memories(home: Home, releases: Iterable[Published]) -> list[Path]:
    """Newest first. Density keeps none, though its extract may have one from another release."""
    kept = (each for each in releases if Shows.NOISY_COUNTS not in form_named(each.release.form).shows)
    return [path for each in kept if (path := memory_of(home, each)).exists()][::-1]


def _knows(memories: list[Path], people: pl.Series) -> bool:
    return len(people) > 0 and any(people.is_in(people_in(path).implode()).any() for path in memories)
