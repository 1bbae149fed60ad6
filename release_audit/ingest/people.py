"""Decides which rows are one person's. One person under two ids would count twice in a crowd."""

from collections.abc import Iterator
from typing import cast

import polars as pl

from release_audit.core.errors import InputError
from release_audit.core.values import as_text
from release_audit.engine.compiled import Ids
from release_audit.engine.numbering import number_nullable

_KEPT_DIGITS = 15  # by a spreadsheet
_PLACEHOLDER = (
    r"(?i)^(null|none|nil|nan|na|n/a|#n/a|<na>|\(null\)|\(blank\)|\\n|unknown|undefined|missing|anonymous"
    r"|-1|[-?.]+|f{12,}|0{12,})$"
)
_ROUNDED = r"^-?\d([.,]\d+[eE]\+?|[eE]\+)\d+$"
_UUID = r"^(?:urn:uuid:|\{)?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$"
_MAC = "^" + "[:-]".join(["([0-9a-f]{2})"] * 6) + "$"
_HEXADECIMAL = f"(?i){_UUID}|{_MAC}|^[0-9a-f]{{16,}}$"
_LOST_DIGITS = (
    "The ids have lost digits, as long numbers do in a spreadsheet or a column of floats, so several people may "
    "share one. Export them again as text."
)


def id_text(ids: pl.Series) -> pl.Series:
    """People's ids as the text by which a home knows them."""
    if ids.dtype.is_float() and (ids.fill_nan(None).abs() > 2 ** (24 if ids.dtype == pl.Float32 else 53)).any():
        raise InputError(_LOST_DIGITS)
    if ids.dtype in (pl.List, pl.Array, pl.Object):
        raise InputError("The ids are lists or objects. Convert them to text.")
    return ids.bin.encode("hex") if ids.dtype == pl.Binary else as_text(ids)


def number_people(uid: pl.Series, spelling: str | None) -> tuple[pl.Series, pl.Series, Ids]:
    """Each row's person, or null for none; their ids in order, as text unless whole numbers; and a row of each."""
    codes, rows = number_nullable(uid)
    given = ids = uid.gather(rows)  # Only the distinct ones need cleaning, after which some may be equal.
    if not uid.dtype.is_integer():
        ids = id_text(ids)
        if ids.str.contains(_ROUNDED).any():
            raise InputError(_LOST_DIGITS)
    if spelling != "exact":
        _check_digits(ids)
        ids = _without_placeholders(ids, ids) if uid.dtype.is_integer() else _one_spelling_each(ids, spelling)
    if not ids.has_nulls() and ids.equals(given, check_dtypes=True):
        return pl.Series("person", codes), ids.alias("uid"), rows
    person = (ids.rank("dense") - 1).alias("person")
    firsts = pl.DataFrame({"uid": ids, "row": rows}).drop_nulls().unique("uid", keep="first").sort("uid")
    return person.gather(codes), firsts["uid"], firsts["row"].to_numpy()


def spelt_as(ids: pl.Series, known: pl.Series, spelling: str | None) -> pl.Series:
    """The ids, each as `known` has it if that has the same person in another spelling."""
    if spelling == "exact":
        return ids
    key = loosely if spelling == "loose" else _surely
    spelt = pl.DataFrame({"key": key(known), "id": known}).unique("key", keep="first")
    return ids.zip_with(ids.is_in(known.implode()), key(ids).replace_strict(*spelt, default=ids))


def loosely(ids: pl.Series) -> pl.Series:
    """What is left of ids without their case, spaces and leading zeros."""
    return _loosened(_surely(ids.str.normalize("NFKC")))


def _loosened(plain: pl.Series) -> pl.Series:
    lower = _replaced(plain.str.to_lowercase(), r"\s|^['+]", "")
    return _replaced(lower, r"^0+(\d+)$", "${1}")


