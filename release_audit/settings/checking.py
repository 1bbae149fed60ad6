"""From a file's keys, or from keyword arguments, to a policy; or to all their faults together."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from typing import Any

import numpy as np
from pydantic import ValidationError

from release_audit.core.errors import PolicyError
from release_audit.settings import Attribute, Input, Measure, Policy
from release_audit.settings.policy import R
from release_audit.settings.section import nearest


def checked(
    content: dict[str, Any], kind: type[R], source: str, release_keys: Callable[[], Iterable[str]]
) -> Policy[R]:
    """`kind` is that of [release]. A misspelt key there may be any of the `release_keys`."""
    try:
        return Policy[kind].model_validate({"release": {}} | content)  # type: ignore[valid-type]
    except ValidationError as error:
        faults = (_explain(fault, release_keys) for fault in error.errors())
        raise PolicyError("\n".join([f"{source} cannot be used:", *faults])) from None


def settings_as_policy(settings: Mapping[str, Any], kind: type[R], sections: Iterable[str] = ()) -> Policy[R]:
    """`settings` are keys of [input] and of this `kind` of [release], and any further `sections` whole."""
    keys = {key: _plain(value) for key, value in settings.items() if value is not None}
    content = {"input": {key: keys.pop(key) for key in Input.model_fields if key in keys}, "release": keys}
    content |= {key: keys.pop(key) for key in sections if key in keys}
    if unknown := keys.keys() - kind.model_fields.keys():
        meant = nearest(min(unknown), [*kind.model_fields, *Input.model_fields])
        raise PolicyError(f"This function takes no {', '.join(sorted(unknown))}, and would not apply it.{meant}")
    return checked(content, kind, "The arguments", tuple)


def _plain(value: Any) -> Any:
    """Paths, tuples, and NumPy's arrays and numbers, as TOML would give them."""
    if isinstance(value, PathLike):
        return str(value)
    return np.asarray(value).tolist() if isinstance(value, tuple | np.ndarray | np.generic) else value


def _explain(fault: Any, release_keys: Callable[[], Iterable[str]]) -> str:
    *tables, key = [part for part in fault["loc"] if isinstance(part, str)]
    where = f"  [{'.'.join(tables)}] {key}" if tables else f"  {key}"
    if fault["type"] != "extra_forbidden":
        message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix(f"{key} ")
        return f"{where} {message.rstrip('.')}{'' if message.endswith('?') else '.'}"
    sections = {name: field.annotation for name, field in Policy.model_fields.items()}
    sections |= {"attributes": Attribute, "measures": Measure}
    del sections["other_keys"]
    own_last = sorted(sections, key=lambda table: table in tables)
    keys = {table: getattr(kind, "model_fields", ()) for table, kind in sections.items()} | {"release": release_keys()}
    homes = dict.fromkeys(sections, "") | {name: table for table in own_last for name in keys[table]}
    nearest = get_close_matches(key.lower(), homes, n=1, cutoff=0.5)
    if not nearest:
        return f"{where} is not a policy key."
    under = f" under [{homes[nearest[0]]}]" if homes[nearest[0]] not in ("", *tables) else ""
    return f"{where} is not a policy key. Did you mean {nearest[0]}{under}?"
