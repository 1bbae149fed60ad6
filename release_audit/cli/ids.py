"""Reads the ids to erase. No message repeats one, nor a file's name, which may be an id typed in its place."""

import csv
import getpass
import sys
from pathlib import Path

from release_audit.core.errors import InputError
from release_audit.core.text import decode


def read_ids(files: list[Path]) -> list[str]:
    """From the files, or else from standard input."""
    if not files and sys.stdin.isatty():
        return _ids_in(list(iter(lambda: getpass.getpass("Id (hidden; empty to finish): ").strip(), "")))
    try:
        contents = [path.read_bytes() for path in files] or [sys.stdin.buffer.read()]
    except OSError:
        raise InputError(
            "That is no file that can be read. Ids are never taken from the command line, where a shell keeps them: "
            "put one on each line of a file, or give no file and type them when asked."
        ) from None
    texts = [decode(content) for content in contents]
    if any(text is None or "\0" in text for text in texts):
        raise InputError("The ids must be plain text, with one on each line.")
    return _ids_in([line for text in filter(None, texts) for line in text.splitlines()])


def _ids_in(lines: list[str]) -> list[str]:
    """A line with several fields would match nobody, and so erase nobody."""
    ids = []
    for number, line in enumerate(map(str.strip, lines), start=1):
        fields = [next(csv.reader([line], delimiter=mark), [""]) for mark in ",;\t"]
        if any(len(each) > 1 for each in fields):
            raise InputError(f"Line {number:,} has several fields. Give one id on each line, in quotes if need be.")
        ids += fields[0]
    return ids