def respellings(ids: pl.Series) -> Iterator[pl.Series]:
    """How another export might have written the same ids, one way at a time."""
    plain, number = _surely(ids), loosely(ids).str.extract(r"^(\d+)$")
    dashed = plain.str.replace(_UUID, "${1}-${2}-${3}-${4}-${5}")
    pairs = plain.str.extract(r"^([0-9a-f]{12})$").str.replace_all("(..)", "${1}:").str.head(-1)
    for text in (plain, dashed, "{" + dashed + "}", pairs, pairs.str.replace_all(":", "-")):
        yield from (text.str.to_lowercase(), text.str.to_uppercase())
    yield from (plain, plain.str.normalize("NFD"), number + ".0")
    # The hexadecimal of a shorter id could be another person's number.
    yield ids.str.extract("^(.{6,})$").cast(pl.Binary).bin.encode("hex")
    yield from (number.str.zfill(width) for width in range(1, 21))


def _replaced(ids: pl.Series, pattern: str, value: str) -> pl.Series:
    """Looking is several times quicker than replacing, and most ids need nothing."""
    return ids.str.replace_all(pattern, value) if ids.str.contains(pattern).any() else ids


def _is_ascii(ids: pl.Series) -> bool:
    return ids.str.len_bytes().sum() == ids.str.len_chars().sum()


def _surely(ids: pl.Series) -> pl.Series:
    """Ids without the differences that never tell two people apart."""
    if not _is_ascii(ids):
        ids = ids.str.replace_all(r"\p{Cf}", "").str.normalize("NFC")  # Those are invisible, as a byte-order mark is.
    plain, hexadecimal = _replaced(ids, r"^(-?\d+)\.0+$", "${1}"), ids.str.contains(_HEXADECIMAL)
    if not hexadecimal.any():
        return plain
    digits = ids.str.to_lowercase().str.replace_many(["urn:uuid:", *"-:{}"], [""] * 5)
    return digits.zip_with(hexadecimal.fill_null(False), plain)


def _one_spelling_each(ids: pl.Series, spelling: str | None) -> pl.Series:
    """The ids without placeholders, and each as the first of its spellings."""
    surely = _surely(ids)
    loosest = _loosened(surely) if _is_ascii(ids) else loosely(ids)
    ids = _without_placeholders(ids, surely)
    if not ids.has_nulls() and (loosest.equals(ids) or loosest.n_unique() == len(ids)):
        return ids
    table = pl.DataFrame({"id": ids, "surely": surely, "loosely": loosest})
    table = table.select(pl.when(pl.col("id").is_not_null()).then(pl.all()))
    if spelling != "loose" and (alike := table["surely"].n_unique() - table["loosely"].n_unique()):
        raise InputError(
            f"{alike:,} ids differ from another only in case, spaces or leading zeros. Under [input] in the policy, "
            'set id_spelling = "loose" if such ids are one person, or "exact" if they are different people.'
        )
    return table.select(pl.col("id").min().over("loosely"))["id"]


def _without_placeholders(ids: pl.Series, plain: pl.Series) -> pl.Series:
    """Null where the `plain` spelling stands for "not known". So does 0, unless the others count on from it."""
    nobody = plain.str.contains(_PLACEHOLDER) if plain.dtype == pl.String else plain.cast(pl.Int8, strict=False) == -1
    number = plain.cast(pl.UInt64, strict=False)
    if number.min() == 0 and not number.is_between(1, 999).any() and plain.drop_nulls().n_unique() > 1:
        nobody |= number == 0
    return ids.set(nobody.fill_null(False), None) if nobody.any() else ids


def _check_digits(ids: pl.Series) -> None:
    """A spreadsheet that shows a long number in full has turned its last digits to zeros."""
    if ids.dtype != pl.String and cast(int, ids.max() or 0) < 10**_KEPT_DIGITS:
        return
    text = ids.cast(pl.String)
    long = text.filter(text.str.contains(rf"^[1-9]\d{{{_KEPT_DIGITS},}}$"))
    if len(long) >= 5 and long.str.contains(rf"^\d{{{_KEPT_DIGITS}}}0+$").all():
        raise InputError(f'{_LOST_DIGITS} If they all do end in 0, set id_spelling = "exact" under [input].')
