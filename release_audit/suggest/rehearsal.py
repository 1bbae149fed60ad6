"""Tries a form by the very steps of a run, but in memory, so that nothing is stored, frozen or spent."""

import json
from collections.abc import Callable, Iterable
from datetime import date
from functools import cached_property
from typing import Any

import polars as pl

from release_audit import preparation
from release_audit.aggregates.closeness import accuracy_of
from release_audit.attackers.registry import ATTACKERS
from release_audit.attackers.results import Result
from release_audit.attackers.trial import Trial
from release_audit.core.errors import InputError, PolicyError, UnfinishedError
from release_audit.engine.shards import Runner
from release_audit.forms.form import Shows
from release_audit.gate.history import before
from release_audit.ingest.validate import Validated
from release_audit.policy.promises import ungiven
from release_audit.protections.utility import Yardstick, measure
from release_audit.store.ledger import Ledger
from release_audit.suggest.findings import Suggestion
from release_audit.workspace import CANDIDATE, Record, Workspace

TRIES = 3  # forms to build for one purpose before giving it up


class Sketch(Workspace):
    """A workspace that keeps its tables in memory."""

    def __init__(self, work: Workspace, validated: Validated, form: dict[str, Any]) -> None:
        super().__init__(work.home, work.extract, work.whole_policy.with_release(**form))
        self._facts: dict[str, Record] = {}
        self._tables: dict[str, pl.DataFrame] = {}
        self.save("validated_trajectories", {"input": validated.counts}, validated=validated.visits, ids=validated.ids)

    def save(self, step: str, facts: Record, **tables: pl.DataFrame) -> None:
        self._facts[step] = {"sha256": {}, **facts}
        self._tables |= tables

    def facts(self, step: str) -> Record:
        return self._facts[step]

    def load(self, step: str, name: str) -> pl.DataFrame:
        return self._tables[name]


class Rehearsal:
    def __init__(
        self, work: Workspace, ledger: Ledger, validated: Validated, progress: Callable[[str, float], None]
    ) -> None:
        self.work, self.ledger, self.validated, self.progress = work, ledger, validated, progress
        self.tried: dict[str, Suggestion | None] = {}

    @cached_property
    def yardstick(self) -> Yardstick:
        return Yardstick(self.validated.visits, self.work.locations)

    def sketch(self, form: dict[str, Any]) -> Sketch:
        return Sketch(self.work, self.validated, form)

    def offer(self, purpose: str, forms: Iterable[dict[str, Any]]) -> bool:
        """Keep the first of a few forms that passes, if any does."""
        for _, form in zip(range(TRIES), forms, strict=False):
            if str(form) not in self.tried:
                self.tried[str(form)] = self._audit(form)
            if suggestion := self.tried[str(form)]:
                suggestion.purposes.append(purpose)
                return True
        return False

    def describe(self, form: dict[str, Any], rows: int, **figures: Any) -> Suggestion:
        sketch = self.sketch(form)
        form = {
            key: value
            for key, value in form.items()
            if key != "h3_resolution" or not (sketch.locations or sketch.policy.release.zones)
        }
        lines = [f"{key} = {value if isinstance(value, date) else json.dumps(value)}" for key, value in form.items()]
        if unmet := ungiven(sketch.whole_policy):
            lines.append(f"# and remove {', '.join(unmet)}")
        summary, lines = sketch.form.summary(sketch.policy), ["[release]", *lines]
        return Suggestion(
            purposes=[], summary=summary, release=form, policy_lines="\n".join(lines), rows=rows, **figures
        )

    def _audit(self, form: dict[str, Any]) -> Suggestion | None:
        sketch, results = self.sketch(form), []
        trial = Trial(sketch, Runner(), lambda: before(self.ledger.releases(), sketch.extract))
        try:
            preparation.find_places(sketch)
            rows = preparation.build_candidate(sketch, self.ledger, trial.runner)["rows"]
            if sketch.facts(CANDIDATE)["refusal"]:
                return None
            for attacker in ATTACKERS:
                if isinstance(result := attacker.excuse(sketch.form) or attacker.attack(trial), Result):
                    if not result.passed:
                        return None
                    results.append(result)
        except (UnfinishedError, InputError, PolicyError):
            return None
        if Shows.TRACES not in sketch.form.shows:
            return self.describe(form, rows, accuracy=accuracy_of(sketch.load(CANDIDATE, "compared")))
        risks = {name: max(result.figures.get(name, 0) for result in results) for name in ("max_risk", "mean_risk")}
        return self.describe(form, rows, utility=measure(sketch.compared_with(self.yardstick)), **risks)
