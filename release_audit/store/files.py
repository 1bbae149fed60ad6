"""Writes files whole or not at all."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TABLES = ".tables"  # in each folder: the names of the tables that we wrote there, for `purge`


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole."""
    if path.suffix == ".parquet" and path.name not in tables_in(path.parent):
        write_whole(path.with_name(TABLES), "\n".join([*tables_in(path.parent), path.name]).encode())
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
        flush(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def tables_in(folder: Path) -> list[str]:
    """The names of the tables that `replacing` has written in a folder."""
    return (folder / TABLES).read_text("utf-8").splitlines() if (folder / TABLES).exists() else []


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
        flush(partial)


def flush(path: Path) -> None:
    """Make a file, or the names in a folder, outlast a power cut."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # as some network file systems answer for a folder
            raise
    finally:
        os.close(descriptor)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
