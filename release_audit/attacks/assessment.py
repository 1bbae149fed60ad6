"""One call of the Python API: checks the caller's frame, runs an attack and shapes the result."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from numbers import Integral, Real
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from release_audit.attacks.instances import list_instances
from release_audit.attacks.knowledge import Knowledge
from release_audit.attacks.last_cells import cells_in
from release_audit.core.columns import Picked, Wanted
from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame
from release_audit.core.precision import parse_precision, start_of_bucket
from release_audit.engine.arrays import gather
from release_audit.engine.codes import rank
from release_audit.engine.compiled import Ids, Mask
from release_audit.engine.numbering import number_column
from release_audit.engine.shards import Runner
from release_audit.engine.visits import Visits, index_visits
from release_audit.ingest.frames import read_frame
from release_audit.ingest.rules import Rules
from release_audit.places import Locations, describe_cells, look_up

_QUIET_SECONDS = 3


class Reading(NamedTuple):
    """A caller's frame, checked and indexed. People are numbered in the order of their ids, in the caller's type."""

    frame: UserFrame
    picked: Picked
    person: Ids  # of each row
    uid_rows: Ids  # a row of each person
    visits: Visits
    places: pl.Series  # the H3 cell, or the id, of each place number


def read_visits(arguments: dict[str, Any]) -> Reading:
    """Read `traj`, given all the arguments of a public function."""
    locations, timed = arguments["locations"], "time_precision" in arguments
    _check_numbers(arguments.get("knowledge_length", 1), arguments["h3_resolution"], arguments.get("tolerance", 0))
    if locations is not None and not isinstance(locations, Locations):
        raise InputError("locations must be a Locations catalogue: pass Locations(frame).")
    frame = UserFrame(arguments["traj"], "traj")
    roles = ["uid", *(["lat", "lng"] if locations is None else ["location_id"]), "datetime"]
    given = {role: arguments[f"{role}_col"] for role in roles if f"{role}_col" in arguments}
    # These functions have no `shape`, so naming the place's column is how to ask for one end of each trip.
    wanted = Wanted(given, extract=True, one_end=bool(given.get("lat") or given.get("location_id")))
    rules = Rules(parse_precision(arguments["time_precision"])) if timed else Rules(ordinal=True)
    picked, (table, ids, uid_rows, _) = read_frame(frame, wanted, rules, locations)

    person, own_ids = table["person"].to_numpy(writable=True), picked.rows["uid"].gather(uid_rows)
    if not own_ids.equals(ids, check_dtypes=True):  # As text, 10.0 came before 2.0.
        renumbered, order = number_column(own_ids)
        person, uid_rows = gather(renumbered, person), uid_rows[order]
    if locations is None:
        place, places = cells_in(arguments["traj"], table, int(arguments["h3_resolution"]))
    else:
        place, places = table["location"].to_numpy(writable=True), locations.table["place"]
    moments = None
    if "datetime" in table:
        time = start_of_bucket(table["datetime"], rules.time_precision) if timed else table["datetime"]
        moments = rank((time.rank("dense") if time.dtype.is_numeric() else time.to_physical()).to_numpy())
    visits = index_visits(person, np.arange(len(uid_rows), dtype=np.uint32), place, len(places), moments)
    return Reading(frame, picked, person, uid_rows, visits, places)


def assess(arguments: dict[str, Any], know: Callable[[Visits], Knowledge]) -> Any:
    """Run an attack, given all the arguments of its public function."""
    frame, picked, person, uid_rows, visits, places = read_visits(arguments)
    uid = picked.rows["uid"].alias(picked.columns["uid"])
    k, locations = int(arguments.get("knowledge_length", 2)), arguments["locations"]
    asked, knowledge = _asked(arguments["targets"], uid, person, uid_rows), know(visits)
    with _progress_bar() as progress:
        runner = Runner(progress=progress)
        if not arguments["force_instances"]:
            risk = 1 / knowledge.smallest_crowds(k, runner, asked)[asked]
            return frame.result(uid.name, uid_rows[asked], pl.DataFrame({"risk": risk}))
        elements = list_instances(knowledge, k, asked, runner)
    table = describe_cells(places).drop("place") if locations is None else locations.table
    items = table.rename({"place": "location_id"}, strict=False)[knowledge.place]
    if knowledge.detail:
        detail = pl.Series(*knowledge.detail)
        if detail.name == "datetime":
            detail, own = detail.cast(pl.Datetime("us", "UTC")), picked.rows["datetime"].dtype
            detail = detail.cast(own) if own == pl.Datetime else detail
        items = items.with_columns(detail)
    listed = elements.select("instance", "instance_elem").hstack(items[elements["item"]])
    return frame.result(uid.name, uid_rows[elements["profile"]], listed.with_columns(prob=1 / elements["crowd"]))


def _check_numbers(k: Any, h3_resolution: Any, tolerance: Any) -> None:
    if not isinstance(k, Integral) or isinstance(k, bool) or int(k) < 1:
        raise InputError("knowledge_length must be a whole number, 1 or more.")
    if not isinstance(h3_resolution, Integral) or not 0 <= int(h3_resolution) <= 15:
        raise InputError("h3_resolution must be a whole number from 0 to 15.")
    if not isinstance(tolerance, Real) or isinstance(tolerance, bool) or not 0 <= float(tolerance) <= 1:
        raise InputError("tolerance must be a number from 0 to 1.")


def _asked(targets: Any, uid: pl.Series, person: Ids, uid_rows: Ids) -> Mask:
    if targets is None:
        return np.ones(len(uid_rows), np.bool_)
    try:
        if isinstance(targets, str | bytes) or hasattr(targets, "columns"):
            raise TypeError
        wanted = pl.Series([target.as_py() if hasattr(target, "as_py") else target for target in targets])
    except (TypeError, ValueError, OverflowError):
        raise InputError("targets must be a list, array or series of ids, all of one type.") from None
    if wanted.is_empty():
        raise InputError("targets is empty. Pass None to assess everyone.")
    found = look_up(wanted, uid.gather(uid_rows))
    if found.has_nulls():  # They may be other spellings.
        spellings = uid.arg_unique()
        found = pl.Series(person).gather(spellings.gather(look_up(wanted, uid.gather(spellings))))
    if missing := found.null_count():
        raise InputError(f"{missing:,} of the targets are not in column {uid.name!r}, of type {uid.dtype}.")
    asked = np.zeros(len(uid_rows), np.bool_)
    asked[found.to_numpy()] = True
    return asked


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    """A bar on a terminal's standard error, once an attack has taken a few seconds."""
    started = monotonic()
    with ExitStack() as stack:

        @cache
        def bar() -> Callable[..., None]:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            shown = stack.enter_context(Progress(console=console, transient=True, disable=not console.is_interactive))
            return partial(shown.update, shown.add_task("Attacking", total=1))

        yield lambda share: bar()(completed=share) if monotonic() - started > _QUIET_SECONDS else None
