"""The steps of an audit in turn, for what is no run of the job: a dry run, and an approval."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from release_audit.attackers.registry import ATTACKERS
from release_audit.engine.shards import Runner
from release_audit.gate import steps
from release_audit.gate.case import Case
from release_audit.gate.judge import decide, run_attacker
from release_audit.gate.purge import clear_trial
from release_audit.store.acts import Act, Signed
from release_audit.store.dossier import CANDIDATE
from release_audit.store.verdict import Verdict

Progress = Callable[[str, float], None]
Reporter = Callable[[Case], Path]


def prepare(case: Case, progress: Progress) -> None:
    for name, step in (
        ("raw_trajectories", steps.read),
        (steps.VALIDATED, steps.validate),
        (steps.PLACES, steps.place),
    ):
        progress(name, 0)
        step(case)
    progress(CANDIDATE, 0)
    steps.build(case, Runner(progress=partial(progress, CANDIDATE)))


def attack(case: Case, progress: Progress) -> None:
    for attacker in ATTACKERS:
        progress(attacker.name, 0)
        run_attacker(case, attacker, partial(progress, attacker.name))


def dry_run(case: Case, signed: Signed, report: Reporter, progress: Progress) -> tuple[Verdict, Path]:
    """The verdict that a run would reach, and its report. The caller holds the home's run lock.

    It works in a dossier of its own, so it leaves the publisher no evidence, and spoils none of a held extract's.
    """
    case = replace(case, dossier=replace(case.dossier, trial=True), made={})
    case.dossier.folder.mkdir(exist_ok=True)
    try:
        prepare(case, progress)
        attack(case, progress)
        progress("audit_report", 0)
        page, verdict = report(case), decide(case)
    finally:
        clear_trial(case.dossier.folder)
    about = verdict.model_dump(include={"extract", "policy_sha256", "passed"})
    case.ledger.enact(Act(kind="dry_run", **signed._asdict(), **about, replaces=verdict.supersedes))
    return verdict, page
