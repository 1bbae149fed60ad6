"""Erases people: from every later candidate, and from what the home holds, as far as later audits allow."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from release_audit.core.errors import HomeError, InputError
from release_audit.core.keys import person_keys
from release_audit.gate.purge import delete_working_files
from release_audit.ingest.people import id_text, loosely, respellings
from release_audit.store.acts import Act, Signed
from release_audit.store.erased import erased_keys, erasure_keys, keep_keys
from release_audit.store.extracts import known_extracts, source_of
from release_audit.store.files import flush
from release_audit.store.home import Home
from release_audit.store.integrity import check_home
from release_audit.store.ledger import Ledger, Published, Releases
from release_audit.store.memory import amended_memory, is_memory_of, keep, memory_of, people_in


class Erased(NamedTuple):
    ids: int
    known: int  # of those: found in the home now, or erased before
    files: int  # working files that were deleted
    releases: list[str]  # that have any of these people
    unknown: list[str]  # releases of which the home cannot tell
    memories: list[Path]  # that keep their visits, under a random number
    sources: list[Path]  # the steward's own extracts
    linked: list[Path]


def erase(home: Home, ledger: Ledger, given: list[str], signed: Signed) -> Erased:
    if (ids := id_text(pl.Series(given, dtype=pl.String)).drop_nulls().unique()).is_empty():
        raise InputError("No id was given.")
    _check_unnamed(ids, signed)
    with home.run_lock():
        releases = check_home(home, ledger)
        if releases and not home.secret_trusted:
            raise HomeError("Nothing shows that secret.key is the original. If it is, run `init --trust-secret` first.")
        spelt, erasures = _spellings(home, ids), ledger.acts("erasure")
        keys, theirs = erasure_keys(home, spelt["text"]), person_keys(home.secret().people(), spelt["text"])
        kept = _memories(home, releases)
        frozen = sorted(home.private.glob("partitions-*.parquet"))
        found = {path: theirs.is_in(people_in(path).implode()) for path in (*kept, *frozen)}
        before = [keys.is_in(each.implode()) for each in erased_keys(home, erasures)]
        within = [kept[path].folder for path in kept if found[path].any()]
        home.erasing.touch()
        # The record comes first: from here on they are in no candidate, even if this is killed.
        if not pl.select(pl.any_horizontal(False, *before).all()).item():
            digest = keep_keys(home, len(erasures) + 1, keys)
            ledger.enact(Act(kind="erasure", **signed._asdict(), ids=len(ids), keys_sha256=digest, releases=within))
        for path in (path for path in found if found[path].any()):
            if path in kept:
                _unlink(home, ledger, kept[path], theirs)
            else:
                keep(path, pl.read_parquet(path.read_bytes()).filter(~pl.col("person").is_in(theirs.implode())))
        # Every table goes, since a candidate or a frame does not say who is in it.
        files, _, _, linked = delete_working_files(home, {*kept, *frozen})
        home.erasing.unlink()
    within += [name for act, hit in zip(erasures, before, strict=True) if hit.any() for name in act.releases]
    told = {each.folder for each in kept.values() if each.unit == "person"}
    return Erased(
        ids=len(ids),
        known=spelt.filter(pl.any_horizontal("seen", *found.values(), *before))["id"].n_unique(),
        files=files,
        releases=[name for name in releases if name in within],
        unknown=[name for name in releases if name not in {*told, *within}],
        memories=[path for path, each in kept.items() if each.folder in within or each.unit == "trip"],
        sources=sorted({path for key in known_extracts(home) if (path := source_of(home, key)).exists()}),
        linked=linked,
    )


def _check_unnamed(ids: pl.Series, signed: Signed) -> None:
    text = f"{signed.by} {signed.reason or ''}".casefold()
    words = loosely(pl.Series(re.findall(r"\w[\w/-]*", text) + text.split(), dtype=pl.String))
    if loosely(ids).is_in(words.implode()).any() or any(len(each) > 4 and each.casefold() in text for each in ids):
        raise InputError("The name or the reason holds one of the ids, and the ledger would keep it. Leave it out.")


def _spellings(home: Home, ids: pl.Series) -> pl.DataFrame:
    """Each `id` in every `text` that the home may know it by, and whether an extract was `seen` to have that."""
    given = pl.DataFrame({"id": ids, "loose": loosely(ids)})
    tables = [given.select("id", text=text, seen=False) for text in (ids, *respellings(ids))]
    for key in known_extracts(home):
        with suppress(FileNotFoundError, pl.exceptions.PolarsError):
            text = id_text(pl.read_parquet((home.private / key / "ids.parquet").read_bytes())["uid"])
            seen = pl.DataFrame({"text": text, "loose": loosely(text)}).join(given, "loose")
            tables.append(seen.select("id", "text", seen=True))
    return pl.concat(tables).drop_nulls().unique()


def _memories(home: Home, releases: Releases) -> dict[Path, Published]:
    """An extract may also have private releases, which keep none."""
    exact = (each for each in releases.values() if each.folder == each.extract)
    return {path: each for each in exact if (path := memory_of(home, each)).exists()}


def _unlink(home: Home, ledger: Ledger, release: Published, theirs: pl.Series) -> None:
    """Give their rows a random key. Without the rows, a correction that drops them would seem to change nothing."""
    path = memory_of(home, release)
    if not is_memory_of(home, release, content := path.read_bytes()):
        raise HomeError(f"{path} has changed, so nobody can be erased from it. Restore it, and erase again.")
    table, old, written = pl.read_parquet(content), theirs.unique(), path.stat()
    new = pl.Series([secrets.randbits(128) for _ in old], dtype=pl.UInt128)
    table = table.with_columns(pl.col("person").replace(old, new))
    with ledger.lock:  # After a kill, `check_home` puts the amended table in place if the ledger has its digest.
        digest = keep(amended := amended_memory(home, release), table)
        os.utime(amended, ns=(written.st_atime_ns, written.st_mtime_ns))  # That orders the memories.
        ledger.record("amendment", release.folder, release.model_copy(update={"memory_sha256": digest}))
        amended.replace(path)
        flush(path.parent)
