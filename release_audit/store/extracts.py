"""The extracts that a home knows, each by a key."""

import hashlib
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.ingest.folders import folder_values, parts_of
from release_audit.policy.loading import load_policy
from release_audit.settings import Policy
from release_audit.store.files import replacing, sha256_of, write_whole
from release_audit.store.home import Home

KEY = re.compile(r"[a-z0-9][a-z0-9_-]*-[0-9a-f]{12}")

_FRAME = "frame.parquet"


def admit(home: Home, extract: Path, policy_file: Path | None) -> tuple[str, Policy]:
    """Register an extract that a command names, by its path or key. Returns the key, and the policy to use."""
    key = present_key(home, str(extract)) if KEY.fullmatch(str(extract)) and not extract.exists() else None
    parts_of(source_of(home, key) if key else extract)  # A mistyped path or policy should not leave a new home behind.
    policy = load_policy(policy_file or home.create().policy)
    return key or register(home.create(), extract), policy


def register(home: Home, extract: Path, wait: bool = True, in_run: bool = False) -> str:
    """Remember where an extract is, and return its key: its name, and a hash of its content.

    A home knows the same content by one key at a time. That follows the file's name until the ledger holds a release
    or a charge under it. A change of key needs the run lock: `wait` says whether to wait for it, and `in_run` that
    the caller holds it.
    """
    digests = _digests(extract)
    name = Path(os.path.normpath(extract.absolute())).name  # A link goes by its own name.
    stem = re.sub(r"(\.[a-z]\w{1,6}){1,2}$", "", name.lower())
    return _enter(home, _safe_name(stem), digests, extract.absolute(), wait, in_run)


def _digests(extract: Path) -> dict[str, str]:
    digests = {}
    for part in parts_of(extract):
        try:
            digests[_path_in(extract, part)] = sha256_of(part)
        except OSError as error:
            raise InputError(f"Cannot read {part}: {error.strerror}.") from None
    return digests


def known_extracts(home: Home) -> list[str]:
    return sorted(path.parent.name for path in home.private.glob("*/source") if KEY.fullmatch(path.parent.name))


def find_extract(home: Home, name: str) -> str:
    """The key of an extract that the home already knows: by that key, by its path, or by its name in inbox/."""
    if KEY.fullmatch(name) and (key := present_key(home, name)):
        return key
    for path in (path for path in (Path(name), home.inbox / name) if name and path.exists()):
        of_files, of_all = _hashes(home, _digests(path))
        for folder in filter(None, (_folder_of(home, of_all), _folder_of(home, of_files))):
            if _noted(folder, "content", of_all) == of_all:
                return folder.name
        raise InputError(f"This home has not audited {path} as it is now. `release-audit status` lists its extracts.")
    raise InputError(f"{name} is neither a file nor the key of an extract. `release-audit status` lists those.")


def register_frame(home: Home, name: str, frame: object) -> str:
    """Keep a Polars, pandas or Arrow frame as an extract, until `purge`. The caller holds the run lock."""
    given, content = UserFrame(frame, "The source"), io.BytesIO()
    # One chunk and fixed groups, so that the same frame gives the same bytes, and so the same key.
    table = pl.DataFrame([given.column(column).rechunk() for column in given.names])
    table.write_parquet(content, compression="lz4", statistics=False, row_group_size=1 << 18)
    digests = {"": hashlib.sha256(content.getbuffer()).hexdigest()}
    key = _enter(home, _safe_name(name), digests, Path(_FRAME), wait=False, in_run=True)
    with replacing(home.private / key / _FRAME) as partial:
        partial.write_bytes(content.getbuffer())
    return key


def _enter(home: Home, name: str, digests: Mapping[str, str], source: Path, wait: bool, in_run: bool) -> str:
    of_files, of_all = _hashes(home, digests)
    with FileLock(home.private / "home.lock"):
        # Folders' values are data too. They enter the key once the same files come again under other values.
        first = _folder_of(home, of_files)
        folder = first if first and _noted(first, "content", of_all) == of_all else _folder_of(home, of_all)
        folder = folder or home.private / f"{name}-{of_all if first else of_files}"
        folder.mkdir(exist_ok=True)
        if not (folder / "arrived").exists():
            write_whole(folder / "arrived", datetime.now(UTC).isoformat().encode())
        write_whole(folder / "content", of_all.encode())
        write_whole(folder / "source", os.fsencode(source))
    return folder.name if name_of(home, folder.name) == name else _rename(home, folder.name, name, wait, in_run)


