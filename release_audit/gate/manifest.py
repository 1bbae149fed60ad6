"""What a published folder says about itself: a Frictionless data package and a methods note.

Both come from the policy and the published files alone, so they reveal nothing more. The policy's digest stays in
the ledger: it covers private files, and would confirm a guess of one.
"""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from release_audit.forms.form import Form, Shows
from release_audit.places import EDGES
from release_audit.settings import FILE_KEYS, Policy
from release_audit.store.files import sha256_of
from release_audit.store.verdict import Verdict

FORMAT_VERSION = 1
MANIFEST = "datapackage.json"

_TYPES = {"datetime": "datetime", "people": "integer"} | dict.fromkeys(("lat", "lng", *EDGES), "number")
_MEDIA = {
    ".parquet": "application/vnd.apache.parquet",
    ".csv": "text/csv",
    ".geojson": "application/geo+json",
    ".md": "text/markdown",
}

# The limits under [gate] that a table is held to, by what it shows. The manifest claims no other.
_LIMITS = {
    Shows.TRACES: (
        *("max_risk", "max_mean_risk", "knowledge_length", "tolerance"),
        *("min_kept_share", "max_linkage_rate", "max_relinking_rate"),
    ),
    Shows.COUNTS: ("min_kept_share", "max_membership_auc", "max_person_auc"),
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
                # Frictionless checks a Parquet file's size and hash only if it does not take it for a table.
                **({"encoding": "utf-8", "schema": {"fields": fields}} if path.suffix == ".csv" else {"type": "file"}),
            }
            for path in sorted(folder.iterdir())
        ],
        "release_audit": {
            "version": FORMAT_VERSION,
            "program": version("release-audit"),
            "candidate_sha256": verdict.candidate_sha256,
            "timezone": policy.input.timezone,
            "release": _settings(form, policy, verdict),
            "gate": _limits(form, verdict),
            "attackers": list(verdict.attackers),
        },
    }


def _settings(form: Form, policy: Policy, verdict: Verdict) -> dict[str, Any]:
    """The keys of [release] that shaped the table. A file's name and content are private."""
    release, idle = policy.release, set(FILE_KEYS)
    if policy.own_places or release.zones:
        idle.add("h3_resolution")
    if not release.zones:
        idle.add("zone_id")
    if release.mechanism == "laplace":
        idle.add("delta")
    settings = verdict.release | ({"min_count": policy.min_count} if "min_count" in form.keys else {})
    return {key: value for key, value in settings.items() if key not in idle}


def _limits(form: Form, verdict: Verdict) -> dict[str, Any]:
    applied = {key for shown in form.shows for key in _LIMITS.get(shown, ())}
    if "difference_risk" in verdict.attackers:
        applied |= {"max_risk", "max_person_auc"}
    if "relinking_risk" not in verdict.attackers:
        applied.discard("max_relinking_rate")
    return {key: value for key, value in verdict.gate.items() if key in applied}
