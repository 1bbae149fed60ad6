"""Extracts: the files that make one up, and the key that names it."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from release_audit.errors import InputError
from release_audit.home import Home, write_whole
from release_audit.policy import Policy, load_policy

MOST_BYTES = 8 << 30
KEY = re.compile(r"[a-z0-9][a-z0-9_-]*-[0-9a-f]{12}")

_UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".crdownload", ".download")


def is_data(path: Path) -> bool:
    """False for hidden files, markers such as _SUCCESS, office lock files and unfinished downloads."""
    return not (path.name.startswith((".", "_", "~$")) or path.name.lower() == "thumbs.db" or is_unfinished(path))


def is_unfinished(path: Path) -> bool:
    return path.name.lower().endswith(_UNFINISHED)


def parts_of(extract: Path) -> list[Path]:
    """The extract itself or, for a folder, the files in it."""
    if extract.is_dir():
        parts = sorted(
            path for path in extract.rglob("*") if path.is_file() and all(map(is_data, _steps(path, extract)))
        )
    elif extract.is_file():
        parts = [extract]
    else:
        raise InputError(f"There is no file or folder {extract}.")
    if not parts:
        raise InputError(f"The folder {extract} has no files.")
    if sum(part.stat().st_size for part in parts) > MOST_BYTES:
        raise InputError(f"{extract} is larger than the limit of {MOST_BYTES >> 30} GiB. Export a shorter period.")
    return parts


def _steps(path: Path, folder: Path) -> Iterator[Path]:
    return map(Path, path.relative_to(folder).parts)


def admit(home: Home, extract: Path, policy_file: Path | None) -> tuple[str, Policy]:
    """Register an extract that a command names. Returns its key, and the policy to audit it under."""
    parts_of(extract)  # A mistyped path or policy should not leave a new home behind.
    policy = load_policy(policy_file or home.create().policy)
    return register(home.create(), extract), policy


def register(home: Home, extract: Path) -> str:
    """Remember where an extract is, and return its key. The same content keeps its key under any name."""
    digests = []
    for part in parts_of(extract):
        try:
            with part.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise InputError(f"Cannot read {part}: {error.strerror}.") from None
    content = _content_hash(home, digests)
    with FileLock(home.private / "home.lock"):
        folder = next(home.private.glob(f"*-{content}"), home.private / f"{_safe_name(extract)}-{content}")
        folder.mkdir(exist_ok=True)
        if not (folder / "arrived").exists():
            write_whole(folder / "arrived", datetime.now(UTC).isoformat().encode())
        write_whole(folder / "source", os.fsencode(extract.absolute()))
    return folder.name


def arrival_of(home: Home, key: str) -> datetime:
    """When the home first saw an extract."""
    return datetime.fromisoformat((home.private / key / "arrived").read_text())


def read_parts(home: Home, key: str) -> Iterator[bytes]:
    """The content of a registered extract's parts. Raises, at the end, if it is not what the key names."""
    source = Path(os.fsdecode((home.private / key / "source").read_bytes()))
    digests = []
    for part in parts_of(source):
        content = part.read_bytes()
        digests.append(hashlib.sha256(content).hexdigest())
        yield content
    if not key.endswith(_content_hash(home, digests)):
        raise InputError(f"{source} has changed since it was registered as {key}. Audit it as a new extract.")


def _content_hash(home: Home, digests: Iterable[str]) -> str:
    # The key is published as a folder name. A plain hash would let anyone confirm a guess of the file.
    return home.keyed("extract", " ".join(sorted(digests))).hex()[:12]


def _safe_name(extract: Path) -> str:
    stem = re.sub(r"(\.[a-z]\w{1,6}){1,2}$", "", extract.resolve().name.lower())
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9_]+", "-", plain)[:60].strip("-_") or "extract"
