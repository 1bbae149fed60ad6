"""Finds columns by their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from release_audit.errors import InputError

MOST_COLUMNS = 20_000

_PEOPLE = "user person device subscriber customer rider passenger participant individual vehicle agent card"

# For each role: what to call it, its usual names, and names that count only when no usual one is there.
# A bare "id" is neither: it is often a row number, and rows taken for people would inflate every crowd.
_ROLES = {
    "uid": (
        "person",
        {"uid", "user", "person", "device", "pseudonym", "imsi", "msisdn"} | {f"{who}id" for who in _PEOPLE.split()},
        set(),
    ),
    "datetime": (
        "time",
        {"datetime", "timestamp", "time", "ts", "eventtime", "checkintime", "recordedat", "trackedat", "epoch"},
        {"date", "day", "createdat", "startedat", "starttime", "unixtime"},
    ),
    "lat": ("latitude", {"lat", "latitude"}, {"y", "centerlat"}),
    "lng": ("longitude", {"lng", "lon", "long", "longitude"}, {"x", "centerlng"}),
    "location_id": ("place id", {"locationid", "placeid"}, {"id", "place", "stopid", "towerid", "cellid", "venue"}),
    "south": ("south edge", {"south", "minlat", "latmin"}, set()),
    "west": ("west edge", {"west", "minlng", "minlon", "lngmin", "lonmin"}, set()),
    "north": ("north edge", {"north", "maxlat", "latmax"}, set()),
    "east": ("east edge", {"east", "maxlng", "maxlon", "lngmax", "lonmax"}, set()),
}
DATE = "<date>"  # the role of a column of dates beside one of times of day; no attribute can have this name
_UNITS = {"utc", "local", "deg", "degrees", "wgs84", "gps", "ms", "s"}


def _squash(name: str) -> str:
    words = re.findall(r"[^\W_]+", re.sub(r"\(.*\)|\[.*\]", "", name).lower())
    return "".join(word for word in words if word not in _UNITS)


def plausible_columns(names: Sequence[str], role: str, given: str | None = None) -> list[str]:
    """The names that could be the role's column."""
    if given is not None:
        return [name for name in names if name == given] or [
            name for name in names if name.strip().lower() == given.strip().lower()
        ]
    _, usual, possible = _ROLES[role]
    return [name for name in names if _squash(name) in usual] or [name for name in names if _squash(name) in possible]


@dataclass(frozen=True)
class Wanted:
    """The roles to find columns for, each with the name that the user gave or None."""

    given: dict[str, str | None]
    where: str = ""  # where a name can be given
    optional: tuple[str, ...] = ()  # more roles, wanted together if any of them seems to be there
    attributes: tuple[str, ...] = ()  # more columns, wanted by name
    if_named: tuple[str, ...] = ()  # likewise, but only if they are there
    or_position: tuple[str, ...] = ()  # roles that take the place of `lat` and `lng` in a table that lacks those
    with_date: bool = False  # also the `DATE`, if there is one

    def find(self, names: Sequence[str]) -> dict[str, str]:
        """The one column for each role."""
        if len(names) > MOST_COLUMNS:
            raise InputError(f"The table has more than the limit of {MOST_COLUMNS:,} columns.")
        roles, problems = dict(self.given), []
        if any(plausible_columns(names, role) for role in self.optional):
            roles = dict.fromkeys(self.optional) | roles
        if not plausible_columns(names, "lat", roles.get("lat")) and any(
            plausible_columns(names, role) for role in self.or_position
        ):
            roles = {role: roles[role] for role in roles if role not in ("lat", "lng")} | dict.fromkeys(
                self.or_position
            )
        found = {name: match for name in self.if_named for match in names if _squash(match) == _squash(name)}
        for role, given in roles.items():
            matches, label, key = plausible_columns(names, role, given), _ROLES[role][0], f"{role}_col{self.where}"
            if len(matches) == 1:
                found[role] = matches[0]
            elif matches:
                problems.append(f"The {label} could be in {' or '.join(map(repr, matches))}: set {key}.")
            elif given is None:
                problems.append(f"No column is named like a {label}: set {key}.")
            else:
                problems.append(f"There is no column {given!r} for the {label}: correct {key}.")
        for name in self.attributes:
            if len(matches := plausible_columns(names, name, name)) == 1:
                found[name] = matches[0]
            else:
                problems.append(f"The policy declares the attribute {name!r}, but not one column has that name.")
        if len(set(found.values())) < len(found):
            problems.append(f"One column cannot serve twice: check {', '.join(f'{role}_col' for role in roles)}.")
        if problems:
            raise InputError("\n".join([*problems, f"The columns are {', '.join(map(repr, names))}."]))
        dates = [name for name in names if _squash(name) == "date" and name not in found.values()]
        return found | ({DATE: dates[0]} if self.with_date and len(dates) == 1 else {})
