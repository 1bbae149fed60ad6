"""One extract's working files under one policy.

Every record is sealed with the home's secret and names the policy that it was made under, so
a step cannot build on work that is stale, edited or about another extract.
"""

import hashlib
import hmac
import json
from collections.abc import Callable
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from release_audit.core.clock import zone_named
from release_audit.core.errors import GateError, InputError
from release_audit.forms import form_named
from release_audit.forms.form import Shows
from release_audit.ingest.catalogue import catalogue_in, read_catalogue
from release_audit.ingest.read import read_extract
from release_audit.places import POSITION, Locations
from release_audit.protections.utility import Yardstick
from release_audit.settings import Input, Policy, Release
from release_audit.store.extracts import KEY, arrival_of, name_of, part_paths, read_parts
from release_audit.store.files import replacing, sha256_of, write_whole
from release_audit.store.home import Home
from release_audit.store.recognising import recognised_keys
from release_audit.traces.generalise import Generalised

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
        arrived = arrival_of(home, extract).astimezone(zone_named(policy.input.timezone)).date()
        self.whole_policy = policy.advanced(name_of(home, extract), arrived)
        self.policy = self.form.narrow(self.whole_policy)
        self._memory = {} if memory is None else memory

    @cached_property
    def locations(self) -> Locations | None:
        if self.policy.own_places and not self.policy.release.locations:
            return _catalogue_in(self.home, self.extract, self.policy.input.model_dump_json())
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
            self._memory[key] = _read(self.home, self.extract, self.policy, Shows.RECTANGLES in self.form.shows)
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
        exact = self.policy.input.id_spelling == "exact"
        return self.remember("keys", "validated_trajectories", lambda: recognised_keys(self.home, self.ids(), exact))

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
        return yardstick.compare(
            self.candidate(), place, places, release, self.form.h3_resolution(self.policy.recorded)
        )

    def _record_path(self, name: str) -> Path:
        return self.folder / f"{name}.record.json"

    def _seal(self, name: str, body: str) -> str:
        return self.home.keyed("record", f"{self.extract} {name} {body}").hex()


def _read(home: Home, extract: str, policy: Policy, or_rectangles: bool = False) -> pl.DataFrame:
    return read_extract(read_parts(home, extract), policy, or_rectangles, part_paths(home, extract))


@lru_cache(maxsize=1)  # Every form that `suggest` tries has a workspace of its own.
def _catalogue_in(home: Home, extract: str, settings: str) -> Locations:
    policy = Policy(input=Input.model_validate_json(settings), release=Release(time_precision="day"))
    return catalogue_in(_read(home, extract, policy))
