"""The search for passing forms, as a job. It is no asset, since a job that selects every asset should not run it."""

from pathlib import Path

import dagster as dg

from release_audit.defs.audit import SUGGEST_JOB, Audit
from release_audit.defs.step import Step
from release_audit.gate.case import Case
from release_audit.report.render import report_suggestions
from release_audit.suggest.findings import Suggestion, Suggestions
from release_audit.suggest.search import suggest_forms


def build_suggest_job(audit: Audit) -> dg.JobDefinition:
    @dg.op(name=audit.named("suggest"), required_resource_keys={audit.named("audit")}, out=dg.Out(dg.Nothing))
    def suggest(context: dg.OpExecutionContext) -> None:
        step = Step.of_job(audit, context, "suggest")
        progress = step.progress()

        def search(case: Case) -> tuple[Suggestions, Path | None]:
            found = suggest_forms(case, lambda _stage, share: progress(share))
            return found, report_suggestions(case, found, step.policy_file)

        found, report = step.perform(search)
        opening = (
            f"These forms of {found.extract} passed every attacker, the most useful first. Put one form's lines in the "
            "policy, in place of those keys, and audit again."
            if found.suggestions
            else "No form of this extract passes and keeps enough. It needs more people, or another gate."
        )
        forms = [
            f"\n# {n}: {_describe(each)}\n{each.policy_lines}" for n, each in enumerate(found.suggestions, start=1)
        ]
        step.conclude(None, "\n".join([opening, *found.notes, *([f"Report: {report}"] if report else []), *forms]))

    @dg.job(name=audit.named(SUGGEST_JOB), partitions_def=audit.partitions, executor_def=dg.in_process_executor)
    def job() -> None:
        """Lists forms of an extract that would pass. Pick the extract as the partition; the forms end the run's log."""
        suggest()

    return job


def _describe(form: Suggestion) -> str:
    kept, score = form.kept and f"keeps {form.kept}", f"score {form.usefulness.score:.2f}" if form.usefulness else ""
    return f"{', '.join(form.purposes)} ({'; '.join(filter(None, [form.summary, kept, score]))})"
