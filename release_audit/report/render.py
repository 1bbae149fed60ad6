"""Writes report.html."""

from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from release_audit.attackers.registry import ATTACKERS
from release_audit.core import wording
from release_audit.engine.shards import Runner
from release_audit.forms.form import Shows
from release_audit.gate.budget import account
from release_audit.gate.judge import judge
from release_audit.store.files import write_whole
from release_audit.store.ledger import Ledger
from release_audit.store.verdict import Verdict
from release_audit.workspace import Workspace

# Each part is a template here, and a module whose `context` measures what it shows.
_PARTS = {
    Shows.TRACES: "traces",
    Shows.RECTANGLES: "rectangles",
    Shows.COUNTS: "aggregate",
    Shows.NOISY_COUNTS: "aggregate",
}


def write_report(work: Workspace, ledger: Ledger, runner: Runner) -> Path:
    """Report on the evidence as it stands, whether or not it passes."""
    from release_audit.report import charts  # Matplotlib takes half a second to import.
    from release_audit.suggest.findings import SUGGESTIONS, Suggestions, premises

    verdict, stored = judge(work, ledger), work.read_record(SUGGESTIONS)
    ever = Suggestions(**stored) if stored else None
    suggested = ever if ever and ever.policy_sha256 == premises(work.whole_policy) else None
    parts, measured = [_PARTS[shown] for shown in work.form.shows if shown in _PARTS], dict[str, Any](kept=None)
    for part in parts:
        measured |= import_module(f"{__package__}.{part}").context(work, verdict, suggested, runner)
    private, charges = Shows.NOISY_COUNTS in work.form.shows, ledger.charges().values()
    was_suggested = any(
        all(
            each.release.get(key) in (None, verdict.release.get(key))
            for key in ("form", "h3_resolution", "time_precision")
        )
        for each in (ever.suggestions if ever else ())
    )
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(
        share=wording.share,
        metres=wording.metres,
        minutes=wording.minutes,
        count="{:,}".format,
        cell_width=wording.cell_width,
    )
    page = environment.get_template("report.html").render(
        measured,
        parts=parts,
        verdict=verdict,
        policy=work.policy,
        form=work.form,
        change=_change(verdict, ledger),
        budget=account(charges, work.policy.budget).summary if private else None,
        chosen_from_data=private and (work.policy.release.chosen_from_data or was_suggested),
        attackers=ATTACKERS,
        tested=[
            each.threat
            for each in ATTACKERS
            if each.name in verdict.attackers and verdict.attackers[each.name].limit is not None
        ],
        suggested=suggested,
        frontier=charts.frontier(suggested.screened) if suggested and not work.locations else None,
        version=version("release-audit"),
    )
    write_whole(work.folder / "report.html", page.encode())
    return work.folder / "report.html"


def _change(verdict: Verdict, ledger: Ledger) -> str:
    """How this verdict compares with the latest on another extract."""
    last = next((other for other in reversed(ledger.verdicts()) if other.extract != verdict.extract), None)
    if last is None:
        return "This is the first extract audited in this home."
    outcome = "passed" if last.passed else "was blocked"
    policy = "the same" if last.policy_sha256 == verdict.policy_sha256 else "another"
    risk, membership = "", [each.attackers.get("membership_risk") for each in (last, verdict)]
    if last.mean_risk is not None and verdict.mean_risk is not None:
        then, now = wording.share(last.mean_risk), wording.share(verdict.mean_risk)
        risk = f", and the worst attacker's mean risk from {then} to {now}"
    elif len(aucs := [result.value for result in membership if result and result.value]) == 2:
        risk = f", and the membership attack's AUC from {aucs[0]:.3f} to {aucs[1]:.3f}"
    return (
        f"The last extract, {last.extract}, {outcome} under {policy} policy. "
        f"People went from {last.input['people']:,} to {verdict.input['people']:,}{risk}."
    )
