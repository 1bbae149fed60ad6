"""Writes report.html."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from release_audit.aggregates.settings import Private
from release_audit.attackers.membership import Membership
from release_audit.attackers.registry import ATTACKERS
from release_audit.core import wording
from release_audit.core.errors import GateError, PolicyError
from release_audit.engine.shards import Runner
from release_audit.forms.values import Shows
from release_audit.forms.words import period_of
from release_audit.gate.advice import next_step
from release_audit.gate.budget import account
from release_audit.gate.case import Case
from release_audit.gate.judge import REPORT, evidence_in, judge
from release_audit.gate.steps import candidate_of
from release_audit.places.gazetteer import CREDIT
from release_audit.report import charts, plain
from release_audit.store.dossier import CANDIDATE, PROGRAM
from release_audit.store.files import write_whole
from release_audit.store.ledger import Ledger
from release_audit.store.verdict import Verdict
from release_audit.suggest.applying import last_suggested
from release_audit.suggest.findings import SUGGESTIONS, Suggestions
from release_audit.usefulness import QUESTIONS

# Each part is a template here, and a module whose `context` measures what it shows.
_PARTS = {
    Shows.TRACES: "traces",
    Shows.RECTANGLES: "rectangles",
    Shows.TRIPS: "trips",
    Shows.COUNTS: "aggregate",
    Shows.NOISY_COUNTS: "aggregate",
}


def write_report(case: Case, runner: Runner, policy_file: Path | None = None) -> Path:
    """Report on the evidence as it stands, whether or not it passes. Only report.html is ever replaced."""
    verdict, candidate, stored = judge(case), candidate_of(case), case.dossier.read(SUGGESTIONS)
    ever = Suggestions(**stored) if stored else None
    suggested, has_rows = last_suggested(case), verdict.candidate["rows"] > 0 and not plain.left_nothing(verdict)
    parts = [_PARTS[shown] for shown in case.form.shows if shown in _PARTS]
    measured: dict[str, Any] = dict.fromkeys(["kept", "areas", "busiest", "accuracy"])
    for part in parts:
        measured |= import_module(f"{__package__}.{part}").context(candidate, verdict, suggested, runner)
    release, places = case.policy.release, candidate.source.geography
    was_suggested = any(
        all(
            each.release.get(key) in (None, verdict.release.get(key))
            for key in ("form", "h3_resolution", "time_precision")
        )
        for each in (ever.suggestions if ever else ())
    )
    table = pl.scan_parquet(case.dossier.content(CANDIDATE, "candidate"))
    page = (
        _environment()
        .get_template("report.html")
        .render(
            measured,
            parts=parts,
            usefulness=candidate.extract.truth.judge(candidate.reading) if has_rows else None,
            questions=QUESTIONS,
            verdict=verdict,
            next_step=next_step(case.home, verdict, policy_file, case.ledger),
            policy=case.policy,
            words=case.form.words(table, case.policy, places),
            period=period_of(table, case.policy),
            guarantee=wording.guarantee(*release.guarantee, verdict.unit) if isinstance(release, Private) else None,
            suppressed=getattr(release, "suppress", False),
            change=_change(verdict, case.ledger),
            budget=account(case.ledger, case.policy.budget).summary if isinstance(release, Private) else None,
            chosen_from_data=isinstance(release, Private)
            and (release.chosen_from_data or was_suggested or verdict.tried_on_raw_data),
            attackers=ATTACKERS,
            of_other_forms=[each.name for each in ATTACKERS if each.excuse(case.form.shows)],
            tested=[
                each.threat
                for each in ATTACKERS
                if each.name in verdict.attackers and verdict.attackers[each.name].limit is not None
            ],
            suggested=suggested,
            frontier=charts.frontier(suggested.screened)
            if suggested and suggested.screened and not candidate.extract.locations
            else None,
            credit=CREDIT,
            version=PROGRAM,
        )
    )
    folder = case.dossier.folder
    name = f"report-{1 + len(list(folder.glob('report-[0-9]*.html')))}-{verdict.decided_at:%Y%m%dT%H%M%SZ}.html"
    for each in (name, "report.html"):
        write_whole(folder / each, page.encode())
    case.dossier.write(REPORT, {"file": name, "on": evidence_in(verdict)})
    return folder / name


@cache
def _environment() -> Environment:
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.globals.update(plain=plain, between=wording.between)
    environment.filters.update(
        share=wording.share,
        percent=wording.percent,
        metres=wording.metres,
        minutes=wording.minutes,
        count="{:,}".format,
        cell_width=wording.cell_width,
        box=wording.box,
    )
    return environment


def report_suggestions(case: Case, found: Suggestions, policy_file: Path | None) -> Path | None:
    """Keep them, and return a report that shows them. The caller holds the home's run lock."""
    case.dossier.write(SUGGESTIONS, found.model_dump(mode="json"))
    try:
        return write_report(case, Runner(), policy_file)
    except (GateError, PolicyError):
        return None  # There is no audit under this policy yet; its report will have them.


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
    elif len(aucs := [each.value or 0 for each in membership if isinstance(each, Membership)]) == 2:
        risk = ", and right guesses of who is in the table from {:.1%} to {:.1%}".format(*aucs)
    if last.unit != verdict.unit:
        return f"The last extract, {last.extract}, {outcome} under {policy} policy, which counted {last.units}."
    return (
        f"The last extract, {last.extract}, {outcome} under {policy} policy. "
        f"{verdict.units.capitalize()} went from {last.input['people']:,} to {verdict.input['people']:,}{risk}."
    )
