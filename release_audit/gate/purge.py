"""Deletes a home's person-level data, but for what the audits of later releases need."""

from pathlib import Path
from typing import NamedTuple

from release_audit.forms.form import Shows
from release_audit.gate.attackers import ATTACKERS
from release_audit.gate.attackers.trial import showing
from release_audit.gate.history import RELEASED
from release_audit.gate.ledger import Ledger, Published
from release_audit.home import Home


class Purged(NamedTuple):
    files: int
    bytes: int
    kept: list[Path]  # that still hold visits or private places, under keyed hashes of the ids


def purge(home: Home, ledger: Ledger) -> Purged:
    with home.run_lock():
        releases = list(ledger.releases().values())
        kept = {home.private / release.extract / RELEASED for release in _still_needed(home, releases)}
        kept |= {home.partitions(each.release) for each in showing(Shows.RECTANGLES, releases)}
        # Without their tables, the records of steps and attackers could only mislead.
        patterns = ("*.parquet", ".*.partial", "*/*.parquet", "*/.*.partial", "*/staging/*", "*/*.record.json")
        sizes = {path: path.stat().st_size for like in patterns for path in home.private.glob(like) if path not in kept}
        for path in sizes:
            path.unlink()
    return Purged(len(sizes), sum(sizes.values()), sorted(filter(Path.exists, kept)))


def _still_needed(home: Home, releases: list[Published]) -> list[Published]:
    """What the next release will be checked against, and the latest if a rerun has yet to finish it."""
    unfinished = releases and not (home.published / releases[-1].folder).exists()
    histories = [releases, releases[:-1]] if unfinished else [releases]
    return [release for history in histories for attacker in ATTACKERS for release in attacker.recalls(history)]
