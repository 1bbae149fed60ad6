"""Finds columns by their names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from release_audit.core.errors import InputError
from release_audit.core.frames import list_columns

MOST_COLUMNS = 20_000

_PEOPLE = "user person device subscriber customer rider passenger participant individual agent card"
_PLACES = ("stop", "station", "tower", "site", "place", "location", "venue", "center", "centre")
_DATES = "service operating business travel trip transaction event tap local"
_LAT, _LNG = {"lat", "latitude"}, {"lng", "lon", "long", "longitude"}


def _of_places(names: set[str]) -> set[str]:
    return {place + name for place in _PLACES for name in names} | {f"{name}e{n}" for name in names for n in (5, 6, 7)}


_STARTS = "start starting started begin origin orig o from pickup pu departure board boarding entry checkin tapin"
_ENDS = "end ending ended finish destination dest d to dropoff do arrival alight alighting exit checkout tapout"
_STOPS = ("station", "stop", "location", "zone", "place", "dock", "centroid", "point")


def _of_trips(end: str, words: str) -> dict[str, tuple[str, set[str], set[str]]]:
    """The roles at one end of a trip."""

    def named(kinds: Iterable[str], of: Iterable[str] = ("",)) -> set[str]:
        whats = [place + kind for place in of for kind in kinds]
        ends = [prefix + word for prefix in ("", "trip", "tpep", "lpep") for word in words.split()]
        return {name for word in ends for what in whats for name in (word + what, what + word)}

    ids, areas = named(("id", "code", "number", "no"), _STOPS), named(("", "communityarea", "censustract", *_STOPS))
    times = named(("time", "datetime", "timestamp", "at")) | ({"stoptime", "stoppedat"} if end == "end" else set())
    return {
        f"{end}_time": (f"trip's {end} time", times, named(("date",))),
        f"{end}_date": (f"trip's {end} date", named(("date", "day")), set()),
        f"{end}_lat": (f"trip's {end} latitude", named(_LAT, ("", *_STOPS)), named("y")),
        f"{end}_lng": (f"trip's {end} longitude", named(_LNG, ("", *_STOPS)), named("x")),
        f"{end}_location_id": (f"trip's {end} place id", ids, {name for name in areas if len(name) > 5}),
        f"{end}_name": (f"name of a trip's {end}", named(("name",), _STOPS), set()),
    }


# For each role: what to call it, its usual names, and names that count only when no usual one is there.
# A bare "id" is neither: it is often a row number, and rows taken for people would inflate every crowd.
# Nor is the id of a vehicle, a trip or a session: one person may have a new one each time.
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
    "date": ("date", {"date"}, {kind + unit for kind in _DATES.split() for unit in ("date", "day")}),
    "lat": ("latitude", _LAT, {"y"} | _of_places(_LAT)),
    "lng": ("longitude", _LNG, {"x"} | _of_places(_LNG)),
    "location_id": ("place id", {"locationid", "placeid"}, {"id", "place", "stopid", "towerid", "cellid", "venue"}),
    "south": ("south edge", {"south", "minlat", "latmin"}, set()),
    "west": ("west edge", {"west", "minlng", "minlon", "lngmin", "lonmin"}, set()),
    "north": ("north edge", {"north", "maxlat", "latmax"}, set()),
    "east": ("east edge", {"east", "maxlng", "maxlon", "lngmax", "lonmax"}, set()),
    "tap": (
        "tap's direction",
        {"tap", "taptype", "tapdirection", "tapinout", "inout", "inorout", "entryexit", "checkinout", "onoff"},
        {"direction", "type", "event", "eventtype", "action", "transactiontype"},
    ),
    # What tells apart two trips that are otherwise the same. It is never taken for a person.
    "serial": ("trip id", {"tripid", "rideid", "rentalid", "journeyid"}, {"bikeid", "vehicleid", "taxiid", "id"}),
    "name": ("name", {"name", "stopname", "stationname", "placename", "label"}, set()),
    **_of_trips("start", _STARTS),
    **_of_trips("end", _ENDS),
}
# Roles of columns that complete another. No attribute can have such a name.
DATE, HEMISPHERE = "<date>", "<hemisphere>"
# Before a role: of a trip's end, whose start has the bare role; and what a row says about a place that it names.
END, ABOUT = "<end>", "<about>"

_UNITS = {"utc", "gmt", "local", "deg", "degrees", "wgs84", "gps", "ms", "s"}
_VEHICLE = re.compile(r"(vehicle|bike|scooter|car|taxi|cab|bus)(id|type)")
_HEMISPHERE = re.compile(
    r"(ns|ew|northsouth|eastwest)(ind\w*)?|\w*hemi\w*|\w*(lat|lon|lng)(g|itude|gitude)?(dir\w*|ref|hem|ind\w*|ns|ew)"
)
_REMARKS = re.compile(r"|name|label|notes?|comments?|reason|unnamed\d+")


def words_of(name: str) -> list[str]:
    """The words of a name such as `pickup_lat` or `PickupLat`, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name).lower())


