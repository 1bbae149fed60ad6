"""Reads a policy, with [release] as the settings of the form that it names."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from release_audit.core.errors import PolicyError
from release_audit.core.text import read_text
from release_audit.forms import FORMS, form_named
from release_audit.settings import Policy
from release_audit.settings.checking import checked
from release_audit.settings.policy import FORMAT_VERSION
from release_audit.settings.section import nearest


def load_policy(path: Path) -> Policy:
    """Read a policy file, and report all its faults together."""
    try:
        content = tomllib.loads(re.sub(r"\r\n?", "\n", read_text(path)).replace("\N{NO-BREAK SPACE}", " "))
    except tomllib.TOMLDecodeError as error:
        raise PolicyError(f"{path} is not valid TOML: {error}.") from None
    if isinstance(version := content.get("version"), int) and version > FORMAT_VERSION:
        raise PolicyError(f"{path} is a version {version} policy. Upgrade release-audit to read it.")
    return as_policy(content, str(path), path.absolute().parent)


def as_policy(content: dict[str, Any], source: str, folder: Path = Path()) -> Policy:
    """The files that it names lie in the `folder`."""
    keys = content.get("release", {})
    name = keys.get("form", FORMS[0]) if isinstance(keys, dict) else FORMS[0]
    if name not in FORMS:
        fault = f"[release] form must be one of {', '.join(FORMS)}.{nearest(str(name).lower(), list(FORMS))}"
        raise PolicyError(f"{source} cannot be used:\n  {fault}")
    if "other_keys" in content:
        raise PolicyError(f"{source} cannot be used:\n  other_keys is not a policy key.")
    kind, others = form_named(name).settings, {}
    if isinstance(keys, dict):
        keys = dict(keys)
        for key in [key for key in keys if key not in kind.model_fields]:
            if owner := next(forms_with(key), None):
                is_file = "file" in form_named(owner).settings.model_fields[key].metadata
                others[key] = str(folder / str(keys.pop(key))) if is_file else keys.pop(key)
    policy = checked(content | {"release": keys, "other_keys": others}, kind, source, _all_keys)
    return policy.with_release(**{key: str(folder / name) for key, name in policy.release.files.items()})


def with_lines(policy: Policy, lines: dict[str, Any]) -> Policy:
    """The policy with these keys under [release] in place of its own. They may name another form."""
    keys = policy.release.model_dump(exclude_unset=True) | policy.other_keys | lines
    return as_policy(policy.model_dump(exclude={"release", "other_keys"}) | {"release": keys}, "The policy")


def forms_with(key: str) -> Iterator[str]:
    """One at a time, since a form's libraries are loaded with it."""
    return (name for name in FORMS if key in form_named(name).settings.model_fields)


def _all_keys() -> list[str]:
    return [key for name in FORMS for key in form_named(name).settings.model_fields]
