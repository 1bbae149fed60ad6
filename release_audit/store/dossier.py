"""One extract's working files.

Every record is sealed with the home's secret, and a step's names the policy that it was made under.
So no step can build on work that is stale, edited or about another extract.
"""

import hashlib
import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from release_audit.core.errors import GateError
from release_audit.store.files import replacing, sha256_of, write_whole
from release_audit.store.home import Home

Record = dict[str, Any]

CANDIDATE = "release_candidate"
TRIAL = "dry-run"  # a folder in the extract's
PROGRAM = version("release-audit")


@dataclass(frozen=True)
class Dossier:
    home: Home
    extract: str
    policy_sha256: str = ""
    trial: bool = False  # A dry run's records have a folder and seals of their own.

    @property
    def folder(self) -> Path:
        return self.home.private / self._name

    @property
    def _name(self) -> str:
        return f"{self.extract}/{TRIAL}" if self.trial else self.extract

    def write(self, name: str, record: Record) -> None:
        seal = self.home.secret().seal(self._name, name, json.dumps(record))
        stored = {"seal": seal, "record": record, "under": self.policy_sha256}
        write_whole(self.record_path(name), json.dumps(stored).encode())

    def read(self, name: str) -> Record | None:
        """A record, or None if it is missing or not as it was written."""
        try:
            stored = json.loads(self.record_path(name).read_bytes())
            seal = self.home.secret().seal(self._name, name, json.dumps(stored["record"]))
            return stored["record"] if hmac.compare_digest(stored["seal"], seal) else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def had_no_suggestions(self) -> bool:
        """Whether `suggest` last searched under this policy, and in vain. It bears on advice alone."""
        if (found := self.read("suggestions")) is None or found["suggestions"]:
            return False
        return bool(json.loads(self.record_path("suggestions").read_bytes()).get("under") == self.policy_sha256)

    def record_path(self, name: str) -> Path:
        return self.folder / f"{name}.record.json"

    def save(self, step: str, facts: Record, tables: Mapping[str, pl.DataFrame]) -> None:
        """Store a step's tables, and facts about them that hold no person's data."""
        digests = {}
        for name, table in tables.items():
            with replacing(path := self.folder / f"{name}.parquet") as partial:
                packing: Any = "zstd" if step == CANDIDATE else "uncompressed"
                table.write_parquet(partial, compression=packing, statistics=False)
            digests[name] = sha256_of(path)
        self.write(step, {"policy": self.policy_sha256, "program": PROGRAM, "sha256": digests, **facts})

    def facts(self, step: str) -> Record:
        record = self.read(step)
        if record is None or (record["policy"], record.get("program")) != (self.policy_sha256, PROGRAM):
            raise GateError(f"{step} is missing, or was made under another policy or version. Materialize it again.")
        return record

    def content(self, step: str, name: str) -> bytes:
        """The bytes of a stored table, checked against its record."""
        digest, path = self.facts(step)["sha256"][name], self.folder / f"{name}.parquet"
        content = path.read_bytes() if path.exists() else b""
        if hashlib.sha256(content).hexdigest() != digest:
            raise GateError(f"{path.name} has changed since it was made. Materialize {step} again.")
        return content

    def table(self, step: str, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.content(step, name))

    def tables(self, step: str, without: str = "") -> dict[str, pl.DataFrame]:
        return {name: self.table(step, name) for name in self.facts(step)["sha256"] if name != without}
