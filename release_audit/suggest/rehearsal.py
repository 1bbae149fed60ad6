"""Tries a form by the very functions of a run, but in memory, so that nothing is stored, frozen or spent."""

import json
from datetime import date
from typing import Any

from release_audit.aggregates.closeness import accuracy_of
from release_audit.aggregates.released import FIGURE
from release_audit.attackers.candidate import Candidate, spans_of
from release_audit.attackers.registry import ATTACKERS
from release_audit.attackers.results import Crowds, Result
from release_audit.core.errors import InputError, PolicyError, UnfinishedError
from release_audit.core.wording import share
from release_audit.engine.shards import Runner
from release_audit.forms import form_named
from release_audit.forms.form import ExactForm
from release_audit.forms.study import Lines, Study
from release_audit.forms.values import History, Shows
from release_audit.gate.case import narrowed
from release_audit.gate.private import too_noisy
from release_audit.policy.loading import with_lines
from release_audit.policy.promises import ungiven
from release_audit.protections.utility import measure
from release_audit.settings import Policy
from release_audit.suggest.findings import Suggestion
from release_audit.usefulness import Reading

_ROOM_FOR_NOISE = 0.8


def rehearse(study: Study, history: History, lines: Lines) -> Suggestion | None:
    """The suggestion to put these lines in the policy, if they pass."""
    form, given = form_named(lines["form"]), with_lines(study.policy, lines)
    if given.recorded.resolution is None:
        lines = {key: value for key, value in lines.items() if key != "h3_resolution"}
    try:
        figures = (_attacked if isinstance(form, ExactForm) else _drawn)(form, study, narrowed(given), history)
    except (UnfinishedError, InputError, PolicyError):
        return None
    text = [f"{key} = {value if isinstance(value, date) else json.dumps(value)}" for key, value in lines.items()]
    if unmet := ungiven(given):
        text.append(f"# and remove {', '.join(unmet)}")
    return figures and Suggestion(release=lines, policy_lines="\n".join(["[release]", *text]), **figures)


def _attacked(form: Any, study: Study, policy: Policy, history: History) -> Any:
    placed, runner, results = form.place(study.extract, policy, None), Runner(), []
    if (built := form.build(placed, history, runner)).refusal:
        return None
    table = built.table
    candidate = Candidate(
        lambda n_rows=None: table[:n_rows], built.private, placed, form.shows, spans_of(table, placed), rehearsed=True
    )
    for attacker in ATTACKERS:
        results.append(result := attacker.excuse(form.shows) or attacker.run(candidate, history, runner))
        if isinstance(result, Result) and not result.passed:
            return None
    figures = _described(form, study, candidate.reading) | {"rows": len(table)}
    if Shows.TRIPS in form.shows:
        return figures | {"kept": f"{share(built.counts['trips_shown'] / built.counts['trips'])} of trips"}
    if Shows.TRACES not in form.shows:
        kept = min(table.select(FIGURE.sum()).item() / built.counts["generalised_rows"], 1)
        return figures | {"accuracy": accuracy_of(built.private["compared"]), "kept": f"{share(kept)} of visits"}
    crowds = [result for result in results if isinstance(result, Crowds)]
    risks = {"max_risk": max(each.max_risk for each in crowds), "mean_risk": max(each.mean_risk for each in crowds)}
    utility = measure(study.extract.yardstick.compare(candidate.traces, placed.place, placed.places, policy.recorded))
    return figures | risks | {"utility": utility, "kept": f"{share(utility.visits_kept)} of visits"}


def _drawn(form: Any, study: Study, policy: Any, _history: History) -> Any:
    """The trial noise is shown to nobody but the steward."""
    from release_audit.aggregates.private.mechanisms import draw

    mechanism, extract = form.mechanism(policy, study.extract.locations), study.extract
    data = mechanism.data(extract.travel, mechanism.domain.locate(extract.visits))
    table, _, noise_share = draw(mechanism, data, policy)
    # The real draw will be another, so this one must pass with room to spare.
    if too_noisy(noise_share / _ROOM_FOR_NOISE, policy):
        return None
    figures = _described(form, study, Reading(table, policy, form.geography(policy, extract.locations)))
    return figures | {"rows": len(table), "accuracy": accuracy_of(mechanism.beside_truth(data, table))}


def _described(form: Any, study: Study, reading: Reading) -> dict[str, Any]:
    words = form.words(reading.table.lazy(), reading.policy, reading.geography)
    return {"summary": words.summary, "usefulness": study.extract.truth.judge(reading)}
