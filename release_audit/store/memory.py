"""What a home keeps of each release, with a keyed hash for each id, so that later ones can be checked against it."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from threading import Lock

import polars as pl

from release_audit.core.errors import GateError, HomeError
from release_audit.core.keys import person_keys
from release_audit.core.sampling import evenly
from release_audit.forms import form_named
from release_audit.forms.values import Earlier
from release_audit.ingest.people import respellings
from release_audit.places import number_among
from release_audit.settings import Gate
from release_audit.store.files import flush, replacing, sha256_of
from release_audit.store.home import Home
from release_audit.store.ledger import Published

RELEASED = "released.parquet"

_LATEST = 8  # releases to look in. Each passes on the keys of those before it.
_SAMPLE = 2_000


def keep(path: Path, table: pl.DataFrame | pl.LazyFrame) -> str:
    """Returns the file's digest."""
    with replacing(path) as written:
        table.lazy().sink_parquet(written)
        flush(written)
    return sha256_of(path)


def memory_of(home: Home, release: Published) -> Path:
    return home.private / release.extract / RELEASED


def amended_memory(home: Home, release: Published) -> Path:
    """Where an erasure writes the memory anew, until the ledger has its digest."""
    return home.private / release.extract / "amended.parquet"


def history_of(home: Home, releases: Iterable[Published], keys: Callable[[], pl.Series] = pl.Series) -> list[Earlier]:
    """Releases as forms and attackers see them, from an extract whose people have these `keys`."""
    roll = _Roll(keys)
    return [
        Earlier(
            folder=each.folder,
            release=each.release,
            shows=form_named(each.release.form).shows,
            crowd=Gate(max_risk=each.max_risk).crowd,
            unit=each.unit,
            spans=each.covered,
            kept=memory_of(home, each).exists(),
            recall=partial(_recall, home, each, roll),
        )
        for each in releases
    ]


class _Roll:
    """Numbers people as the extract does. Someone who is not in it gets one further number, for every release."""

    def __init__(self, keys: Callable[[], pl.Series]) -> None:
        self._keys, self._absent, self._lock = keys, list[pl.Series](), Lock()

    def numbers(self, people: pl.Series) -> pl.Series:
        with self._lock:
            known = pl.concat([self._keys().cast(people.dtype), *self._absent])
            numbers = number_among(people, known)
            self._absent.append(people.filter(numbers >= len(known)).unique().sort())
            return numbers


def _recall(home: Home, release: Published, roll: _Roll) -> pl.DataFrame:
    if not (path := memory_of(home, release)).exists():
        raise GateError(
            f"{path} is missing, so this cannot be checked against that release. Restore it, unless this extract is "
            "already published: `purge` keeps only what later releases need."
        )
    if not is_memory_of(home, release, content := path.read_bytes()):
        raise GateError(f"{path} has changed, so this cannot be checked against that release. Restore it.")
    table = pl.read_parquet(content)
    runs = table["person"].rle().struct.field("value")
    return table.with_columns(person=roll.numbers(runs).gather(table["person"].rle_id()))


def published_table(home: Home, release: Published) -> pl.LazyFrame | None:
    """The table that was published, if the home still has those very bytes."""
    for path in (
        home.published / release.folder / "data.parquet",
        home.private / release.extract / "candidate.parquet",
    ):
        if path.is_file() and hashlib.sha256(content := path.read_bytes()).hexdigest() == release.candidate_sha256:
            return pl.scan_parquet(content)
    return None


def is_memory_of(home: Home, release: Published, content: bytes) -> bool:
    """Whether this is what was kept of a release: by its digest or, if none was recorded, by the published table."""
    if release.memory_sha256:
        return hashlib.sha256(content).hexdigest() == release.memory_sha256
    try:
        memory = pl.read_parquet(content)
    except pl.exceptions.PolarsError:
        return False
    if (published := published_table(home, release)) is None:
        return True
    if "uid" in (table := published.collect()):
        return memory.drop("person", "promised", strict=False).equals(table)
    return "datetime" in memory and table["datetime"].is_in(memory["datetime"].unique().implode()).all()


def recognised_keys(home: Home, ids: pl.Series, exact: bool) -> pl.Series:
    """Each person's key: that of their id or, if the home knows only another spelling of it, that spelling's."""
    secret, text = home.secret().people(), ids.cast(pl.String)
    keys = person_keys(secret, ids)
    releases = sorted(home.private.glob(f"*/{RELEASED}"), key=lambda path: path.stat().st_mtime)
    memories = [*releases[-_LATEST:], *home.private.glob("partitions-*.parquet")]
    if exact or not memories:
        return keys
    known = pl.concat(map(people_in, memories)).unique()
    absent = known.filter(~known.is_in(keys.implode())).implode()
    strangers = (~keys.is_in(known.implode())).arg_true()

    def remembered(spellings: pl.Series) -> pl.Series:
        others = person_keys(secret, spellings.fill_null(""))
        return others.set(~others.is_in(absent), None)

    # An export changes the spelling of many ids at once, so a sample shows which ways are worth trying on all.
    sample = text.gather(evenly(strangers, _SAMPLE))
    ways = {way for way, spellings in enumerate(respellings(sample)) if remembered(spellings).count()}
    if not ways:
        return keys
    found = [remembered(spellings) for way, spellings in enumerate(respellings(text.gather(strangers))) if way in ways]
    earlier = pl.select(pl.coalesce(*found, keys.gather(strangers))).to_series()
    return keys.scatter(strangers, earlier)


def people_in(memory: Path) -> pl.Series:
    try:
        runs = pl.scan_parquet(memory, glob=False).select(pl.col("person").drop_nulls().rle().struct["value"])
        return runs.collect().to_series()
    except pl.exceptions.PolarsError:
        raise HomeError(f"{memory} is damaged. Restore it.") from None
