"""Where the policy's sensitive places are. Each is an id, or a *pin*: all within `radius_m` of a position."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from release_audit.core.errors import PolicyError
from release_audit.engine.compiled import Mask
from release_audit.places import Geography, Locations, Rectangles, as_places, has_rectangles
from release_audit.places.geography import positions_near
from release_audit.settings import Inference
from release_audit.settings.section import nearest

_SLACK = 1.001  # so that rounding never parts a visit on a pin's rim from its place


def check_ids(limits: Inference, catalogue: Locations | None) -> None:
    """Refuse ids that the policy's catalogue lacks."""
    if catalogue is None:
        return
    known = catalogue.table["place"].to_list()
    if unknown := [at for at in limits.places if isinstance(at, str) and at not in known]:
        raise PolicyError(
            f"[inference] places has ids that [release] locations lacks: {', '.join(map(repr, unknown))}."
            + nearest(unknown[0], known)
        )


def unmatched(visits: pl.DataFrame, limits: Inference, locations: Locations | None) -> str | None:
    """Why inference is unmeasured, if a sensitive place has no validated visit: a slip would look like safety."""
    missed = [
        str(n) for n, at in enumerate(limits.places, start=1) if not _is_visited(at, visits, limits.radius_m, locations)
    ]
    if not missed:
        return None
    remedy = (
        f"Check that latitude comes first, and that radius_m ({limits.radius_m:g}) covers the place"
        if not isinstance(limits.places[0], str)
        else "Check the spelling"
    )
    return (
        f"Inference is unmeasured: no visit matches {'entry' if len(missed) == 1 else 'entries'} {', '.join(missed)} "
        f"of [inference] places. {remedy}, or remove a place that nobody visited."
    )


def sensitive_among(places: pl.DataFrame, geography: Geography, limits: Inference) -> Mask:
    """Which rows of a table of places are, hold or touch a sensitive one."""
    there = np.zeros(len(places), np.bool_)
    for at in limits.places:
        if isinstance(at, str):
            there |= geography.holding(places, at)
        else:
            there[geography.near(places, at, limits.radius_m * _SLACK)] = True
    return there


def _is_visited(at: str | Sequence[float], visits: pl.DataFrame, radius_m: float, locations: Locations | None) -> bool:
    if isinstance(at, str):
        return locations is not None and at in locations.table["place"].gather(visits["location"].unique())
    if has_rectangles(visits):
        return len(Rectangles().near(as_places(visits.drop("lat", "lng")), at, radius_m)) > 0
    return len(positions_near(visits, at, radius_m)) > 0