def _rename(home: Home, key: str, name: str, wait: bool, in_run: bool) -> str:
    from release_audit.store.ledger import Ledger

    def is_published(key: str) -> bool:
        return (home.published / key).exists() or any(each.extract == key for each in ledger.releases().values())

    ledger = Ledger(home)
    if is_published(key):
        return key
    try:
        # A run that went on under the old key could be charged, and so could another under the new one.
        turn = nullcontext() if in_run else home.run_lock().acquire(timeout=-1 if wait else 0)
        with turn, FileLock(home.private / "home.lock"):
            folder = home.private / (key := present_key(home, key) or key)
            if is_published(key):
                return key
            if not any(charge.startswith(f"{key} ") for charge in ledger.charges()):
                folder = folder.rename(home.private / f"{name}-{key.rpartition('-')[2]}")
            write_whole(folder / "name", name.encode())
            return folder.name
    except Timeout:
        raise InputError(f"{key} has been renamed, and waits for the running audit to end.") from None


def present_key(home: Home, key: str) -> str | None:
    """The key that an extract has now, which differs if it has been renamed."""
    folder = home.private / key if (home.private / key).exists() else _folder_of(home, key.rpartition("-")[2])
    return folder.name if folder else None


def name_of(home: Home, key: str) -> str:
    """An extract's present name or, once it is published, the name that it had then."""
    return _noted(home.private / key, "name", key.rpartition("-")[0])


def source_of(home: Home, key: str) -> Path:
    """Where an extract is. A frame lies in its own folder, and moves with it."""
    return home.private / key / os.fsdecode((home.private / key / "source").read_bytes())


def arrival_of(home: Home, key: str) -> datetime:
    """When the home first saw an extract."""
    return datetime.fromisoformat((home.private / key / "arrived").read_text())


def implied_keys(home: Home, key: str, policy: Policy) -> dict[str, Any]:
    """The keys of [input] that an extract's columns imply. They are noted, since it may be gone by a later step."""
    from release_audit.ingest.recognise import keys_for_file

    note, asked = home.private / key / "shape", policy.digest("input")
    known = json.loads(_noted(note.parent, note.name, "{}"))
    if asked not in known:
        try:
            content = parts_of(source_of(home, key))[0].read_bytes()
        except (InputError, OSError):
            return {}  # Reading it will say why.
        write_whole(note, json.dumps(known := known | {asked: keys_for_file(content, policy.input)}).encode())
    return dict(known[asked])


def part_paths(home: Home, key: str) -> list[str]:
    """Where each part of a registered extract lies within it."""
    source = source_of(home, key)
    return [_path_in(source, part) for part in parts_of(source)]


def read_parts(home: Home, key: str) -> Iterator[bytes]:
    """The content of a registered extract's parts. Raises, at the end, if it is not what the key names."""
    source, digests = source_of(home, key), {}
    for part in parts_of(source):
        content = part.read_bytes()
        digests[_path_in(source, part)] = hashlib.sha256(content).hexdigest()
        yield content
    of_files, of_all = _hashes(home, digests)
    if not key.endswith((of_files, of_all)) or _noted(home.private / key, "content", of_all) != of_all:
        raise InputError(f"{source} has changed since it was registered as {key}. Audit it as a new extract.")


def _path_in(extract: Path, part: Path) -> str:
    return "" if part == extract else part.relative_to(extract).as_posix()


def _folder_of(home: Home, content: str) -> Path | None:
    return next(home.private.glob(f"*-{content}"), None)


def _noted(folder: Path, note: str, default: str) -> str:
    return (folder / note).read_text() if (folder / note).exists() else default


def _hashes(home: Home, digests: Mapping[str, str]) -> tuple[str, str]:
    """Of the parts' bytes, and of those with the values that their folders give them."""
    with_values = (f"{digest} {sorted(folder_values(path).items(), key=str)!a}" for path, digest in digests.items())
    return home.secret().extract(digests.values()), home.secret().extract(with_values)


def _safe_name(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name.lower()).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9_]+", "-", plain)[:60].strip("-_") or "extract"