def _squash(name: str) -> str:
    words = re.findall(r"[^\W_]+", re.sub(r"\(.*\)|\[.*\]", "", name).lower())
    return "".join(word for word in words if word not in _UNITS)


def plausible_columns(names: Sequence[str], role: str, given: str | None = None) -> list[str]:
    """The names that could be the role's column."""
    if given is not None:
        alike = [name for name in names if name.strip().lower() == given.strip().lower()]
        return [name for name in alike if name == given] or alike
    _, usual, possible = _ROLES[role]
    squashed = [(name, _squash(name)) for name in names]
    if role == "uid" and any(_VEHICLE.fullmatch(plain) for _, plain in squashed):
        usual = usual - {"device", "deviceid"}  # It is the vehicle's own.
    found = [name for name, plain in squashed if plain in usual]
    return found or [name for name, plain in squashed if plain in possible]


class Picked(NamedTuple):
    """What a reader took from a table."""

    rows: pl.DataFrame  # a column for each role
    columns: dict[str, str]  # the name of each
    names: Sequence[str]  # of all the table's columns
    stored_as_utc: bool = False  # whether the format says so of times that have no zone


@dataclass(frozen=True)
class Wanted:
    """The roles to find columns for, each with the name that the user gave or None."""

    given: dict[str, str | None]
    where: str = ""  # where a name can be given
    optional: tuple[str, ...] = ()  # more roles, wanted together if any of them seems to be there
    details: tuple[str, ...] = ()  # more roles, each taken only if just one unread column fits it
    attributes: tuple[str, ...] = ()  # more columns, wanted by name
    if_named: tuple[str, ...] = ()  # likewise, but only if they are there
    or_position: tuple[str, ...] = ()  # roles that take the place of `lat` and `lng` in a table that lacks those
    strict: bool = False  # whether an unknown column may be a missing one, misspelt
    extract: bool = False  # also the `DATE`, if there is one
    date_col: str | None = None
    one_end: bool = False  # whether the user knows that only one end of each trip is read
    folders: Mapping[str, str | None] = field(default_factory=dict)  # columns to fall back on, with their one value

    def matches(self, names: Sequence[str], role: str, given: str | None) -> list[str]:
        return plausible_columns(names, role, given) or plausible_columns(list(self.folders), role, given)

    def find(self, names: Sequence[str], header: bool = True) -> dict[str, str]:
        """The one column for each role. `header` says whether the table itself shows that the names are no data."""
        if len(names) > MOST_COLUMNS:
            raise InputError(f"The table has more than the limit of {MOST_COLUMNS:,} columns.")
        roles, problems = self._roles(names), []
        if self.extract and not self.one_end and has_two_ends(names):
            raise InputError(
                "This looks like a table of trips, with a start and an end in each row. Read at one end only, it would "
                f'show moves that nobody made. Set shape = "trips"{self.where} or, if you do mean one end, name its '
                'columns and set shape = "visits".'
            )
        found = {name: match for name in self.if_named for match in names if _squash(match) == _squash(name)}
        for role, given in roles.items():
            matches, label, key = self.matches(names, role, given), _ROLES[role][0], f"{role}_col{self.where}"
            if len(matches) == 1:
                found[DATE if role == "date" else role] = matches[0]
            elif matches:
                problems.append(f"The {label} could be in {' or '.join(map(repr, matches))}: set {key}.")
            elif given is None:
                problems.append(f"No column is named like a {label}: set {key}.")
                if role == "uid" and self.extract:
                    problems.append(
                        "It must stay the same for each person. Under the ids of vehicles, trips or sessions, one "
                        "person can pass for a crowd."
                    )
                if role == "uid" and "start_time" in roles:
                    problems.append(
                        f'If the table has no riders, set unit = "trip"{self.where}. A release then protects single '
                        "trips, and not the people who make many."
                    )
            else:
                problems.append(f"There is no column {given!r} for the {label}: correct {key}.")
        for name in self.attributes:
            if len(matches := self.matches(names, name, name)) == 1:
                found[name] = matches[0]
            else:
                problems.append(
                    f"The policy declares the attribute or measure {name!r}, but not one column has that name."
                )
        if len(set(found.values())) < len(found):
            problems.append(f"One column cannot serve twice: check {', '.join(f'{role}_col' for role in roles)}.")
        unread = [name for name in names if name not in found.values()]
        found |= self._companions(found, unread)
        missing = [name for name in (*self.if_named, *self.optional) if name not in found]
        unknown = [name for name in unread if name not in found.values() and not _REMARKS.fullmatch(_squash(name))]
        if self.strict and missing and unknown and not problems:
            problems.append(
                f"The table has no {' or '.join(missing)}, but has a column that would be ignored. If that is one of "
                "these, rename it; if not, remove it."
            )
        if problems:
            named = sum(bool(plausible_columns(names, role)) for role in _ROLES if role != "date")
            raise InputError("\n".join([*problems, list_columns(names, header or named >= 2)]))
        return found

    def _roles(self, names: Sequence[str]) -> dict[str, str | None]:
        roles = self.given | ({"date": self.date_col} if self.date_col else {})
        if any(plausible_columns(names, role) for role in self.optional):
            roles = dict.fromkeys(self.optional) | roles
        if not plausible_columns(names, "lat", roles.get("lat")) and any(
            plausible_columns(names, role) for role in self.or_position
        ):
            return {role: roles[role] for role in roles if role not in ("lat", "lng")} | dict.fromkeys(self.or_position)
        return roles

    def _companions(self, found: Mapping[str, str], unread: Sequence[str]) -> dict[str, str]:
        """The columns that may complete a position or a time."""
        signs = [name for name in unread if "lat" in found and _HEMISPHERE.fullmatch("".join(words_of(name)))]
        undated = self.extract and not {"datetime", "start_time"}.isdisjoint(found) and DATE not in found
        dates = self.matches(unread, "date", None) if undated else []
        companions = {f"{HEMISPHERE}{number}": name for number, name in enumerate(signs)}
        companions |= {role: fit[0] for role in self.details if len(fit := plausible_columns(unread, role)) == 1}
        return companions | ({DATE: dates[0]} if len(dates) == 1 and dates[0] not in found.values() else {})


_PLACE_WORDS = r"lat|latitude|station|stop|location|zone|place|h3|cell"


def has_two_ends(names: Sequence[str]) -> bool:
    """Whether one column names the place at a trip's end, and another the same kind of place at its start."""
    starts, ends, plains = set[str](), set[str](), {"".join(words_of(name))[:60] for name in names}
    kind = rf"(?:centroid|point)?(?:{_PLACE_WORDS})*?({_PLACE_WORDS})(?:id|code|name)?"
    for plain in plains:
        # "stop" is a kind of place, unless it answers a "start".
        stop = "|stop" if "stop" in plain and plain.replace("stop", "start", 1) in plains else ""
        for found, end in ((starts, _STARTS.replace(" ", "|") + "|"), (ends, _ENDS.replace(" ", "|") + stop)):
            if match := re.fullmatch(rf"(?:trip)?(?:{end}){kind}|{kind}(?:{end})", plain):
                found.add((match[1] or match[2])[:3])
    return bool(starts & ends) or {"origin", "destination"} <= plains
