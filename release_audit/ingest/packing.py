"""What a file's first bytes say it is, and what is inside gzip, zip and tar."""

import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from release_audit.core.errors import InputError
from release_audit.ingest.folders import MOST_BYTES, holds_data

MOST_EXPANSION = 200
GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"

_TAR = rb".{257}ustar[\0 ]"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError, UnicodeError, NotImplementedError, zlib.error)
_UNREAD_FORMATS = {
    "GPX": rb"\s*<.{0,2000}?gpx\b",
    "KML": rb"\s*<.{0,2000}?kml\b",
    "XML or HTML": rb"(?i)\s*<(\?xml|!doctype|html)",
    "GeoJSON": rb'\s*\{.{0,2000}?"type"\s*:\s*"Feature(Collection)?"',
    "one JSON array": rb"\s*\[\s*\{",
    "an archive within another": _TAR,
    "a 7z, RAR, bzip2, xz or Zstandard archive": rb"7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "an xls workbook, or one with a password": rb"\xd0\xcf\x11\xe0",
    "a SQLite database or GeoPackage": rb"SQLite format 3",
    "a shapefile": rb"\0\0\x27\x0a",
    "Arrow or Avro": rb"ARROW1\0|Obj\x01",
}


def check_format(content: bytes) -> None:
    """Name a format that is known, but not read."""
    for name, start in _UNREAD_FORMATS.items():
        if re.match(start, content[:4_096], re.DOTALL):
            raise InputError(
                f"The file is {name}, which is not read. Save it as CSV, Parquet or JSON Lines, with a column for "
                "each value."
            )


def gunzip(content: bytes) -> bytes:
    _check_unpacked(content, content)
    return gzip.decompress(content)


def is_workbook(content: bytes) -> bool:
    """Whether a zip is a spreadsheet. Either way, it is refused if it unpacks to too much."""
    _check_unpacked(content, content)
    names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    return any(name.startswith("xl/") or name == "content.xml" for name in names)


def files_in(path: str, content: bytes) -> list[tuple[str, bytes]]:
    """The file itself or, for a zip or tar archive, its data files, as if it were a folder."""
    is_tar = re.match(_TAR, head_of(content, 512), re.DOTALL)
    with suppress(*_DAMAGE):
        if not is_tar and (not content.startswith(ZIP) or is_workbook(content)):
            return [(path, content)]
        return [(f"{path}/{name}".lstrip("/"), file) for name, file in (_untar if is_tar else _unzip)(content)]
    kind = "tar" if is_tar else "zip or Excel"
    raise InputError(f"The file cannot be read as {kind}: it is cut short, damaged or of another format.")


def head_of(content: bytes, size: int) -> bytes:
    """So many of its first bytes, from within gzip if need be."""
    with suppress(zlib.error):
        return zlib.decompressobj(31).decompress(content[: size + 4_096], size)
    return content[:size]


def _untar(content: bytes) -> Iterator[tuple[str, bytes]]:
    plain, unpacked = gunzip(content) if content.startswith(GZIP) else content, 0
    with tarfile.open(fileobj=io.BytesIO(plain), mode="r:") as archive:
        members = {str(PurePosixPath(member.name)): member for member in archive if not member.isdir()}
        if plain[archive.offset : archive.offset + 512] != bytes(512):  # It would pass for the archive's end.
            raise EOFError
        if not (names := sorted(name for name in members if holds_data(PurePosixPath(name)))):
            raise InputError("The tar archive has no files.")
        for name in names:
            if not members[name].isfile() or members[name].issparse():
                raise InputError("The tar archive has links, or other unusual files. Unpack it into a folder.")
            inside = plain[(first := members[name].offset_data) : first + members[name].size]
            unpacked = _check_unpacked(inside, content, unpacked)
            yield name, inside


def _unzip(content: bytes) -> Iterator[tuple[str, bytes]]:
    archive, unpacked = zipfile.ZipFile(io.BytesIO(content)), 0
    members = [
        member
        for member in sorted(archive.infolist(), key=lambda member: member.filename)
        if not member.is_dir() and holds_data(PurePosixPath(member.filename))
    ]
    if not members:
        raise InputError("The zip archive has no files.")
    for member in members:
        # Only these two methods are unpacked no further than is asked.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("The zip archive has a password, or an unusual compression. Unpack it into a folder.")
        with archive.open(member) as file:
            inside = file.read(member.file_size)
        unpacked = _check_unpacked(inside, content, unpacked)
        yield member.filename, inside


def _check_unpacked(content: bytes, outer: bytes, before: int = 0) -> int:
    """How much an `outer` file has unpacked to, with this content after what came `before`. It must be in the limit."""
    most, size = min(MOST_BYTES, max(MOST_EXPANSION * len(outer), 1 << 26)), len(content)
    if content.startswith(ZIP):
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
    elif content.startswith(GZIP):
        with gzip.open(io.BytesIO(content)) as file:
            size = file.seek(most + 1)  # Seeking keeps nothing in memory.
    if before + size > most:
        raise InputError(f"The file unpacks to more than {MOST_BYTES >> 30} GiB, or {MOST_EXPANSION} times its size.")
    return before + size
