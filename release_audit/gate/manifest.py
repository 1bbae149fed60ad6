"""What a published folder says about itself: a Frictionless data package and a methods note.

Both come from the policy and the published files alone, but for the rounded total of what is hidden. The
policy's digest stays in the ledger: it covers private files, and would confirm a guess of one.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from release_audit.aggregates.settings import Private
from release_audit.attackers.candidate import Candidate
from release_audit.core.wording import box, guarantee
from release_audit.forms.past_counts import defence_of
from release_audit.forms.values import Shows
from release_audit.forms.words import Period, Words, extent_of, period_of
from release_audit.gate.case import Case
from release_audit.settings import Policy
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

_TRIED = "The raw data were looked at in a dry run. Any setting that was chosen by it is outside the guarantee."


class About(NamedTuple):
    policy: Policy
    verdict: Verdict
    words: Words
    period: Period
    extent: list[float] | None  # of its places, unless the policy has bounds
    hidden: int | None


def about_release(table: pl.LazyFrame, case: Case, candidate: Candidate, verdict: Verdict) -> About:
    policy, places = case.policy, candidate.source.geography
    period, extent = period_of(table, policy), None if policy.release.bounds else extent_of(table, places)
    assert period  # A table without rows is blocked, unless it was drawn for the policy's period.
    return About(policy, verdict, case.form.words(table, policy, places), period, extent, candidate.hidden)


def methods_note(about: About, files: dict[str, str]) -> str:
    words, verdict = about.words, about.verdict
    biases, release = words.biases, about.policy.release
    if about.hidden is not None:
        biases = [f"If nothing were left out, its figures would add up to about {about.hidden:,} more.", *biases]
    files = {"data.parquet": "The table.", "data.csv": "The same table."} | files
    files["datapackage.json"] = "These facts for programs, with each file's hash."
    parts = [
        "# Methods",
        guarantee(*release.guarantee, verdict.unit) if isinstance(release, Private) else None,
        verdict.caveat and f"**{verdict.caveat}**",
        "\n".join(f"- **{name}:** {text}" for name, text in _facts(about).items()),
        "## What it holds",
        words.holds,
        _table("Column", words.columns),
        _table("File", files),
        "## Known biases",
        "\n".join(f"- {bias}" for bias in biases),
        "## What it protects",
        f"This table was audited with release-audit {PROGRAM} against these attackers: "
        f"{', '.join(verdict.attackers)}. {words.found}",
        _TRIED if verdict.tried_on_raw_data else None,
        "It meets the publisher's policy against those attackers. That is no proof of anonymity: an attacker may "
        "know more.",
        "To check a copy of this folder against its manifest, run `release-audit verify` on it.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _facts(about: About) -> dict[str, str]:
    policy, period = about.policy, f"{about.period}, by the clock of {_literal(about.policy.input.timezone)}."
    if about.period.of_buckets:
        period += " Those are the dates of its time buckets, which the data may not fill."
    bounds = box(policy.release.bounds) + "." if policy.release.bounds else "None were set."
    if about.extent:
        lie = "rectangles lie" if "south" in about.words.columns else "places have their centres"
        bounds += f" Its {lie} within {box(about.extent)}."
    facts = {
        "Form": f"{about.words.summary}.",
        "Period": period,
        "Bounds": bounds,
        "Licence": _literal(policy.publish.licence) or "None is stated. Ask the publisher before you pass it on.",
        "Contact": _literal(policy.publish.contact) or "None is stated.",
    }
    if earlier := about.verdict.supersedes:
        facts["Supersedes"] = f"{_literal(earlier)}. Use this release in its place, and do not add the two together."
    return facts


def _table(heading: str, rows: dict[str, str]) -> str:
    lines = (f"| `{name}` | {text} |" for name, text in rows.items())
    return "\n".join([f"| {heading} | Holds |", "|---|---|", *lines])


def _literal(text: str | None) -> str:
    """A user's text on one line, in which Markdown finds no markup."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join((text or "").split()))


def build_manifest(folder: Path, case: Case, about: About) -> dict[str, Any]:
    types = pl.read_parquet_schema((folder / "data.parquet").read_bytes())
    verdict, terms = about.verdict, case.policy.publish
    fields = [
        {"name": name, "type": _TYPES.get(types[name].base_type(), "string"), "description": text}
        for name, text in about.words.columns.items()
    ]
    stated = {
        "hidden": about.hidden,
        "bounds": case.policy.release.bounds,
        "extent": about.extent,
        "licence": terms.licence,
        "contact": terms.contact,
        "supersedes": verdict.supersedes,
    }
    return {
        "name": verdict.folder,
        "description": about.words.summary,
        **_licenses(terms.licence or ""),
        **({"contributors": [{"title": terms.contact, "role": "publisher"}]} if terms.contact else {}),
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
            "period": {"first": str(about.period.first), "last": str(about.period.last)},
            **{key: value for key, value in stated.items() if value is not None},
            "biases": about.words.biases,
            "release": _settings(case),
            "gate": _limits(case, verdict),
            "attackers": list(verdict.attackers),
        },
    }


def _licenses(licence: str) -> dict[str, Any]:
    """Frictionless takes an identifier or an address, and no other text."""
    kinds = {"name": r"[-a-zA-Z0-9._]+", "path": r"https?://\S+"}
    found = [{key: licence} for key, like in kinds.items() if re.fullmatch(like, licence)]
    return {"licenses": found} if found else {}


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
