"""Writes report.html."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from release_audit import wording
from release_audit.attacks.engine.shards import Runner
from release_audit.gate.attackers import ATTACKERS
from release_audit.gate.judge import judge
from release_audit.gate.ledger import Ledger
from release_audit.gate.manifest import describe_columns
from release_audit.gate.verdict import Verdict
from release_audit.home import write_whole
from release_audit.report.study import MOST_TARGETS, Study, exposure_in, fewest_on_map, study
from release_audit.suggest import Suggestions, premises
from release_audit.workspace import Workspace

SUGGESTIONS = "suggestions"


def write_report(work: Workspace, ledger: Ledger, runner: Runner) -> Path:
    """Report on the evidence as it stands, whether or not it passes."""
    verdict, stored = judge(work, ledger), work.read_record(SUGGESTIONS)
    found = study(work, verdict, runner)
    suggested = Suggestions(**stored) if stored and stored["policy_sha256"] == premises(work.policy) else None
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(
        share=wording.share,
        metres=wording.metres,
        minutes=wording.minutes,
        count="{:,}".format,
        form=wording.form,
        cell_width=wording.cell_width,
    )
    page = environment.get_template("report.html").render(
        verdict=verdict,
        policy=work.policy,
        change=_change(verdict, ledger),
        columns=describe_columns(work.policy),
        attackers=ATTACKERS,
        after={
            attacker.name: exposure_in(verdict, attacker.name)
            for attacker in ATTACKERS
            if attacker.name in verdict.attackers
        },
        tested=[
            each.threat
            for each in ATTACKERS
            if each.name in verdict.attackers and verdict.attackers[each.name].limit is not None
        ],
        study=found,
        suggested=suggested,
        charts=_charts(work, verdict, found, suggested),
        most_targets=MOST_TARGETS,
        fewest_on_map=fewest_on_map(work.policy.gate),
        version=version("release-audit"),
    )
    write_whole(work.folder / "report.html", page.encode())
    return work.folder / "report.html"


def _charts(work: Workspace, verdict: Verdict, found: Study, suggested: Suggestions | None) -> dict[str, str]:
    from release_audit.report import charts  # Matplotlib takes half a second to import.

    points = {stage: (1.0, max(each.mean_risk for each in by.values())) for stage, by in found.before.items() if by}
    if verdict.mean_risk is not None:
        points["This candidate"] = found.utility.visits_kept, verdict.mean_risk
    others = [(form.utility.visits_kept, form.mean_risk) for form in suggested.suggestions] if suggested else []
    drawn: dict[str, str] = {
        "curve": charts.knowledge_curve(found.curve, work.policy.gate.knowledge_length),
        "risk_and_utility": charts.risk_and_utility(points, others),
    }
    if suggested and not work.locations:
        drawn["frontier"] = charts.frontier(suggested.screened)
    if found.areas is not None and len(found.areas):
        drawn |= {column: charts.hexagon_map(found.areas, column) for column in ("risk", "removed")}
    return drawn


def _change(verdict: Verdict, ledger: Ledger) -> str:
    """How this verdict compares with the latest on another extract."""
    last = next((other for other in reversed(ledger.verdicts()) if other.extract != verdict.extract), None)
    if last is None:
        return "This is the first extract audited in this home."
    outcome = "passed" if last.passed else "was blocked"
    policy = "the same" if last.policy_sha256 == verdict.policy_sha256 else "another"
    return (
        f"The last extract, {last.extract}, {outcome} under {policy} policy. "
        f"People went from {last.input['people']:,} to {verdict.input['people']:,}, and the worst attacker's "
        f"mean risk from {wording.share(last.mean_risk)} to {wording.share(verdict.mean_risk)}."
    )
