"""Results and verdicts as Dagster shows them."""

from typing import Any

import dagster as dg

from release_audit.attackers.results import Result
from release_audit.store.verdict import Verdict

_BAR = 30


def result_metadata(result: Result | str) -> dict[str, Any]:
    if isinstance(result, str):
        return {"not_applicable": result}
    metadata = {
        "passed": result.passed,
        "finding": result.finding,
        "against_limit": result.against_limit,
        **risk_metadata(result),
        **result.figures,
    }
    for name in metadata.keys() & {"attacks", "game"}:
        rows = [{key: value for key, value in row.items() if key != "roc"} for row in metadata[name]]
        metadata[name] = dg.MetadataValue.table([dg.TableRecord(row) for row in rows]) if rows else None
    if bands := metadata.get("people_by_crowd"):
        most = max(bands.values())
        bars = [f"{band:>5} {people:>10,} {'█' * -(-_BAR * people // most)}" for band, people in bands.items()]
        metadata["people_by_crowd"] = dg.MetadataValue.md("\n".join(["```", "crowd     people", *bars, "```"]))
    return metadata


def risk_metadata(*results: Result | str) -> dict[str, float]:
    """The worst of these risks, on one scale for every measure: 1 is the limit."""
    measured = [result for result in results if isinstance(result, Result)]
    ratios = [result.value / result.limit for result in measured if result.limit and result.value is not None]
    return {"risk_over_limit": max(ratios)} if ratios else {}


def verdict_metadata(verdict: Verdict, next_step: str) -> dict[str, Any]:
    """Dagster plots each number across extracts, so only risks are given as numbers."""
    rows = [f"| {name} | {result.outcome} | {result.against_limit} |" for name, result in verdict.attackers.items()]
    return {
        "extract": verdict.extract,
        "verdict": verdict.headline,
        "next_step": next_step,
        "deciding_attacker": verdict.deciding_attacker,
        "attackers": dg.MetadataValue.md("\n".join(["| Attacker | Result | Risk |", "|---|---|---|", *rows])),
        **risk_metadata(*verdict.attackers.values()),
        **({} if verdict.mean_risk is None else {"mean_risk": verdict.mean_risk}),
        "candidate": f"{verdict.candidate['rows']:,} rows, {verdict.candidate['people']:,} {verdict.units}",
        "candidate_sha256": verdict.candidate_sha256,
        "policy_sha256": verdict.policy_sha256,
    }
