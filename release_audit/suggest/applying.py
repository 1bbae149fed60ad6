"""Writes a suggestion into the policy."""

import shutil
import tomllib
from pathlib import Path

from release_audit.core.errors import InputError
from release_audit.gate.case import Case
from release_audit.policy.editing import edited
from release_audit.policy.loading import with_lines
from release_audit.policy.promises import ungiven
from release_audit.store.files import flush, replacing
from release_audit.suggest.findings import SUGGESTIONS, Suggestions, premises


def last_suggested(case: Case) -> Suggestions | None:
    """The latest suggestions for an extract, if the policy has not changed in a way that bears on them."""
    stored = case.dossier.read(SUGGESTIONS)
    return Suggestions(**stored) if stored and stored["policy_sha256"] == premises(case.given) else None


def apply(case: Case, found: Suggestions, number: int, policy_file: Path) -> list[str]:
    """Returns the keys that it switched off, since the form would not give their protection."""
    if not 1 <= number <= len(found.suggestions):
        raise InputError(f"There is no suggestion {number}: there are {len(found.suggestions)}.")
    lines = found.suggestions[number - 1].policy_lines
    unmet = list(ungiven(with_lines(case.given, tomllib.loads(lines)["release"])))
    text = edited(policy_file, lines, unmet)
    with replacing(target := policy_file.resolve()) as partial:
        partial.write_bytes(text.encode())
        flush(partial)
        shutil.copymode(target, partial)
    return unmet
