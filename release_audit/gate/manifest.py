"""What a published folder says about itself: a Frictionless data package and a methods note.

Both come from the policy and the published files alone, but for the rounded total of what is hidden. The
policy's digest stays in the ledger: it covers private files, and would confirm a guess of one.
"""

from pathlib import Path
from typing import Any

import polars as pl

from release_audit.forms.past_counts import defence_of
from release_audit.forms.values import Shows
from release_audit.gate.case import Case
from release_audit.store.dossier import PROGRAM
from release_audit.store.files import sha256_of
from release_audit.store.verdict import Verdict

FORMAT_VERSION = 1

_TYPES = {pl.Datetime: "datetime", pl.Int64: "integer", pl.Float64: "number"}
_MEDIA = {
    ".parquet": "application/vnd.apache.parquet",
    ".csv": "text/csv",
    ".geojson": "application/geo+json",
    ".svg": "image/svg+xml",
    ".md": "text/markdown",
}

# The limits under [gate] that a table is held to, by what it shows. The manifest claims no other.
_LIMITS = {
    Shows.TRACES: (
        *("max_risk", "max_mean_risk", "knowledge_length", "tolerance"),
        *("min_kept_share", "max_linkage_rate", "max_relinking_rate"),
    ),
    Shows.COUNTS: ("min_kept_share", "max_membership_auc", "max_person_auc"),
    Shows.TRIPS: ("max_risk", "max_mean_risk"),
}


def methods_note(
    case: Case, columns: dict[str, str], files: dict[str, str], hidden: int | None, verdict: Verdict
) -> str:
    holds, found = case.form.methods(case.policy)
    if hidden is not None:
        holds += f" If nothing were left out, its figures would add up to about {hidden:,} more."
    return "\n".join(
        [
            "# Methods",
            "",
            *([f"**{verdict.caveat}**", ""] if verdict.caveat else []),
            f"data.parquet and data.csv hold the same table. {holds}",
            "",
            "| Column | Holds |",
            "|---|---|",
            *(f"| {name} | {meaning} |" for name, meaning in columns.items()),
            "",
            *(
                ["| File | Holds |", "|---|---|", *(f"| {name} | {text} |" for name, text in files.items()), ""]
                if files
                else []
            ),
            f"This table was audited with release-audit {PROGRAM} against these attackers: "
            f"{', '.join(verdict.attackers)}. {found}",
            "",
            "It meets that policy against those attackers. That is no proof of anonymity: an attacker may know more.",
            "",
        ]
    )


def build_manifest(
    folder: Path, case: Case, columns: dict[str, str], hidden: int | None, verdict: Verdict
) -> dict[str, Any]:
    types = pl.read_parquet_schema((folder / "data.parquet").read_bytes())
    fields = [
        {"name": name, "type": _TYPES.get(types[name].base_type(), "string"), "description": text}
        for name, text in columns.items()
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
                **(
                    {"encoding": "utf-8", "schema": {"fields": fields}} if path.name == "data.csv" else {"type": "file"}
                ),
            }
            for path in sorted(folder.iterdir())
        ],
        "release_audit": {
            "version": FORMAT_VERSION,
            "program": PROGRAM,
            "candidate_sha256": verdict.candidate_sha256,
            "timezone": case.policy.input.timezone,
            "unit": verdict.unit,
            **({} if hidden is None else {"hidden": hidden}),
            "release": _settings(case),
            "gate": _limits(case, verdict),
            "attackers": list(verdict.attackers),
        },
    }


def _settings(case: Case) -> dict[str, Any]:
    release = case.policy.recorded
    least = defence_of(release, case.policy.gate.crowd).min_count
    return release.applied | ({"min_count": least} if Shows.COUNTS in case.form.shows else {})


def _limits(case: Case, verdict: Verdict) -> dict[str, Any]:
    applied = {key for shown in case.form.shows for key in _LIMITS.get(shown, ())}
    if "difference_risk" in verdict.attackers:
        applied |= {"max_risk", "max_person_auc"}
    if "relinking_risk" not in verdict.attackers:
        applied.discard("max_relinking_rate")
    limits = verdict.gate | {"max_person_auc": case.policy.gate.person_auc_limit}
    return {key: value for key, value in limits.items() if key in applied}
