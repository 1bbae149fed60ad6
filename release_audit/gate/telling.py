"""Notes how a run ended, for `status`, and posts a notice if that is news."""

from release_audit.gate.advice import command
from release_audit.store.home import Home
from release_audit.store.notices import Topic, post
from release_audit.store.outcomes import Ended, Outcome, last_outcome, note_outcome

# A notice leaves the building, so it has none of a run's own words or figures.
_NOTICES: dict[Outcome, tuple[Topic, str]] = {
    Outcome.PUBLISHED: ("published", "It passed, and is published."),
    Outcome.HELD: ("held", "It passed, and waits for approval."),
    Outcome.BLOCKED: ("blocked", "The gate blocked it. Nothing was published."),
    Outcome.UNUSABLE: ("failed", "The extract or the policy cannot be used."),
    Outcome.UNAVAILABLE: ("failed", "The home or the cluster cannot be used for now."),
    Outcome.CRASHED: ("failed", "Its run crashed, or was killed."),
}


def tell(home: Home, extract: str | None, ended: Ended) -> None:
    """Without an `extract`, the run ended before it had found one, as under a broken policy."""
    last = last_outcome(home, extract) if extract else None
    if ended.outcome in _NOTICES and not (last and (last.outcome, last.policy) == (ended.outcome, ended.policy)):
        topic, sentence = _NOTICES[ended.outcome]
        more = command("history" if topic == "published" else "status", home)
        post(home, topic, extract or "an audit", f"{sentence} See {more}.")
    if extract:
        note_outcome(home, extract, ended)
