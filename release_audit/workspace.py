"""One extract's working files under one policy.

Every record is sealed with the home's secret and names the policy that it was made under, so
a step cannot build on work that is stale, edited or about another extract.
"""

import hashlib
import hmac
import json
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import polars as pl

from release_audit.errors import GateError, InputError
from release_audit.forms import form_named
from release_audit.forms.form import Shows
from release_audit.home import Home, replacing, write_whole
from release_audit.ingest.catalogue import read_catalogue
from release_audit.ingest.extracts import KEY, arrival_of, read_parts
from release_audit.ingest.read import read_extract
from release_audit.keying import person_keys
from release_audit.places import POSITION, Locations
from release_audit.policy import Policy
from release_audit.protections.generalise import Generalised
from release_audit.protections.utility import Yardstick

T = TypeVar("T")
Record = dict[str, Any]

CANDIDATE = "release_candidate"


class Workspace:
    def __init__(self, home: Home, extract: str, policy: Policy, memory: dict[str, Any] | None = None) -> None:
        """`memory` lets the steps of one run hand large tables on without reading them back."""
        if not KEY.fullmatch(extract) or not (home.private / extract / "source").exists():
            raise InputError("This home has no such extract. Put the file in inbox/, or use `release-audit run`.")
        self.home, self.extract, self.folder = home, extract, home.private / extract
        self.form = form_named(policy.release.form)
        arrived = arrival_of(home, extract).astimezone(ZoneInfo(policy.input.timezone)).date()
        self.whole_policy = policy.advanced(extract.rpartition("-")[0], arrived)
        self.policy = self.form.narrow(self.whole_policy)
        self._memory = {} if memory is None else memory

    @cached_property
    def locations(self) -> Locations | None:
        return read_catalogue(self.policy.release)

    @cached_property
    def policy_sha256(self) -> str:
        return self.policy.sha256

    @property
    def unused_keys(self) -> list[str]:
        """What the policy sets that its form does not use."""
        given, used = self.whole_policy, self.policy
        unused = [key for key, value in given.release if value != getattr(used.release, key)]
        return unused + ["attributes"] * (given.attributes != used.attributes)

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
        self.write_record(step, {"policy": self.policy_sha256, "sha256": digests, **facts})

    def facts(self, step: str) -> Record:
        record = self.read_record(step)
        if record is None or record["policy"] != self.policy_sha256:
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
        key = f"raw {self.policy_sha256}"
        if key not in self._memory:
            self._memory[key] = read_extract(
                read_parts(self.home, self.extract), self.policy, Shows.RECTANGLES in self.form.shows
            )
        rows: pl.DataFrame = self._memory[key] if keep else self._memory.pop(key)
        return rows

    def remember(self, name: str, step: str | None, make: Callable[[], T]) -> T:
        """Something that several steps of a run need, made once for this policy and this output of a `step`."""
        key = f"{name} {self.policy_sha256} {step and self.facts(step)['sha256']}"
        if key not in self._memory:
            self._memory[key] = make()
        made: T = self._memory[key]
        return made

    def validated(self) -> pl.DataFrame:
        step = "validated_trajectories"
        return self.remember("validated", step, lambda: self.load(step, "validated"))

    def ids(self) -> pl.Series:
        """Each person's id, in the order of their numbers."""
        step = "validated_trajectories"
        return self.remember("ids", step, lambda: self.load(step, "ids")["uid"])

    def person_keys(self) -> pl.Series:
        """What stands for each person in the home's memory of earlier extracts."""
        secret = self.home.keyed("people", "")
        return self.remember("keys", "validated_trajectories", lambda: person_keys(secret, self.ids()))

    def placed(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The visits that are not left out, with a `place` number for their position, and the table of those places."""
        visits = self.validated().drop(POSITION, strict=False).hstack(self.load("places", "placed"))
        return visits.drop_nulls("place"), self.load("places", "places")

    def period(self) -> tuple[datetime, datetime]:
        """What the release covers, in UTC."""
        start, end = map(datetime.fromisoformat, self.facts(CANDIDATE)["period_utc"])
        return start, end

    def generalised(self) -> Generalised:
        """The visits at the policy's precision, before any suppression."""
        return self.remember("generalised", "places", lambda: self.form.generalise(self))

    def candidate(self) -> Generalised:
        """The candidate, indexed from its stored bytes once for all attackers."""
        return self.remember("candidate", CANDIDATE, lambda: self.form.read_back(self))

    def compared_with(self, yardstick: Yardstick) -> pl.DataFrame:
        """Some visits beside what the candidate's traces show of them."""
        release, place, places = (
            self.policy.release,
            self.load("places", "placed")["place"],
            self.load("places", "places"),
        )
        return yardstick.compare(self.candidate(), place, places, release, self.form.h3_resolution(release))

    def _record_path(self, name: str) -> Path:
        return self.folder / f"{name}.record.json"

    def _seal(self, name: str, body: str) -> str:
        return self.home.keyed("record", f"{self.extract} {name} {body}").hex()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
