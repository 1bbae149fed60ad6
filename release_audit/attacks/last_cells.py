"""Callers run one attack after another on the same frame, and H3 is most of each. So the last cells are kept.

They are found again by a digest of the positions, since a frame may change in place, and go when that frame does.
"""

import weakref
from hashlib import sha256
from typing import Any

import polars as pl

from release_audit.engine.compiled import Ids
from release_audit.places import index_cells

_kept: dict[bytes, tuple[Ids, pl.Series, "weakref.ref[Any]"]] = {}


def cells_in(frame: Any, positions: pl.DataFrame, h3_resolution: int) -> tuple[Ids, pl.Series]:
    """As `index_cells`, for the positions that were read from a caller's frame."""
    digest = sha256(bytes([h3_resolution]))
    for chunk in (*positions["lat"].get_chunks(), *positions["lng"].get_chunks()):
        digest.update(chunk.to_numpy().data)
    if (found := _kept.get(key := digest.digest())) is None:
        _kept.clear()
        found = _kept[key] = *index_cells(positions, h3_resolution), weakref.ref(frame, lambda _: _kept.pop(key, None))
    return found[0].copy(), found[1].clone()
