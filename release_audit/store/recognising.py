"""Recognises the people whom a home remembers, even if this export spells their ids in another way."""

from pathlib import Path

import polars as pl

from release_audit.core.keys import person_keys
from release_audit.ingest.people import respellings
from release_audit.store.home import Home

_LATEST = 8  # releases to look in. Each passes on the keys of those before it.
_SAMPLE = 2_000


def recognised_keys(home: Home, ids: pl.Series, exact: bool) -> pl.Series:
    """Each person's key: that of their id or, if the home knows only another spelling of it, that spelling's."""
    secret, text = home.keyed("people", ""), ids.cast(pl.String)
    keys = person_keys(secret, ids)
    releases = sorted(home.private.glob("*/released.parquet"), key=lambda path: path.stat().st_mtime)
    memories = [*releases[-_LATEST:], *home.private.glob("partitions-*.parquet")]
    if exact or not memories:
        return keys
    known = pl.concat(map(_people_in, memories)).unique()
    absent = known.filter(~known.is_in(keys.implode())).implode()
    strangers = (~keys.is_in(known.implode())).arg_true()

    def remembered(spellings: pl.Series) -> pl.Series:
        others = person_keys(secret, spellings.fill_null(""))
        return others.set(~others.is_in(absent), None)

    # An export changes the spelling of many ids at once, so a sample shows which ways are worth trying on all.
    sample = text.gather(strangers.gather_every(len(strangers) // _SAMPLE + 1))
    ways = {way for way, spellings in enumerate(respellings(sample)) if remembered(spellings).count()}
    if not ways:
        return keys
    found = [remembered(spellings) for way, spellings in enumerate(respellings(text.gather(strangers))) if way in ways]
    earlier = pl.select(pl.coalesce(*found, keys.gather(strangers))).to_series()
    return keys.scatter(strangers, earlier)


def _people_in(memory: Path) -> pl.Series:
    try:
        runs = pl.scan_parquet(memory, glob=False).select(pl.col("person").drop_nulls().rle().struct["value"])
        return runs.collect().to_series()
    except pl.exceptions.PolarsError:  # Whatever needs a damaged memory says so.
        return pl.Series(dtype=pl.UInt128)
