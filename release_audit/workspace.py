"""One extract's working files under one policy.

Every record is sealed with the home's secret and names the settings that it was made under, so
a step cannot build on work that is stale, edited or about another extract.
"""

import hashlib
import hmac
import json
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from release_audit.errors import GateError, InputError
from release_audit.home import Home, replacing, write_whole
from release_audit.ingest.catalogue import read_catalogue
from release_audit.ingest.extracts import KEY, read_parts
from release_audit.ingest.read import read_extract
from release_audit.places import Locations
from release_audit.policy import Policy
from release_audit.protections.candidate import from_table
from release_audit.protections.generalise import Generalised, generalise

Record = dict[str, Any]

CANDIDATE = "release_candidate"


class Workspace:
    def __init__(self, home: Home, extract: str, policy: Policy, memory: dict[str, Any] | None = None) -> None:
        """`memory` lets the steps of one run hand large tables on without reading them back."""
        if not KEY.fullmatch(extract) or not (home.private / extract / "source").exists():
            raise InputError("This home has no such extract. Put the file in inbox/, or use `release-audit run`.")
        self.home, self.extract, self.policy = home, extract, policy
        self.folder = home.private / extract
        self._memory = {} if memory is None else memory

    @cached_property
    def locations(self) -> Locations | None:
        return read_catalogue(Path(self.policy.release.locations)) if self.policy.release.locations else None

    @cached_property
    def recipe(self) -> str:
        """A digest of the settings that shape the candidate."""
        return (
            self.policy.sha256 if self.policy.release.suppress else self.policy.digest("input", "release", "attributes")
        )

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    def write_record(self, name: str, record: Record) -> None:
        body = json.dumps(record)
        write_whole(self._record_path(name), json.dumps({"seal": self._seal(name, body), "record": record}).encode())

    def read_record(self, name: str) -> Record | None:
        """A record, or None if it is missing or not as it was written."""
        try:
            stored = json.loads(self._record_path(name).read_bytes())
            intact = hmac.compare_digest(stored["seal"], self._seal(name, json.dumps(stored["record"])))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        return stored["record"] if intact else None

    def forget(self, name: str) -> None:
        self._record_path(name).unlink(missing_ok=True)

    def save(self, step: str, facts: Record, **tables: pl.DataFrame) -> None:
        """Store a step's tables, and facts about them that hold no person's data."""
        digests = {}
        for name, table in tables.items():
            with replacing(self.path(name)) as partial:
                table.write_parquet(
                    partial, compression="zstd" if step == CANDIDATE else "uncompressed", statistics=False
                )
            digests[name] = sha256_of(self.path(name))
        if step != CANDIDATE:  # The attackers must see the candidate as it was written, not as it was meant.
            self._memory.update({digests[name]: table for name, table in tables.items()})
        self.write_record(step, {"recipe": self.recipe, "sha256": digests, **facts})

    def facts(self, step: str) -> Record:
        record = self.read_record(step)
        if record is None or record["recipe"] != self.recipe:
            raise GateError(f"{step} is missing, or was made under another policy. Materialize it again.")
        return record

    def content(self, step: str, name: str) -> bytes:
        """The bytes of a stored table, checked against its record."""
        digest, path = self.facts(step)["sha256"][name], self.path(name)
        content = path.read_bytes() if path.exists() else b""
        if hashlib.sha256(content).hexdigest() != digest:
            raise GateError(f"{path.name} has changed since it was made. Materialize {step} again.")
        return content

    def load(self, step: str, name: str) -> pl.DataFrame:
        remembered: pl.DataFrame | None = self._memory.pop(self.facts(step)["sha256"][name], None)
        return pl.read_parquet(self.content(step, name)) if remembered is None else remembered

    def raw(self, keep: bool) -> pl.DataFrame:
        """The extract's rows. They are not copied to disk, but read from the extract and checked against its key."""
        key = f"raw {self.recipe}"
        if key not in self._memory:
            self._memory[key] = read_extract(read_parts(self.home, self.extract), self.policy)
        rows: pl.DataFrame = self._memory[key] if keep else self._memory.pop(key)
        return rows

    def validated(self) -> pl.DataFrame:
        """The validated visits, which several steps need."""
        visits = self.load("validated_trajectories", "validated")
        self._memory[self.facts("validated_trajectories")["sha256"]["validated"]] = visits
        return visits

    def period(self) -> tuple[datetime, datetime]:
        """The whole hours, in UTC, that the validated visits span."""
        start, end = map(datetime.fromisoformat, self.facts(CANDIDATE)["period_utc"])
        return start, end

    def generalised(self) -> Generalised:
        """The visits at the policy's precision, before any suppression."""
        key = f"generalised {self.recipe} {self.facts('places')['sha256']}"
        if key not in self._memory:
            placed = self.validated().drop("lat", "lng", "location", strict=False).hstack(self.load("places", "placed"))
            self._memory[key] = generalise(
                placed, self.load("places", "places"), self.policy.release, self.policy.sensitive_column
            )
        generalised: Generalised = self._memory[key]
        return generalised

    def candidate(self) -> tuple[Generalised, str]:
        """The candidate, indexed from its stored bytes once for all attackers, and their digest."""
        digests = self.facts(CANDIDATE)["sha256"]
        key = f"indexed {digests}"
        if key not in self._memory:
            table, behind = self.load(CANDIDATE, "candidate"), self.load(CANDIDATE, "behind")["person"]
            self._memory[key] = from_table(table, behind, self.policy.sensitive_column)
        return self._memory[key], digests["candidate"]

    def _record_path(self, name: str) -> Path:
        return self.folder / f"{name}.record.json"

    def _seal(self, name: str, body: str) -> str:
        return self.home.keyed("record", f"{self.extract} {name} {body}").hex()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
