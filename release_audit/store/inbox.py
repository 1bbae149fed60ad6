"""Finds the extracts in inbox/ that are complete."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from release_audit.core.errors import HomeError, InputError
from release_audit.ingest.folders import is_data, is_unfinished, parts_of
from release_audit.store.extracts import KEY, present_key, register, source_of
from release_audit.store.files import write_whole
from release_audit.store.home import Home


def complete_extracts(home: Home, settle_seconds: float) -> tuple[list[str], list[str]]:
    """The keys of the complete extracts, by file name, and a note on each file that must wait.

    A file is complete once it has lain unchanged for a while and no program is writing to it.
    """
    memo = home.private / "inbox.json"
    before: dict[str, str] = json.loads(memo.read_bytes()) if memo.exists() else {}
    known, notes = {}, []
    # Of two names for one content, the newer counts, so it is registered last.
    seen = {json.loads(state)[0][0] for state in before}
    for extract in sorted(filter(is_data, home.inbox.iterdir()), key=lambda path: (str(path) not in seen, path)):
        try:
            state = _state(extract)
            if state in before and (key := present_key(home, before[state])) and source_of(home, key).exists():
                known[state] = key
            elif _being_written(extract, settle_seconds):
                notes.append(f"{extract.name} is still arriving.")
            else:
                key = register(home, extract, wait=False)
                if _state(extract) == state:
                    known[state] = key
        except (InputError, HomeError) as error:
            notes.append(str(error))
        except FileNotFoundError:
            continue
    write_whole(memo, json.dumps(known).encode())
    keys = (present_key(home, known[state]) or known[state] for state in sorted(known))
    return list(dict.fromkeys(keys)), notes


def extract_named(home: Home, name: str, settle_seconds: float) -> str:
    """The key of the extract that a person means: by its key, or by its name in inbox/."""
    if KEY.fullmatch(name) and (key := present_key(home, name)):
        return key
    if name not in {path.name for path in home.inbox.iterdir() if is_data(path)}:
        raise InputError(f"{name} is neither the key of an extract nor the name of a file in {home.inbox}.")
    if _being_written(home.inbox / name, settle_seconds):
        raise InputError(f"{name} is still arriving. Try again once it has lain unchanged for {settle_seconds:g} s.")
    return register(home, home.inbox / name, in_run=True)


def _state(extract: Path) -> str:
    """Changes whenever the content may have, and so spares reading every file at every look."""
    return json.dumps(
        [(str(part), stat.st_ino, stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns) for part, stat in _stats(extract)]
    )


def _stats(extract: Path) -> Iterator[tuple[Path, os.stat_result]]:
    return ((part, part.stat()) for part in parts_of(extract))


def _being_written(extract: Path, settle_seconds: float) -> bool:
    # A copy may carry the original's modification time; the change time is this machine's own.
    if any(time.time() - stat.st_ctime < settle_seconds for _, stat in _stats(extract)):
        return True
    if any(map(is_unfinished, extract.rglob("*"))):
        return True
    parts = {str(part.resolve()) for part in parts_of(extract)}
    return any(
        file.path in parts and getattr(file, "mode", "w") != "r"
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
    )
