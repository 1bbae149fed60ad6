"""Deletes a home's person-level data, but for what the audits of later releases need."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from release_audit.attackers.registry import ATTACKERS
from release_audit.store.dossier import TRIAL
from release_audit.store.extracts import KEY
from release_audit.store.files import TABLES, tables_in, write_whole
from release_audit.store.home import Home
from release_audit.store.integrity import check_home
from release_audit.store.ledger import Ledger, Releases
from release_audit.store.memory import history_of, memory_of

# Release-audit 0.1 kept no list of the tables that it wrote.
_UNLISTED = re.compile(r"(validated|ids|placed|places|promises|candidate|behind|compared|released)\.parquet")
_PARTITIONS = re.compile(r"partitions-(irp|iip)-[\d.]+-[\d.e-]+\.parquet")
_STAGED = (
    *("data.parquet", "data.csv", "data.geojson", "METHODS.md", "datapackage.json"),
    *("places.csv", "places.geojson", "flows.csv", "load.csv", "map.svg", "bands.csv"),
)


class Purged(NamedTuple):
    files: int
    bytes: int
    kept: list[Path]  # that still hold visits or private places, under keyed hashes of the ids
    linked: list[Path]  # links in the place of our files or folders, which are not followed


def purge(home: Home, ledger: Ledger) -> Purged:
    with home.run_lock():
        releases = check_home(home, ledger)
        kept = {memory_of(home, releases[folder]) for folder in _still_needed(home, releases)}
        kept |= {home.frozen(each.frozen) for each in releases.values() if each.frozen}
        return delete_working_files(home, kept)


def delete_working_files(home: Home, kept: set[Path]) -> Purged:
    """The caller holds the run lock."""
    return _delete([path for path in _written(home) if path not in kept], kept)


def clear_trial(folder: Path) -> None:
    """Leave only the verdict and the report of a dry run."""
    _delete(list(_of_dossier(folder)), set())


def _delete(ours: list[Path], kept: set[Path]) -> Purged:
    sizes = {path: path.stat().st_size for path in ours if path.is_file() and not path.is_symlink()}
    for path in sizes:
        path.unlink()
    for folder in {path.parent for path in sizes if tables_in(path.parent)}:
        left = [name for name in tables_in(folder) if (folder / name).exists()]
        write_whole(folder / TABLES, "\n".join(left).encode())
    linked = sorted(filter(Path.is_symlink, ours))
    return Purged(len(sizes), sum(sizes.values()), sorted(filter(Path.exists, kept)), linked)


def _written(home: Home) -> Iterator[Path]:
    """The working files that we wrote, and the links that stand where a folder of ours would."""
    yield from _tables(home.private, _PARTITIONS)
    for folder in home.private.iterdir():
        if not KEY.fullmatch(folder.name) or not (folder / "source").exists():
            continue
        if folder.is_symlink():
            yield folder
            continue
        yield from _of_dossier(folder)
        if (trial := folder / TRIAL).is_dir():
            yield from [trial] if trial.is_symlink() else _of_dossier(trial)
        for staging in (folder / "staging", *folder.glob("staging-*")):  # The folder stays, as a sign to finish.
            yield from [staging] if staging.is_symlink() else (staging / name for name in _STAGED)


def _of_dossier(folder: Path) -> Iterator[Path]:
    yield from _tables(folder, _UNLISTED)
    # Without their tables, the records of steps and attackers could only mislead.
    yield from folder.glob("*.record.json")


def _tables(folder: Path, unlisted: re.Pattern[str]) -> Iterator[Path]:
    listed = tables_in(folder)
    for path in folder.iterdir():
        name = path.name[1:].removesuffix(".partial") if path.match(".*.partial") else path.name
        if name in listed or unlisted.fullmatch(name):
            yield path


def _still_needed(home: Home, releases: Releases) -> set[str]:
    """What the next release will be checked against, and the latest if a rerun has yet to finish it."""
    history = history_of(home, releases.values())
    histories = [history, history[:-1]] if history and not (home.published / history[-1].folder).exists() else [history]
    return {earlier.folder for each in histories for attacker in ATTACKERS for earlier in attacker.recalls(each)}
