"""A verdict's figures in plain words, for the report and the terminal alike."""

from math import prod
from typing import NamedTuple

from release_audit.core.wording import counted, share
from release_audit.store.verdict import Verdict

# Each completes "Someone who ...".
_ATTACKERS = {
    "location_risk": "knows where some visits were",
    "unique_location_risk": "knows some places",
    "location_sequence_risk": "knows some visits in order",
    "location_time_risk": "knows places and times",
    "location_frequency_risk": "knows how often at each place",
    "location_probability_risk": "knows each place's share",
    "location_proportion_risk": "knows places' proportions",
    "home_work_risk": "knows home and work",
    "combined_risk": "knows any mix of those",
    "trip_crowd_risk": "knows a trip",
    "commuter_risk": "looks for a lone commuter",
    "linkage_risk": "holds everyone's profile",
    "relinking_risk": "follows habits over time",
    "difference_risk": "subtracts an earlier release",
    "inference_risk": "infers something sensitive",
    "intersection_risk": "intersects rectangles",
    "membership_risk": "asks who is in the table",
    "unicity": "knows visits at random",
}
_OF_VISITS = ("counts", "density")  # which count a tap whether or not it is in a trip


class Step(NamedTuple):
    """On the way from the extract to its table."""

    label: str
    amount: str
    minor: bool = False  # whether it is something taken away


class Kept(NamedTuple):
    share: float
    of: str  # visits or trips, among those within the period and bounds
    sampled: bool = False


def someone_who(attacker: str) -> str:
    return _ATTACKERS.get(attacker, f"attacks as {attacker}")


def left_nothing(verdict: Verdict) -> bool:
    """Whether suppression took all of some traces. The stored table, which the attackers saw, is then as it was."""
    size = verdict.candidate
    return "pseudonyms" in size and size["suppressed_rows"] == size["generalised_rows"]


def size_of(verdict: Verdict) -> str:
    """Of the table. Its people are those in a row that it shows."""
    size, people = verdict.candidate, _people(verdict.candidate["people"], verdict)
    if left_nothing(verdict) or not size["rows"]:
        return "no rows"
    rows = counted(size["rows"], "row")
    if "epsilon" in verdict.release:
        return f"{rows} of estimates, made from {people}"
    if "trips_shown" in size and verdict.unit == "person":
        return f"{rows}, with {counted(size['trips_shown'], 'trip')} of {people}"
    return f"{rows}, with {people}"


def reading(verdict: Verdict) -> list[Step]:
    """What the extract had, and what was set aside before any protection."""
    read, of_trips = verdict.input, "trips" in verdict.input
    people = f", of {_people(read['people'], verdict)}" * (verdict.unit == "person")
    steps = [Step("In the extract", counted(read["rows"], "row") + people)]

    def less(label: str, number: int | None, noun: str) -> list[Step]:
        return [Step(label, counted(number, noun), True)] if number else []

    steps += less("Of erased people", read.get("erased"), "row")
    for reason, rows in read["quarantine_reasons"].items():
        steps += less(f"Quarantined: {reason}", rows, "row")
    steps += less("Exact duplicates", read.get("duplicates"), "row")
    steps += less("Taps without a pair", read.get("unpaired"), "tap")
    steps += less("Longer than max_gap", read.get("too_long"), "trip")
    if of_trips and read["trips"] != read["rows"]:
        steps.append(Step("Trips in the rest", counted(read["trips"], "trip")))
    steps += less("Outside the period or bounds", read.get("outside_domain"), "trip" if of_trips else "row")
    nowhere = "In too small a rectangle" if "cell_m" in verdict.release else "In none of the release's places"
    return steps + less(nowhere, read.get("left_out"), "visit")


def protecting(verdict: Verdict) -> list[Step]:
    """What the form did with the rest."""
    size, steps = verdict.candidate, list[tuple[str, int, str, bool]]()
    if "generalised_rows" in size:
        noun = "trip" if verdict.release["form"] == "flows" else "visit"
        ends = ". Each end of a trip is a visit" * (noun == "visit" and "trips" in verdict.input)
        steps += [(f"Coarsened, with repeats merged{ends}", size["generalised_rows"], noun, False)]
        steps += [("Suppressed", size["suppressed_rows"], noun, True)]
    if "hidden_rows" in size:
        steps += [("Counted", size["rows"] + size["hidden_rows"], "row", False)]
        steps += [("Hidden", size["hidden_rows"], "row", True)]
    if "trips_shown" in size:
        steps += [
            ("With both ends in a place", size["trips"], "trip", False),
            ("Past a rider's cap, or at a sensitive place", size["trips"] - size["trips_offered"], "trip", True),
            ("In no crowd, or too exposing", size["trips_offered"] - size["trips_shown"], "trip", True),
        ]
    return [Step(label, counted(number, noun), minor) for label, number, noun, minor in steps if number]


def set_aside(verdict: Verdict) -> dict[str, float]:
    """Why parts of the extract were left out before any protection, each with its share of what was then left."""
    read = verdict.input
    within = read.get("trips") or read["rows"] - sum(read.get(n, 0) for n in ("quarantined", "duplicates", "erased"))
    of_visits = "pseudonyms" in verdict.candidate or verdict.release["form"] in _OF_VISITS
    unusable = read.get("too_long", 0) + (0 if of_visits else read.get("unpaired", 0) / 2)
    shares = {
        "is of erased people": read.get("erased", 0) / read["rows"],
        "is quarantined": read["quarantined"] / read["rows"],
        "is in no usable trip": unusable / (within + unusable),
        "lies outside the period or bounds": read.get("outside_domain", 0) / within,
    }
    return {why: part for why, part in shares.items() if part}


def describe_kept(kept: Kept, verdict: Verdict) -> str:
    """A share of the whole extract comes first: a short period keeps nearly all of very little."""
    if not kept.share:
        return "Nothing."
    if not set_aside(verdict):
        return f"{'About ' * kept.sampled}{share(kept.share)} of {kept.of}."
    return (
        f"About {share(kept.share * _considered(verdict))} of the extract. {describe_aside(verdict)} The table has "
        f"{share(kept.share)} of the other {kept.of}."
    )


def describe_aside(verdict: Verdict) -> str:
    reasons = " or ".join(set_aside(verdict))
    return f"Of the extract, {share(1 - _considered(verdict))} {reasons}." if reasons else ""


def _considered(verdict: Verdict) -> float:
    return prod(1 - part for part in set_aside(verdict).values())


def _people(number: int, verdict: Verdict) -> str:
    return counted(number, verdict.unit, verdict.units)
