"""The whole search, for one extract."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import cast

from threadpoolctl import threadpool_limits

from release_audit.aggregates.settings import Private
from release_audit.engine.threads import core_count
from release_audit.forms import FORMS, form_named
from release_audit.forms.study import Lines, Proposal, Study
from release_audit.forms.values import History, Shows
from release_audit.gate.budget import overspending
from release_audit.gate.case import Case
from release_audit.gate.overlap import before, overlap_objections, overlapping, republishing
from release_audit.gate.steps import validated
from release_audit.places import has_rectangles
from release_audit.policy.loading import with_lines
from release_audit.settings import Policy
from release_audit.store.integrity import check_home
from release_audit.store.memory import history_of
from release_audit.suggest.findings import Suggestion, Suggestions, premises
from release_audit.suggest.rehearsal import rehearse

TRIES = 3  # forms to build for one purpose before giving it up


def suggest_forms(case: Case, progress: Callable[[str, float], None]) -> Suggestions:
    progress("reading the extract", 0)
    reader, releases = (
        replace(case, policy=case.given),
        check_home(case.home, case.ledger),
    )  # with every declared column
    study = Study(extract := validated(reader)[0], case.given, progress)
    history = history_of(case.home, before(releases, case.extract), extract.person_keys)
    overlaps = overlapping(Policy(), releases, case.extract, extract.spans)
    obstacles = republishing(releases, case.extract, "") + overlap_objections(
        case.policy, releases, case.extract, overlaps
    )
    notes = [f"Only a private form can be published as things stand. {obstacle}" for obstacle in obstacles]
    progress("trying each form", 0)
    # Each form has a thread that proposes and waits. The work, which takes the memory, is done one piece to a core.
    with ThreadPoolExecutor(core_count()) as work, ThreadPoolExecutor(len(FORMS)) as pool, threadpool_limits(1):
        try:
            searches = [pool.submit(_search, case, study, history, name, work) for name in FORMS]
            for done, _ in enumerate(as_completed(searches), 1):
                progress("trying each form", done / len(FORMS))
        finally:
            work.shutdown(wait=False, cancel_futures=True)
    notes += [note for search in searches for note in search.result()[1]]
    found = [each for search in searches for each in search.result()[0]]
    found.sort(key=lambda each: each.usefulness.score if each.usefulness else 1)
    return Suggestions(
        extract=case.extract,
        policy_sha256=premises(case.given),
        suggestions=found,
        screened=study.screened,
        notes=list(dict.fromkeys(notes)),
    )


def _search(
    case: Case, study: Study, history: History, name: str, work: Executor
) -> tuple[list[Suggestion], list[str]]:
    """One form's suggestions, and notes on the purposes that it cannot meet."""
    tried, met, notes = dict[str, Future[Suggestion | None]](), set[str](), list[str]()

    def start(lines: Lines) -> Future[Suggestion | None]:
        if str(lines) not in tried:
            tried[str(lines)] = work.submit(rehearse, study, history, {"form": name} | lines)
        return tried[str(lines)]

    proposals = work.submit(lambda: list(_proposals(case, study, name))).result()
    for proposal in proposals:
        if proposal.tries and proposal.unless in (None, proposal.purpose):
            start(proposal.tries[0])
    for proposal in (each for each in proposals if each.unless not in met):
        for lines in proposal.tries[:TRIES]:
            if suggestion := start(lines).result():
                suggestion.purposes.append(proposal.purpose)
                met.add(proposal.purpose)
                break
        else:
            notes += filter(None, [proposal.otherwise])
    return list(filter(None, (each.result() for each in tried.values()))), notes


def _proposals(case: Case, study: Study, name: str) -> Iterator[Proposal]:
    form, policy, obstacle = form_named(name), with_lines(case.given, {"form": name}), None
    if has_rectangles(study.extract.visits) and Shows.RECTANGLES not in form.shows:
        return  # Rectangles that another system made have no other form.
    if policy.input.unit == "trip" and Shows.TRACES in form.shows:
        return
    if isinstance(policy.release, Private):
        obstacle = "It needs [budget] epsilon, and a home made by `release-audit init`."
        if policy.budget.epsilon is not None and case.home.initialised:
            obstacle = overspending(case.ledger, cast(Policy[Private], policy))
    if obstacle:
        yield Proposal(name, [], otherwise=f"The form {name} was not tried. {obstacle}")
    else:
        yield from form.propose(study, policy)
