"""Time precisions and the buckets that they make."""

import re
from datetime import date
from typing import TYPE_CHECKING

from release_audit.core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_NAMED = {"second": "1s", "minute": "1m", "hour": "1h", "day": "1d", "week": "1w", "month": "1mo", "year": "1y"}
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800, "mo": 2_592_000, "y": 31_536_000}
_SPELLED = re.compile(r"[1-9]\d{0,3}(s|m|h|d|w|mo|y)")


def parse_precision(precision: str) -> str:
    """The Polars duration for a precision such as "Hour" or "15m"."""
    text = str(precision).strip()
    # Only names ignore case: "1M" is a month to some people and a minute to others.
    if text.lower() in _NAMED or _SPELLED.fullmatch(text):
        return _NAMED.get(text.lower(), text)
    raise InputError(f'time_precision must be one of {", ".join(_NAMED)}, or such as "15m", "6h" or "2d".')


def bucket_seconds(precision: str) -> int:
    """The usual length of a bucket."""
    duration = parse_precision(precision)
    unit = duration.lstrip("0123456789")
    return int(duration.removesuffix(unit)) * _SECONDS[unit]


def start_of_bucket(times: "pl.Series", precision: str, start: date | None = None) -> "pl.Series":
    """The start of each time's bucket, by the clock of the times' own zone.

    Weeks start on Monday. Buckets such as "7d" or "5h" are counted from `start`, if there is one.
    """
    from release_audit.core.buckets import bucket_starts  # Reading a policy needs neither Polars nor NumPy.

    return bucket_starts(times, precision, start)
