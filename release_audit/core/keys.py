"""Secret-keyed hashes, which give a person or a question the same draw every time."""

from __future__ import annotations

import hmac
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # A home is opened without them.
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray

_BATCH = 50_000  # ids, each of which is a Python object meanwhile


def keyed_words(secret: bytes, messages: Iterable[bytes], count: int) -> NDArray[np.uint64]:
    """Up to eight random 64-bit words for each message."""
    import numpy as np

    keyed = blake2b(key=blake2b(secret).digest(), digest_size=8 * count)

    def digest(message: bytes) -> bytes:
        hasher = keyed.copy()
        hasher.update(message)
        return hasher.digest()

    return np.frombuffer(b"".join(map(digest, messages)), "<u8").reshape(-1, count)


def as_bytes(values: pl.Series) -> list[bytes]:
    import polars as pl

    return values.cast(pl.String).cast(pl.Binary).to_list()


def person_keys(secret: bytes, ids: pl.Series) -> pl.Series:
    """What stands for a person wherever a home must recognise them in a later extract."""
    import polars as pl

    def keys_of(some: pl.Series) -> pl.Series:
        high, low = (pl.Series(words).cast(pl.UInt128) for words in keyed_words(secret, as_bytes(some), 2).T)
        return (high * pl.Series([1 << 64], dtype=pl.UInt128) + low).alias("person")

    return pl.concat((keys_of(ids.slice(first, _BATCH)) for first in range(0, len(ids) or 1, _BATCH)), rechunk=True)


def trip_keys(secret: bytes, ids: pl.Series) -> pl.Series:
    """As `person_keys`, for trips. Their ids are hashes already."""
    import polars as pl

    return pl.Series("person", ids.to_numpy() ^ keyed_words(secret, [b"trips"], 1)[0]).cast(pl.UInt128)


def uniform(words: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Strictly between 0 and 1."""
    return ((words >> 12) + 0.5) / 2**52


@dataclass(frozen=True)
class Secret:
    """A home's secret, and all that it keys. Stored data depends on every one of these."""

    key: bytes = field(repr=False)

    def fingerprint(self) -> bytes:
        return self._keyed("fingerprint").hex().encode()

    def extract(self, digests: Iterable[str]) -> str:
        """This is published in a folder's name. A plain hash would let anyone confirm a guess of the file."""
        return self._keyed("extract", " ".join(sorted(digests))).hex()[:12]

    def seal(self, extract: str, name: str, body: str) -> str:
        return self._keyed("record", f"{extract} {name} {body}").hex()

    def pseudonyms(self, extract: str, settings: str) -> bytes:
        """The same extract and settings give the same pseudonyms, so a retry gives the same bytes."""
        return self._keyed("pseudonyms", f"{extract} {settings}")

    def sticky_noise(self) -> bytes:
        """One for the whole home, so that the same people in the same cell always get the same noise."""
        return self._keyed("sticky noise")

    def sampling(self, extract: str) -> bytes:
        """For picking among a person's trips. A retry picks the same."""
        return self._keyed("sampling", extract)

    def people(self) -> bytes:
        return self._keyed("people")

    def _keyed(self, purpose: str, message: str = "") -> bytes:
        return hmac.digest(self.key, f"{purpose}\0{message}".encode(), "sha256")
