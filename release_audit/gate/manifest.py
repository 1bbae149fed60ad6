"""What a published folder says about itself: a Frictionless data package and a methods note.

Both come from the policy and the published files alone, so they reveal nothing more.
"""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from release_audit.forms.form import Form
from release_audit.gate.verdict import Verdict
from release_audit.places import EDGES
from release_audit.policy import FILE_KEYS, Policy
from release_audit.workspace import sha256_of

FORMAT_VERSION = 1
MANIFEST = "datapackage.json"

_TYPES = {"datetime": "datetime", "people": "integer"} | dict.fromkeys(("lat", "lng", *EDGES), "number")
_MEDIA = {
    ".parquet": "application/vnd.apache.parquet",
    ".csv": "text/csv",
    ".geojson": "application/geo+json",
    ".md": "text/markdown",
}


def methods_note(form: Form, policy: Policy, verdict: Verdict) -> str:
    holds, found = form.methods(policy)
    return "\n".join(
        [
            "# Methods",
            "",
            f"data.parquet and data.csv hold the same table. {holds}",
            "",
            "| Column | Holds |",
            "|---|---|",
            *(f"| {name} | {meaning} |" for name, meaning in form.columns(policy).items()),
            "",
            f"This table was audited with release-audit {version('release-audit')} against these attackers: "
            f"{', '.join(verdict.attackers)}. {found}",
            "",
            "It meets that policy against those attackers. That is no proof of anonymity: an attacker may know more.",
            "",
        ]
    )


def build_manifest(folder: Path, form: Form, policy: Policy, verdict: Verdict) -> dict[str, Any]:
    fields = [
        {
            "name": name,
            "type": "string" if name in policy.attributes else _TYPES.get(name, "string"),
            "description": text,
        }
        for name, text in form.columns(policy).items()
    ]
    return {
        "name": verdict.folder,
        "resources": [
            {
                "name": path.name.lower().replace(".", "-"),
                "path": path.name,
                "format": path.suffix[1:],
                "mediatype": _MEDIA[path.suffix],
                "bytes": path.stat().st_size,
                "hash": f"sha256:{sha256_of(path)}",
                **({"schema": {"fields": fields}} if path.suffix in (".csv", ".parquet") else {}),
            }
            for path in sorted(folder.iterdir())
        ],
        "release_audit": {
            "version": FORMAT_VERSION,
            "program": version("release-audit"),
            "candidate_sha256": verdict.candidate_sha256,
            "policy_sha256": verdict.policy_sha256,
            "timezone": policy.input.timezone,
            "release": {key: value for key, value in verdict.release.items() if key not in FILE_KEYS},
            "gate": {key: value for key, value in verdict.gate.items() if key != "allow_overlap"},
            "attackers": list(verdict.attackers),
        },
    }
