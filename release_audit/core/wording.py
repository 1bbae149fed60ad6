"""Figures as a steward would say them."""

from collections.abc import Sequence
from math import ceil, exp, floor

_NONE = "\N{EN DASH}"

# By a result's `measure`, whose value is one over this number, or else this share.
_RECIPROCALS = {
    "max_risk": "smallest crowd {}",
    "max_risk at most": "every crowd {} or more",
    "max_risk at least": "a crowd of {} or less",
    "1/l": "fewest different values {}",
    "1/holders": "fewest people with a value {}",
    "1/trips on a date": "fewest trips on a row's busiest date {}",
}
_SHARES = {
    "mean_risk": "picks the right person {} of the time",
    "mean_risk at most": "picks the right person at most {} of the time",
    "mean_risk at least": "picks the right person at least {} of the time",
    "linked": "links up to {} of pseudonyms",
    "AUC": "guesses right {} of the time",
    "confidence": "up to {} sure",
    "t": "odds shift by up to {}",
    "probability": "one cell is {} of what is left",
    "unicity": "singles out in {} of tries",
}


def share(value: float | None) -> str:
    """Never rounded to none or all, unless it is."""
    if value is None:
        return _NONE
    if 0 < value < 0.001 or 0.999 < value < 1:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value:.1%}" if 0 < value < 0.1 or 0.99 < value < 1 else f"{value:.0%}"


def metres(value: float | None) -> str:
    if value is None:
        return _NONE
    return f"{value:.0f} m" if value < 1000 else f"{value / 1000:,.{int(value < 10_000)}f} km"


def minutes(value: float) -> str:
    if value < 120 and value != 60:
        return f"{value:.0f} min"
    return f"{round(value / 60, 1):g} h" if value < 48 * 60 else f"{round(value / 1440, 1):g} days"


def between(least: str, most: str) -> str:
    return least if least == most else f"{least} to {most}"


def cell_width(h3_resolution: int) -> str:
    import h3

    return metres(2 * h3.average_hexagon_edge_length(h3_resolution, "m"))


def unit_caveat(crowd: int, epsilon: float | None = None) -> str:
    """What it means that the unit is the trip."""
    if epsilon is not None:
        ten = f"Epsilon is {epsilon:g} for each trip, and so as much as {10 * epsilon:g} for someone who makes ten"
    else:
        ten = f"A crowd is {crowd:,} trips, and someone who makes ten could be {share(min(1, 10 / crowd))} of one"
    return f"This release protects single trips, not people. {ten}. A regular journey may show."


def targets(kind: str) -> str:
    """Whom a membership attack was on."""
    return kind.replace("most active", "most exposed")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def degrees(value: float, sides: str) -> str:
    """`sides` is "NS" or "EW"."""
    return f"{abs(round(value, 6)):.8g}°{sides[int(round(value, 6) < 0)]}"


def box(bounds: Sequence[float]) -> str:
    south, west, north, east = bounds
    return f"{degrees(south, 'NS')} to {degrees(north, 'NS')}, {degrees(west, 'EW')} to {degrees(east, 'EW')}"


def percent(value: float, beside: float | None = None) -> str:
    """With as many digits as it takes to tell it from another, such as its limit. A limit alone is exact."""
    if beside is None:
        return f"{100 * value:.6g}%"
    digits = next((n for n in range(3, 12) if f"{100 * value:.{n}g}" != f"{100 * beside:.{n}g}"), 3)
    return f"{100 * value:.{digits}g}%" if value == 0 or value >= 1e-4 else share(value)


def against_limit(measure: str, value: float, limit: float | None, passed: bool) -> str:
    """An attacker's figure, and the one limit that it is held to."""
    if measure in _RECIPROCALS:
        found = _RECIPROCALS[measure].format(f"{round(1 / value):,}") if value else "nobody to find"
        return f"{found}; needs {ceil(1 / limit - 1e-9):,}" if limit else found
    if measure in _SHARES:
        found = _SHARES[measure].format(percent(value, limit or 0))
        return found if limit is None else f"{found}; limit {percent(limit)}"
    return f"{measure} {value:.3g}" + ("" if limit is None else f" {'<=' if passed else '>'} {limit:g}")


def guarantee(epsilon: float, delta: float, unit: str) -> str:
    """What differential privacy promises."""
    factor = f"{ceil(100 * exp(epsilon)) / 100:,g}" if epsilon < 9 else f"e to the power of {epsilon:g}"
    chance = f", but for a chance of 1 in {floor(1 / delta + 1e-6):,}" if delta >= 1e-15 else ""
    return (
        f"Adding or removing any one {unit} changes the odds of any published table by a factor of at most "
        f"{factor}{chance or ', but for a vanishing chance' * (delta > 0)}. That is differential privacy for each "
        f"{unit}, with epsilon {epsilon:g} and delta {delta:g}."
    )
