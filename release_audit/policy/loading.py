"""From a file, or from keyword arguments, to a policy; or to all its faults together."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from release_audit.core.errors import PolicyError
from release_audit.core.text import read_text
from release_audit.settings.policy import FORMAT_VERSION, Policy
from release_audit.settings.release import FILE_KEYS
from release_audit.settings.sensitive import Attribute


def load_policy(path: Path) -> Policy:
    """Read a policy file, and report all its faults together."""
    try:
        content = tomllib.loads(re.sub(r"\r\n?", "\n", read_text(path)).replace("\N{NO-BREAK SPACE}", " "))
    except tomllib.TOMLDecodeError as error:
        raise PolicyError(f"{path} is not valid TOML: {error}.") from None
    if isinstance(version := content.get("version"), int) and version > FORMAT_VERSION:
        raise PolicyError(f"{path} is a version {version} policy. Upgrade release-audit to read it.")
    policy = as_policy(content, str(path))
    files = {key: str(path.absolute().parent / name) for key in FILE_KEYS if (name := getattr(policy.release, key))}
    return policy.with_release(**files)


def as_policy(content: dict[str, Any], source: str) -> Policy:
    try:
        return Policy.model_validate(content)
    except ValidationError as error:
        raise PolicyError("\n".join([f"{source} cannot be used:", *map(_explain, error.errors())])) from None


def _explain(fault: Any) -> str:
    *tables, key = [part for part in fault["loc"] if isinstance(part, str)]
    where = f"  [{'.'.join(tables)}] {key}" if tables else f"  {key}"
    if fault["type"] != "extra_forbidden":
        message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix(f"{key} ")
        return f"{where} {message.rstrip('.')}{'' if message.endswith('?') else '.'}"
    sections = {name: field.annotation for name, field in Policy.model_fields.items()} | {"attributes": Attribute}
    own_last = sorted(sections, key=lambda table: table in tables)
    homes = dict.fromkeys(sections, "") | {
        name: table for table in own_last for name in getattr(sections[table], "model_fields", ())
    }
    nearest = get_close_matches(key.lower(), homes, n=1, cutoff=0.5)
    if not nearest:
        return f"{where} is not a policy key."
    under = f" under [{homes[nearest[0]]}]" if homes[nearest[0]] not in ("", *tables) else ""
    return f"{where} is not a policy key. Did you mean {nearest[0]}{under}?"
