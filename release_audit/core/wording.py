"""Figures as a steward would say them."""

_NONE = "\N{EN DASH}"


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
    return (
        f"{value:.0f} min" if value < 120 else f"{value / 60:.0f} h" if value < 48 * 60 else f"{value / 1440:.0f} days"
    )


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
