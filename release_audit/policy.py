"""The policy: how to read an extract, what form to release, and what risk to accept."""

import hashlib
import json
import re
import tomllib
from datetime import date, timedelta
from difflib import get_close_matches
from fractions import Fraction
from math import ceil
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from charset_normalizer import from_bytes
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from release_audit.errors import PolicyError
from release_audit.forms import FORMS
from release_audit.precision import parse_precision

FORMAT_VERSION = 1

_RESERVED = {
    "uid",
    "datetime",
    "place",
    "lat",
    "lng",
    "person",
    "location",
    "location_id",
    "part",
    "row",
    "ragged",
    "reason",
    "promised",
    "south",
    "west",
    "north",
    "east",
}

Share = Annotated[float, Field(ge=0, le=1)]
Risk = Annotated[float, Field(gt=0, le=1)]
Delta = Annotated[float, Field(ge=0, le=1e-3)]
Reason = Annotated[str, Field(pattern=r"\w")]

# Keys of [release] that name a file. Its path is relative to the policy, and its content is part of the policy.
FILE_KEYS = ("locations", "zones", "privacy_levels", "prior")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Input(Section):
    uid_col: str | None = None
    datetime_col: str | None = None
    lat_col: str | None = None
    lng_col: str | None = None
    location_id_col: str | None = None
    columns: Annotated[list[str], Field(min_length=3)] | None = None
    datetime_format: str | None = None
    timezone: str = "UTC"
    max_quarantined_share: Share = 0.05

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in (zones := available_timezones()):
            raise ValueError(f'is not a time zone such as "Europe/Paris".{_nearest(zone, sorted(zones))}')
        return zone


class Release(Section):
    form: str = "trajectories"
    h3_resolution: Annotated[int, Field(ge=0, le=15)] = 12
    locations: str | None = None
    time_precision: str = "hour"
    pseudonyms: Literal["per_release", "per_week", "per_day"] = "per_release"
    suppress: bool = False
    bounds: Annotated[list[float], Field(min_length=4, max_length=4)] | None = None
    start: Annotated[date, Field(strict=False)] | None = None
    days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    advance: Literal["name", "arrival"] | None = None

    min_count: Annotated[int, Field(ge=1)] | None = None
    sticky_noise: bool = False

    epsilon: Annotated[float, Field(ge=0.001, le=1_000)] = 0.3
    delta: Delta = 1e-7
    mechanism: Literal["auto", "fourier", "laplace"] = "auto"
    zones: str | None = None
    zone_id: str | None = None
    chosen_from_data: bool = False

    cell_m: Annotated[float, Field(ge=1, le=10_000)] = 200
    partitioning: Literal["crp", "irp", "iip"] = "crp"
    max_location_probability: Risk = 0.0625
    privacy_levels: str | None = None
    prior: str | None = None

    @field_validator("form")
    @classmethod
    def _known_form(cls, form: str) -> str:
        if form not in FORMS:
            raise ValueError(f"must be one of {', '.join(FORMS)}.{_nearest(form.lower(), list(FORMS))}")
        return form

    @field_validator("time_precision")
    @classmethod
    def _known_precision(cls, precision: str) -> str:
        parse_precision(precision)
        return precision.strip().lower()

    @field_validator("bounds")
    @classmethod
    def _on_the_globe(cls, bounds: list[float] | None) -> list[float] | None:
        if bounds and not (-90 <= bounds[0] < bounds[2] <= 90 and abs(bounds[1]) <= 180 and abs(bounds[3]) <= 180):
            raise ValueError("must be [south, west, north, east] in degrees, with south below north.")
        return bounds

    @model_validator(mode="after")
    def _delta_for_gaussian_noise(self) -> Self:
        if self.delta < 1e-30 and self.mechanism != "laplace":
            raise ValueError('needs a delta of at least 1e-30, unless mechanism is "laplace".')
        return self

    @model_validator(mode="after")
    def _whole_period(self) -> Self:
        if self.advance == "name":
            if self.days is None:
                raise ValueError('needs days with advance = "name".')
        elif (self.start is None) != (self.days is None) or (self.advance and not self.days):
            raise ValueError("needs start and days together.")
        return self


