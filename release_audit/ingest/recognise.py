"""What a table's own columns say of its shape, where the policy does not."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from release_audit.core.columns import Picked, Wanted, has_two_ends, plausible_columns
from release_audit.core.errors import InputError
from release_audit.ingest.packing import ZIP, files_in, head_of
from release_audit.ingest.read import pick_from
from release_audit.ingest.taps import is_tap_in
from release_audit.settings import Input

_HEAD_BYTES = 1 << 18


def is_settled(settings: Input) -> bool:
    """Whether no column could change how an extract is read."""
    by_position = settings.start_lat_col or settings.end_lat_col
    return settings.kind is not None and bool(settings.kind != "trips" or settings.names_places or by_position)


def keys_for_file(content: bytes, settings: Input) -> dict[str, Any]:
    """The keys of [input] that the first part of an extract implies. Its faults are left for the reader to name."""

    def pick(wanted: Wanted) -> Picked:
        file = files_in("", content)[0][1]
        if not (head := head_of(file, _HEAD_BYTES)).startswith((b"PAR1", ZIP)) and len(head) == _HEAD_BYTES:
            # A line feed of two bytes is cut whole.
            file = head[: head.rfind(b"\n") + 1 + head.startswith(b"\xff\xfe")] or file
        return pick_from(file, wanted, settings.columns)

    return keys_for(pick, settings)


def keys_for(pick: Callable[[Wanted], Picked], settings: Input) -> dict[str, Any]:
    if not settings.names_visits:
        with suppress(InputError):
            if keys := _as_trips(pick(Wanted({"start_time": settings.start_time_col})).names, settings):
                return keys
    with suppress(InputError):
        # A column such as `direction` may be about the vehicle, and so counts only if the policy says "taps".
        picked = pick(Wanted({"tap": None}))
        name, taps = picked.columns["tap"], is_tap_in(picked.rows["tap"][:10_000].cast(pl.String), None)
        if (
            not settings.kind
            and plausible_columns([name, "tap"], "tap")[0] == name
            and taps.drop_nulls().n_unique() == 2
        ):
            return {"shape": "taps"}
    return {}


def _as_trips(names: Sequence[str], settings: Input) -> dict[str, Any]:
    if not (settings.kind or has_two_ends(names)):
        return {}
    ids = plausible_columns(names, "start_location_id")
    by_id = len(ids) == 1 and not plausible_columns(names, "start_lat")
    return {"shape": "trips"} | ({"start_location_id_col": ids[0]} if by_id else {})
