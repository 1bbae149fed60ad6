"""What a published folder says about itself: a Frictionless data package and a methods note.

Both come from the policy and the published files alone, so they reveal nothing more.
"""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from release_audit.gate.verdict import Verdict
from release_audit.policy import Attribute, Policy
from release_audit.wording import cell_width
from release_audit.workspace import sha256_of

FORMAT_VERSION = 1
MANIFEST = "datapackage.json"

_TYPES = {"uid": "string", "datetime": "datetime", "place": "string", "lat": "number", "lng": "number"}
_MEDIA = {".parquet": "application/vnd.apache.parquet", ".csv": "text/csv", ".md": "text/markdown"}
_PSEUDONYMS = {"per_release": "for this release", "per_week": "each week", "per_day": "each day"}


def describe_columns(policy: Policy) -> dict[str, str]:
    """Each published column and its precision."""
    release = policy.release
    cell = f"An H3 cell at resolution {release.h3_resolution}, about {cell_width(release.h3_resolution)} across."
    return {
        "uid": f"A random pseudonym, new {_PSEUDONYMS[release.pseudonyms]}.",
        "datetime": f"The start of the visit's time bucket ({release.time_precision}, {policy.input.timezone}).",
        "place": "A place from the publisher's catalogue." if release.locations else cell,
        "lat": "The latitude of the place's centre, in degrees.",
        "lng": "The longitude of the place's centre, in degrees.",
        **{name: _describe_attribute(attribute) for name, attribute in policy.attributes.items()},
    }


def _describe_attribute(attribute: Attribute) -> str:
    coarsened = ", in bands" if attribute.bands else ", in broader groups" if attribute.hierarchy else ""
    return f'One value for each person{coarsened}; "unknown" if they have none or several.'


def methods_note(policy: Policy, verdict: Verdict) -> str:
    gate = policy.gate
    mean = f" The average risk over people is at most {gate.max_mean_risk}." if gate.max_mean_risk else ""
    suppression = " Rare visits were removed, so counts are too low, most of all in quiet places and hours."
    return "\n".join(
        [
            "# Methods",
            "",
            "data.parquet and data.csv hold the same table, with one row for each pseudonym, place and time bucket."
            + (suppression if policy.release.suppress else ""),
            "",
            "| Column | Holds |",
            "|---|---|",
            *(f"| {name} | {meaning} |" for name, meaning in describe_columns(policy).items()),
            "",
            f"This table was audited with release-audit {version('release-audit')} against these attackers: "
            f"{', '.join(verdict.attackers)}. Someone who knows {gate.knowledge_length} facts about a person's "
            f"visits cannot narrow them to fewer than {gate.crowd} people.{mean}",
            "",
            "It meets that policy against those attackers. That is no proof of anonymity: an attacker may know more.",
            "",
        ]
    )


def build_manifest(folder: Path, policy: Policy, verdict: Verdict) -> dict[str, Any]:
    fields = [
        {"name": name, "type": _TYPES.get(name, "string"), "description": text}
        for name, text in describe_columns(policy).items()
    ]
    return {
        "name": verdict.extract,
        "resources": [
            {
                "name": path.name.lower().replace(".", "-"),
                "path": path.name,
                "format": path.suffix[1:],
                "mediatype": _MEDIA[path.suffix],
                "bytes": path.stat().st_size,
                "hash": f"sha256:{sha256_of(path)}",
                **({"schema": {"fields": fields}} if path.stem == "data" else {}),
            }
            for path in sorted(folder.iterdir())
        ],
        "release_audit": {
            "version": FORMAT_VERSION,
            "program": version("release-audit"),
            "candidate_sha256": verdict.candidate_sha256,
            "policy_sha256": verdict.policy_sha256,
            "timezone": policy.input.timezone,
            "release": {key: value for key, value in verdict.release.items() if key != "locations"},
            "gate": {key: value for key, value in verdict.gate.items() if key != "allow_overlap"},
            "attackers": list(verdict.attackers),
        },
    }
