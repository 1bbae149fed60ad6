"""Checks a published folder against its manifest, and the manifest against the ledger."""

import json
from pathlib import Path

from release_audit.core.errors import InputError
from release_audit.gate.manifest import FORMAT_VERSION
from release_audit.store.files import sha256_of
from release_audit.store.home import MANIFEST
from release_audit.store.ledger import Ledger


def verify_release(folder: Path, ledger: Ledger | None) -> list[str]:
    """What is wrong with a release folder; nothing, if it is as it was published.

    Without a ledger it is checked against its manifest alone. That finds damage, but not a forger who rewrote both.
    """
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        name, version = str(manifest["name"]), int(manifest["release_audit"]["version"])
        if version > FORMAT_VERSION:
            return [f"{MANIFEST} is a version {version} manifest. Upgrade release-audit to read it."]
        table = f"sha256:{manifest['release_audit']['candidate_sha256']}"
        listed = {str(resource["path"]): resource["hash"] for resource in manifest["resources"]}
    except OSError as error:
        raise InputError(f"{folder} is not a release folder. Cannot read its {MANIFEST}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, OverflowError):
        return [f"{MANIFEST} is damaged."]

    present = {path.name: path for path in folder.iterdir() if path.name != MANIFEST}
    problems = [f"{file} is missing." for file in listed if file not in present]
    for file, path in sorted(present.items()):
        if file not in listed:
            problems.append(f"{file} is not part of the release.")
        elif not path.is_file() or listed[file] != f"sha256:{sha256_of(path)}":
            problems.append(f"{file} has changed since it was published.")
    if listed.get("data.parquet") != table:
        problems.append(f"{MANIFEST} does not list the table that was audited.")
    if ledger is None:
        return problems
    if not (recorded := ledger.manifests(name)):
        problems.append("The ledger of this home has no such release.")
    elif sha256_of(folder / MANIFEST) not in recorded:
        problems.append(f"{MANIFEST} is not the one that the ledger recorded.")
    return problems