class Gate(Section):
    max_risk: Risk = 0.05
    max_mean_risk: Risk | None = None
    knowledge_length: Annotated[int, Field(ge=1)] = 4
    tolerance: Share = 0.0
    min_kept_share: Share = 0.1
    max_linkage_rate: Risk | None = None
    max_relinking_rate: Risk | None = None
    max_membership_auc: Annotated[float, Field(gt=0.5, le=1)] = 0.6
    allow_overlap: Reason | None = None

    @property
    def linkage_limit(self) -> float:
        return self.max_linkage_rate or self.max_mean_risk or self.max_risk

    @property
    def relinking_limit(self) -> float:
        return self.max_relinking_rate or self.max_mean_risk or self.max_risk

    @property
    def crowd(self) -> int:
        """The smallest crowd that `max_risk` allows."""
        return ceil(1 / exactly(self.max_risk))


class Budget(Section):
    epsilon: Annotated[float, Field(gt=0)] | None = None
    delta: Delta = 1e-6
    reason: Reason | None = None


class Attribute(Section):
    bands: list[float] | None = None
    hierarchy: dict[str, str] | None = None
    sensitive: bool = False

    @model_validator(mode="after")
    def _one_coarsening(self) -> Self:
        if self.bands and (self.hierarchy or self.bands != sorted(set(self.bands))):
            raise ValueError("takes either ascending bands or a hierarchy.")
        return self


class Inference(Section):
    places: list[str | Annotated[list[float], Field(min_length=2, max_length=2)]] = []
    max_confidence: Risk = 0.75
    min_l: Annotated[int, Field(ge=1)] = 2
    max_t: Share | None = None


class Inbox(Section):
    watch: bool = True
    schedule: str | None = None
    settle_seconds: Annotated[float, Field(ge=0)] = 15


class Compute(Section):
    dask_scheduler: str | None = None


class Policy(Section):
    version: int = FORMAT_VERSION
    input: Input = Input()
    release: Release = Release()
    gate: Gate = Gate()
    budget: Budget = Budget()
    attributes: dict[str, Attribute] = {}
    inference: Inference = Inference()
    inbox: Inbox = Inbox()
    compute: Compute = Compute()

    @field_validator("attributes")
    @classmethod
    def _publishable(cls, attributes: dict[str, Attribute]) -> dict[str, Attribute]:
        if bad := [
            name for name in attributes if name.lower() in _RESERVED or not re.fullmatch(r"\w[\w ()./-]*", name)
        ]:
            raise ValueError(f"cannot have columns named {bad}. Rename them in the extract.")
        if sum(attribute.sensitive for attribute in attributes.values()) > 1:
            raise ValueError("may mark only one column as sensitive.")
        return attributes

    @field_validator("inference")
    @classmethod
    def _places_of_the_right_kind(cls, inference: Inference, info: ValidationInfo) -> Inference:
        own = "release" in info.data and info.data["release"].locations and info.data["release"].form != "cloaked"
        for place in inference.places:
            if isinstance(place, str) != bool(own) or not (
                isinstance(place, str) or (abs(place[0]) <= 90 and abs(place[1]) <= 180)
            ):
                raise ValueError(
                    "places must be [latitude, longitude] pairs or, with [release] locations, ids as text."
                )
        return inference

    @property
    def sensitive_column(self) -> str | None:
        return next((name for name, attribute in self.attributes.items() if attribute.sensitive), None)

    @property
    def sensitive_positions(self) -> list[list[float]]:
        return [at for at in self.inference.places if not isinstance(at, str)]

    @property
    def sha256(self) -> str:
        """A digest of all that can change a verdict: neither comments, nor when and where audits run."""
        return self.digest("input", "release", "gate", "budget", "attributes", "inference")

    def digest(self, *sections: str) -> str:
        """A digest of some sections. Keys at their defaults are left out, so that new keys change no digest."""
        content = self.model_dump(mode="json", include=set(sections), exclude_defaults=True)
        for key in content.get("release", {}).keys() & FILE_KEYS:
            content["release"][key] = hashlib.sha256(read_file(Path(content["release"][key]))).hexdigest()
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def with_release(self, **changes: Any) -> "Policy":
        return self.model_copy(update={"release": Release(**self.release.model_dump() | changes)})

    def advanced(self, name: str, arrived: date) -> "Policy":
        """With the period that `advance` gives an extract. Its content plays no part."""
        release = self.release
        if release.advance == "arrival" and release.start and release.days:
            periods = (arrived - release.start).days // release.days
            if periods < 1:
                raise PolicyError("[release] start and days give no period that ended before this extract arrived.")
            return self.with_release(start=release.start + timedelta((periods - 1) * release.days), advance=None)
        if release.advance == "name":
            found = re.search(r"(?<!\d)(\d{4})[-_]?(\d\d)[-_]?(\d\d)(?!\d)", name)
            try:
                return self.with_release(
                    start=date.fromisoformat("-".join(found.groups() if found else ())), advance=None
                )
            except ValueError:
                raise PolicyError(
                    '[release] advance = "name" needs the first day in the extract\'s name, as in week-2026-03-02.csv.'
                ) from None
        return self

    @property
    def min_count(self) -> int:
        return self.release.min_count or self.gate.crowd


