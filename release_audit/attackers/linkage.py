"""The attacker who holds everyone's real profile, and matches the release to it."""

from fractions import Fraction

from release_audit.attackers.attacker import Attacker
from release_audit.attackers.candidate import Candidate
from release_audit.attackers.results import Result
from release_audit.attacks.habits import as_traces
from release_audit.attacks.linking import BOUND, CONFIGURATIONS, Linked, link, upper_bound
from release_audit.core.wording import share
from release_audit.engine.codes import number
from release_audit.engine.numbering import number_nullable
from release_audit.engine.shards import Runner
from release_audit.forms.values import History
from release_audit.settings import exactly
from release_audit.traces.generalise import rotation_of, suppresses

_HIDDEN = "ids change between the extracts or the attack fails"


class Linkage(Result):
    success: float
    baseline_random: float
    configuration: str
    sampled: int
    interval: tuple[float, float]
    classes: int


def attack(candidate: Candidate, history: History, runner: Runner) -> Result:
    whole, shown, limit = candidate.source, candidate.traces, candidate.policy.gate.linkage_limit
    if bound := passes_at_worst(candidate, limit):
        return bound
    pseudonyms = rotation_of(whole.policy.release)
    traces = as_traces([shown, whole.traces] if suppresses(whole.policy.release) else [shown], pseudonyms)
    linked = link(traces[0], traces[-1], CONFIGURATIONS, runner.progress)
    return judge_linking(linked, limit, "holds everyone's real profile")


def passes_at_worst(candidate: Candidate, limit: float) -> Result | None:
    """For a rehearsal: a pass, if no linking attack whatever could exceed the limit."""
    if not candidate.rehearsed:
        return None
    classes, values = candidate.traces.visits.classes, candidate.traces.sensitive
    count = int(classes.max()) + 1 if values is None else len(number(classes, number_nullable(values)[0]).rows)
    bound = judge_linking(upper_bound(len(classes), count), limit, "knows anything", "this is a rehearsal")
    return bound if bound.passed else None


def judge_linking(linked: Linked, limit: float, who: str, unmeasured: str = _HIDDEN) -> Result:
    """Judge the upper bound of a linking attack by someone `who` does something."""
    if not linked.control_found:
        return Result(passed=False, finding="Linkage is unmeasured: the attack missed people planted for it to find.")
    rate, low, high, chance = (
        n / linked.pseudonyms for n in (linked.right, linked.at_least, linked.at_most, linked.by_chance)
    )
    finding = (
        f"Someone who {who} links {share(rate)} of pseudonyms to the right person, "
        f"where guessing links {share(chance)}."
    )
    if linked.unseen:
        finding = (
            f"Someone who {who} could link up to {share(rate)} of pseudonyms to the right person. Of that, "
            f"{share(linked.unseen / linked.pseudonyms)} is the worst case for people whose id or value is new, "
            "and may have changed."
        )
    if linked.sampled + linked.unseen < linked.classes and low < high:
        finding += f" A sample of {linked.sampled:,} puts it at {share(low)} to {share(high)} (95%); the higher counts."
    if linked.configuration == BOUND:
        finding = (
            f"Someone who {who} could link up to {share(rate)} of pseudonyms to the right person. "
            f"The real rate cannot be measured, since {unmeasured}."
        )
    passed = Fraction(min(linked.at_most, linked.classes)) <= exactly(limit) * linked.pseudonyms
    figures = {
        "success": rate,
        "baseline_random": chance,
        "configuration": linked.configuration,
        "sampled": linked.sampled,
    }
    return Linkage.of(passed, finding, "linked", high, limit, **figures, interval=[low, high], classes=linked.classes)


ATTACKER = Attacker(
    "linkage_risk", "Linkability", "Holds everyone's real profile, and matches pseudonyms to it.", attack
)
