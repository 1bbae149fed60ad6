"""Which files make up an extract, and what their folders say of them."""

from pathlib import Path, PurePath
from urllib.parse import unquote

from release_audit.core.errors import InputError

MOST_BYTES = 8 << 30
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".crdownload", ".download")


def is_data(path: PurePath) -> bool:
    """False for hidden files, markers such as _SUCCESS, office lock files and unfinished downloads."""
    return not (path.name.startswith((".", "_", "~$")) or path.name.lower() == "thumbs.db" or is_unfinished(path))


def holds_data(inner: PurePath) -> bool:
    """Whether a path within an extract is data at every step."""
    return all(is_data(PurePath(step)) for step in inner.parts)


def is_unfinished(path: PurePath) -> bool:
    return path.name.lower().endswith(_UNFINISHED)


def parts_of(extract: Path) -> list[Path]:
    """The extract itself or, for a folder, the files in it."""
    if extract.is_dir():
        parts = sorted(path for path in extract.rglob("*") if path.is_file() and holds_data(path.relative_to(extract)))
    elif extract.is_file():
        parts = [extract]
    else:
        raise InputError(f"There is no file or folder {extract}.")
    if not parts:
        raise InputError(f"The folder {extract} has no files.")
    if sum(part.stat().st_size for part in parts) > MOST_BYTES:
        raise InputError(f"{extract} is larger than the limit of {MOST_BYTES >> 30} GiB. Export a shorter period.")
    return parts


def folder_values(path: str) -> dict[str, str | None]:
    """The columns that folders such as date=2026-03-16/ give the file at a path within an extract."""
    pairs = (step.split("=", 1) for step in path.split("/")[:-1] if "=" in step)
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}
