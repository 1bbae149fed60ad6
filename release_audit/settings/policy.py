"""The whole policy, and its digests."""

import hashlib
import json
import re
from contextlib import suppress
from datetime import date
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, get_args

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator
from typing_extensions import TypeVar

from release_audit.core.errors import PolicyError
from release_audit.core.text import read_file
from release_audit.settings.input import Input
from release_audit.settings.limits import Budget, Gate
from release_audit.settings.release import Celled, Day, Release
from release_audit.settings.section import Section
from release_audit.settings.sensitive import Attribute, Inference, Measure, check_attributes, check_places

FORMAT_VERSION = 1

R = TypeVar("R", bound=Release, default=Release, covariant=True)


Topic = Literal["blocked", "held", "published", "failed", "overdue"]


class Inbox(Section):
    watch: bool = True
    schedule: str | None = None
    settle_seconds: Annotated[float, Field(ge=0)] = 15
    expect: Literal["day", "week", "month"] | None = None
    expect_from: Day | None = None
    grace_days: Annotated[int, Field(ge=0)] = 3
    skipped: list[Day] = []

    @model_validator(mode="after")
    def _whole_periods(self) -> Self:
        if (self.expect is None) != (self.expect_from is None):
            raise ValueError("needs expect and expect_from together.")
        if self.expect == "month" and self.expect_from and self.expect_from.day > 28:
            raise ValueError("needs expect_from on a day that every month has.")
        return self

    @property
    def first_period(self) -> Release | None:
        days = {"day": 1, "week": 7}.get(self.expect or "")
        return Release(start=self.expect_from, days=days, months=None if days else 1) if self.expect else None


class Notify(Section):
    urls: list[Annotated[str, Field(pattern=r"^\w+://")]] = Field(default=[], repr=False)  # They may hold passwords.
    on: list[Topic] = list(get_args(Topic))


class Publish(Section):
    approval: bool = False
    licence: str | None = None
    contact: str | None = None


class Compute(Section):
    dask_scheduler: str | None = None


class Policy(Section, Generic[R]):
    version: int = FORMAT_VERSION
    input: Input = Input()
    release: SerializeAsAny[R] = Field(default_factory=Celled)  # type: ignore[assignment]
    gate: Gate = Gate()
    budget: Budget = Budget()
    attributes: dict[str, Attribute] = {}
    measures: dict[str, Measure] = {}
    inference: Inference = Inference()
    publish: Publish = Publish()
    notify: Notify = Notify()
    inbox: Inbox = Inbox()
    compute: Compute = Compute()
    other_keys: dict[str, Any] = {}  # those under [release] that belong to other forms

    @field_validator("attributes")
    @classmethod
    def _publishable(cls, attributes: dict[str, Attribute]) -> dict[str, Attribute]:
        return check_attributes(attributes)

    @field_validator("measures")
    @classmethod
    def _named_apart(cls, measures: dict[str, Measure], info: ValidationInfo) -> dict[str, Measure]:
        check_attributes(dict.fromkeys(measures, Attribute()))
        if both := measures.keys() & info.data.get("attributes", {}):
            raise ValueError(f"and [attributes] both have {min(both)}.")
        return measures

    @field_validator("inference")
    @classmethod
    def _places_of_the_right_kind(cls, inference: Inference, info: ValidationInfo) -> Inference:
        if not {"input", "release"} <= info.data.keys():  # They have faults of their own.
            return inference
        return check_places(inference, _own_places(info.data["input"], info.data["release"]))

    @property
    def own_places(self) -> bool:
        """Whether rows name their place by an id, rather than give a position."""
        return _own_places(self.input, self.release)

    @property
    def recorded(self) -> R:
        """[release] as the ledger keeps it, where `locations` is set for any places of one's own."""
        own = self.own_places and "locations" not in self.release.files
        return self.with_release(locations="the extract's ids").release if own else self.release

    @property
    def sensitive_column(self) -> str | None:
        return next((name for name, attribute in self.attributes.items() if attribute.sensitive), None)

    @property
    def sha256(self) -> str:
        """A digest of all that can change a verdict: neither comments, nor when and where audits run."""
        return self.digest("input", "release", "gate", "budget", "attributes", "measures", "inference")

    def digest(self, *sections: str) -> str:
        """A digest of some sections. Keys at their defaults are left out, so that new keys change no digest."""
        content = self.model_dump(mode="json", include=set(sections), exclude_defaults=True)
        for key, name in self.release.files.items() if "release" in sections else ():
            content["release"][key] = hashlib.sha256(read_file(Path(name))).hexdigest()
        content = {section: keys for section, keys in content.items() if keys}
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def with_release(self, **changes: Any) -> Self:
        return self.model_copy(
            update={"release": type(self.release)(**self.release.model_dump(exclude_unset=True) | changes)}
        )

    def with_input(self, **changes: Any) -> Self:
        return self.model_copy(update={"input": Input(**self.input.model_dump(exclude_unset=True) | changes)})

    def advanced(self, name: str, arrived: date) -> Self:
        """With the period that `advance` gives an extract. Its content plays no part."""
        release = self.release
        if release.advance == "arrival":
            if not (ended := next(n for n in count() if release.after(n + 1) > arrived)):
                raise PolicyError("[release] start and days give no period that ended before this extract arrived.")
            return self.with_release(start=release.after(ended - 1), advance=None)
        if release.advance == "name":
            return self.with_release(start=_first_day(name, bool(release.months)), advance=None)
        return self


def _first_day(name: str, or_month: bool) -> date:
    found = re.search(r"(?<!\d)(\d{4})[-_]?(\d\d)[-_]?(\d\d)(?!\d)", name)
    if or_month and not found:
        found = re.search(r"(?<!\d)((?:19|20)\d\d)[-_]?(\d\d)()(?!\d)", name)
    with suppress(ValueError):
        day = date(*(int(part or 1) for part in (found.groups() if found else "000")))
        if not or_month or day.day <= 28:
            return day
    example = (
        "month in the extract's name, as in trips-2026-03"
        if or_month
        else "day in the extract's name, as in week-2026-03-02"
    )
    raise PolicyError(f'[release] advance = "name" needs the first {example}.csv.')


def _own_places(input: Input, release: Release) -> bool:
    return isinstance(release, Celled) and bool(release.locations or input.names_places)
