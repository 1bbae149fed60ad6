"""Takes a release out of published/ for good. It stays in the ledger, and in later audits, since copies exist."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from release_audit.core.errors import InputError
from release_audit.store.acts import Act, Signed
from release_audit.store.files import flush
from release_audit.store.home import MANIFEST, Home
from release_audit.store.integrity import check_home
from release_audit.store.ledger import Ledger, Published, Releases


class Withdrawn(NamedTuple):
    act: Act  # the first, if it has been asked for before
    copies: list[Path]  # that someone made within published/, or that a link there led to


def release_named(releases: Releases, name: str) -> Published:
    """By its folder's name or path, or by the key of an extract that has no other release."""
    found = [each for each in releases.values() if Path(name).name in (each.folder, each.extract)]
    if len(found) != 1:
        raise InputError(f"{name} does not name one release of this home. `release-audit history` lists them.")
    return found[0]


def retired(releases: Releases, acts: list[Act]) -> dict[str, str]:
    """The releases that never return to published/, each with what became of it."""
    replaced = {each.supersedes: f"superseded by {each.folder}" for each in releases.values() if each.supersedes}
    return replaced | {act.folder: f"withdrawn {act.told}" for act in acts if act.kind == "withdrawal" and act.folder}


def fate_of(copy: Path, ledger: Ledger) -> str | None:
    """What became of the release that a folder's manifest names, unless it stands."""
    return retired(ledger.releases(), ledger.acts()).get(_name_in(copy) or "")


def withdraw(home: Home, ledger: Ledger, name: str, signed: Signed) -> Withdrawn:
    """It waits for no run: the publisher looks for a withdrawal under the same lock."""
    if not signed.reason:
        raise InputError("A withdrawal needs a reason.")
    with ledger.lock:
        release = release_named(releases := check_home(home, ledger), name)
        act = next((act for act in ledger.acts("withdrawal") if act.folder == release.folder), None)
        if act is None:  # The record comes first, so that nothing can restore what a kill leaves half done.
            about = release.model_dump(include={"extract", "folder", "candidate_sha256", "policy_sha256"})
            ledger.enact(act := Act(kind="withdrawal", **signed._asdict(), **about))
        folder = home.published / release.folder
        linked = [folder.resolve()] if folder.is_symlink() else []
        for each in filter(None, (release.supersedes, release.folder)):
            take_out(home, releases[each])
    return Withdrawn(act, linked + _copies(home, release))


def remains_of(home: Home, release: Published) -> list[Path]:
    """Its folder in published/, and what an unfinished move in or out has left of it."""
    hidden = (home.published / f".{release.folder}.{end}" for end in ("removed", "partial"))
    paths = (home.published / release.folder, *hidden, home.staging(release.extract, release.folder))
    return [path for path in paths if path.exists() or path.is_symlink()]


def take_out(home: Home, release: Published) -> None:
    """The folder leaves whole, under a hidden name, and is then deleted."""
    folder = home.published / release.folder
    for path in reversed(remains_of(home, release)):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        else:
            shutil.rmtree(path.rename(path.with_name(f".{path.name}.removed")) if path == folder else path)
        flush(path.parent)


def _copies(home: Home, release: Published) -> list[Path]:
    folders = (manifest.parent for manifest in home.published.glob(f"**/{MANIFEST}"))
    return sorted(folder for folder in folders if _name_in(folder) == release.folder)


def _name_in(folder: Path) -> str | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads((folder / MANIFEST).read_bytes())["name"])
    return None
