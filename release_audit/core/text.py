"""Reads the policy's own file, and those that it names."""

from pathlib import Path

from bs4.dammit import UnicodeDammit

from release_audit.core.errors import PolicyError


def read_file(path: Path) -> bytes:
    """The policy, or a file that it names."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise PolicyError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    if (text := decode(read_file(path))) is None:
        raise PolicyError(f"{path} is not text. Save it as UTF-8.")
    return text


def decode(content: bytes) -> str | None:
    """Text by its byte-order mark, or else as UTF-8 if it is valid, or else as Windows-1252."""
    if not content:
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    known = (decoded.original_encoding or "").startswith(("utf-", "windows-1252"))
    return decoded.unicode_markup if known and not decoded.contains_replacement_characters else None
