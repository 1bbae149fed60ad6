"""Reads the policy's own file, and those that it names."""

from pathlib import Path

from charset_normalizer import from_bytes

from release_audit.errors import PolicyError


def read_file(path: Path) -> bytes:
    """The policy, or a file that it names."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise PolicyError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    return str(from_bytes(read_file(path), cp_isolation=["utf_8", "utf_16", "cp1252"]).best())
