"""The people who are left out of every candidate. The home knows them only by keyed hashes of their ids."""

import hashlib
from pathlib import Path

import polars as pl

from release_audit.core.errors import HomeError
from release_audit.core.keys import person_keys
from release_audit.engine.numbering import number_nullable
from release_audit.ingest.people import id_text, loosely
from release_audit.store.acts import Act
from release_audit.store.files import flush, write_whole
from release_audit.store.home import Home


def erasure_keys(home: Home, ids: pl.Series) -> pl.Series:
    """The same for every spelling of an id, whatever the policy: to leave out one too many harms nobody."""
    return person_keys(home.secret().people() + b"erased", loosely(id_text(ids)).fill_null(""))


def keep_keys(home: Home, number: int, keys: pl.Series) -> str:
    """Returns the digest for the ledger, which makes the file count."""
    home.erased.mkdir(exist_ok=True)
    write_whole(_path(home, number), content := "\n".join(keys.unique().sort().cast(pl.String)).encode())
    flush(home.private)
    return hashlib.sha256(content).hexdigest()


def erased_keys(home: Home, erasures: list[Act]) -> list[pl.Series]:
    """Those of each erasure in turn."""
    found = []
    for number, erasure in enumerate(erasures, start=1):
        content = path.read_bytes() if (path := _path(home, number)).exists() else b""
        if hashlib.sha256(content).hexdigest() != erasure.keys_sha256:
            raise HomeError(f"{path} is missing or changed, so erased people cannot be left out. Restore it.")
        found.append(pl.Series(map(int, content.split()), dtype=pl.UInt128))
    return found


def erased_by(home: Home, erasures: list[Act], uid: pl.Series) -> pl.Series:
    """For each of these ids, the number of the first erasure that named it, or null."""
    codes, rows = number_nullable(uid)
    keys = erasure_keys(home, uid.gather(rows))
    named = [
        pl.when(keys.is_in(each.implode())).then(number)
        for number, each in enumerate(erased_keys(home, erasures), start=1)
    ]
    return pl.select(pl.coalesce(named)).to_series().gather(codes)


def _path(home: Home, number: int) -> Path:
    return home.erased / f"{number}.keys"
