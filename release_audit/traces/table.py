"""The candidate as a table with pseudonyms, and that table read back for the attackers."""

import hashlib

import numpy as np
import polars as pl

from release_audit.engine.arrays import gather, invert, ranges
from release_audit.engine.codes import rank
from release_audit.engine.numbering import number_rows
from release_audit.engine.visits import index_visits
from release_audit.places import as_places, as_published
from release_audit.traces.generalise import Generalised

COLUMNS = ["uid", "datetime", "place", "lat", "lng"]


def to_table(generalised: Generalised, secret: bytes) -> tuple[pl.DataFrame, pl.Series]:
    """The table to publish, sorted by its own values, and the person behind each pseudonym in that order."""
    profiles = generalised.visits.places
    draws = np.frombuffer(hashlib.shake_256(secret).digest(8 * len(profiles)), "<u8") >> 1
    order = np.argsort(draws, kind="stable")
    # Adding each draw's rank keeps the order, and makes sure that no two pseudonyms are equal.
    numbers = (draws[order] + np.arange(len(order), dtype=np.uint64)).astype(">u8")
    # The letter keeps a spreadsheet from reading a pseudonym as a number.
    pseudonyms = "p" + pl.Series(np.frombuffer(numbers.tobytes().hex().encode(), "S16")).cast(pl.String)
    rows = ranges(profiles.start[order], profiles.sizes[order])
    table = generalised.places[gather(profiles.item, rows)].with_columns(
        uid=pseudonyms.gather(ranges(np.arange(len(order)), profiles.sizes[order], stride=0)),
        datetime=generalised.times.gather(gather(generalised.visits.time, rows)),
    )
    if generalised.sensitive is not None:
        table = table.with_columns(generalised.sensitive.gather(ranges(order, profiles.sizes[order], stride=0)))
    return as_published(table.select(*COLUMNS, pl.exclude(COLUMNS))), generalised.people.gather(profiles.person[order])


def from_table(table: pl.DataFrame, behind: pl.Series, sensitive: str | None) -> Generalised:
    """Index a candidate from its published values alone, and from who is behind each pseudonym."""
    table = as_places(table)
    person, people, _ = rank(behind.to_numpy())
    by_person = np.argsort(person, kind="stable")
    known = [name for name in table.columns if name not in (*COLUMNS, sensitive)]
    place, place_rows = number_rows(table.select(*known, "place"))
    pseudonym = table["uid"].rle_id().to_numpy(writable=True)
    time = rank(table["datetime"].to_physical(), by=pl.Series.to_numpy)
    return Generalised(
        visits=index_visits(gather(invert(by_person), pseudonym), person[by_person], place, len(place_rows), time),
        places=table.select("place", "lat", "lng", *known)[place_rows],
        times=table["datetime"].gather(time.rows),
        people=pl.Series("person", people, pl.UInt32),
        sensitive=table[sensitive].gather(np.searchsorted(pseudonym, by_person)) if sensitive else None,
    )