def exactly(threshold: float) -> Fraction:
    """A threshold as it was typed: 0.05 is 1/20, not the nearest binary fraction."""
    return Fraction(str(threshold))


def load_policy(path: Path) -> Policy:
    """Read a policy file, and report all its faults together."""
    try:
        content = tomllib.loads(re.sub(r"\r\n?", "\n", read_text(path)).replace("\N{NO-BREAK SPACE}", " "))
    except tomllib.TOMLDecodeError as error:
        raise PolicyError(f"{path} is not valid TOML: {error}.") from None
    if isinstance(version := content.get("version"), int) and version > FORMAT_VERSION:
        raise PolicyError(f"{path} is a version {version} policy. Upgrade release-audit to read it.")
    policy = as_policy(content, str(path))
    files = {key: str(path.absolute().parent / name) for key in FILE_KEYS if (name := getattr(policy.release, key))}
    return policy.with_release(**files)


def as_policy(content: dict[str, Any], source: str) -> Policy:
    try:
        return Policy.model_validate(content)
    except ValidationError as error:
        raise PolicyError("\n".join([f"{source} cannot be used:", *map(_explain, error.errors())])) from None


def read_file(path: Path) -> bytes:
    """The policy, or a file that it names."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise PolicyError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    return str(from_bytes(read_file(path), cp_isolation=["utf_8", "utf_16", "cp1252"]).best())


def _explain(fault: Any) -> str:
    *tables, key = [part for part in fault["loc"] if isinstance(part, str)]
    where = f"  [{'.'.join(tables)}] {key}" if tables else f"  {key}"
    if fault["type"] != "extra_forbidden":
        message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix(f"{key} ")
        return f"{where} {message.rstrip('.')}{'' if message.endswith('?') else '.'}"
    sections = {name: field.annotation for name, field in Policy.model_fields.items()} | {"attributes": Attribute}
    own_last = sorted(sections, key=lambda table: table in tables)
    homes = dict.fromkeys(sections, "") | {
        name: table for table in own_last for name in getattr(sections[table], "model_fields", ())
    }
    nearest = get_close_matches(key.lower(), homes, n=1, cutoff=0.5)
    if not nearest:
        return f"{where} is not a policy key."
    under = f" under [{homes[nearest[0]]}]" if homes[nearest[0]] not in ("", *tables) else ""
    return f"{where} is not a policy key. Did you mean {nearest[0]}{under}?"


def _nearest(word: str, choices: list[str]) -> str:
    return "".join(f' Did you mean "{match}"?' for match in get_close_matches(word, choices, n=1))
