"""Secret-keyed hashes, which give a person or a question the same draw every time."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import polars as pl

from release_audit.engine.compiled import Floats, Words


def keyed_words(secret: bytes, messages: Iterable[bytes], count: int) -> Words:
    """Up to eight random 64-bit words for each message."""
    keyed = blake2b(key=blake2b(secret).digest(), digest_size=8 * count)

    def digest(message: bytes) -> bytes:
        hasher = keyed.copy()
        hasher.update(message)
        return hasher.digest()

    return np.frombuffer(b"".join(map(digest, messages)), "<u8").reshape(-1, count)


def as_bytes(values: pl.Series) -> list[bytes]:
    return values.cast(pl.String).cast(pl.Binary).to_list()


def person_keys(secret: bytes, ids: pl.Series) -> pl.Series:
    """What stands for a person wherever a home must recognise them in a later extract."""
    high, low = (pl.Series(words).cast(pl.UInt128) for words in keyed_words(secret, as_bytes(ids), 2).T)
    return (high * pl.Series([1 << 64], dtype=pl.UInt128) + low).alias("person")


def uniform(words: Words) -> Floats:
    """Strictly between 0 and 1."""
    return ((words >> np.uint64(12)) + 0.5) / 2**52
