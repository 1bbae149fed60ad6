"""The whole search, for one extract."""

from collections.abc import Callable

from release_audit.core.periods import visited
from release_audit.forms.form import Shows
from release_audit.gate.history import overlap_objections, overlapping, republishing
from release_audit.gate.integrity import check_home
from release_audit.ingest.validate import validate_rows
from release_audit.store.ledger import Ledger
from release_audit.suggest.density import suggest_density
from release_audit.suggest.findings import Suggestions, premises
from release_audit.suggest.rehearsal import Rehearsal
from release_audit.suggest.totals import suggest_totals
from release_audit.suggest.traces import suggest_traces
from release_audit.workspace import Workspace


def suggest_forms(work: Workspace, ledger: Ledger, progress: Callable[[str, float], None]) -> Suggestions:
    progress("reading the extract", 0)
    reader, releases = work, check_home(work.home, ledger)
    if Shows.TRACES not in work.form.shows:  # An aggregate form would leave the attributes unread.
        reader = Workspace(work.home, work.extract, work.whole_policy.with_release(form="trajectories"))
    validated = validate_rows(reader.raw(keep=False), reader.policy, reader.locations, reader.form.faults)
    rehearsal = Rehearsal(reader, ledger, validated, progress)
    screened, notes = suggest_traces(rehearsal), []
    if "south" not in validated.visits:  # Rectangles that another system made have no other form.
        suggest_totals(rehearsal)
        notes += suggest_density(rehearsal)
    overlaps = overlapping(reader, releases, work.extract, *visited(validated.visits["datetime"]))
    obstacles = republishing(releases, work.extract, "") + overlap_objections(reader, releases, work.extract, overlaps)
    return Suggestions(
        extract=work.extract,
        policy_sha256=premises(work.whole_policy),
        suggestions=[suggestion for suggestion in rehearsal.tried.values() if suggestion],
        screened=screened,
        notes=[f"These cannot be published as things stand. {obstacle}" for obstacle in obstacles] + notes,
    )
