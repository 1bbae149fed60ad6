"""Writes keys into a policy file, and keeps the rest of it as it was typed."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomlkit

from release_audit.core.errors import PolicyError
from release_audit.core.text import read_text
from release_audit.policy.loading import as_policy


def edited(path: Path, lines: str, switched_off: Iterable[str]) -> str:
    """Its text with these TOML `lines` set. Keys such as "[gate] max_risk" are turned into comments."""
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")
    document: Any = tomlkit.parse(re.sub(r"\r\n?", "\n", text).rstrip("\n") + "\n")
    for name, keys in tomlkit.parse(lines).items():
        table = document.setdefault(name, tomlkit.table())
        table.update(keys)
    for named in switched_off:
        names, _, key = named[1:].partition("] ")
        table = document
        for name in names.split(".", 1):
            table = table[name]
        item: Any = table.item(key) if isinstance(table, tomlkit.items.Table) else None
        if item is not None and "\n" not in item.as_string():
            item.trivia.indent = "# "
        else:
            del table[key]
    result = tomlkit.dumps(document).lstrip("\n")
    try:
        as_policy(tomlkit.parse(result).unwrap(), str(path), path.parent)
    except tomlkit.exceptions.TOMLKitError:
        raise PolicyError(f"{path} is laid out in a way that cannot be edited. Paste the lines yourself.") from None
    return result.replace("\n", "\r\n") if "\r\n" in text else result
