"""Decides which rows are one person's. One person under two ids would count twice in a crowd."""

from collections.abc import Iterator

import polars as pl

from release_audit.core.errors import InputError
from release_audit.core.values import as_text
from release_audit.engine.numbering import number_column

_KEPT_DIGITS = 15  # by a spreadsheet
_PLACEHOLDER = (
    r"^(null|none|nil|nan|na|n/a|#n/a|<na>|\(null\)|\(blank\)|\\n|unknown|undefined|missing|anonymous"
    r"|-1|[-?.]+|f{12,}|0{12,})$"
)
_ROUNDED = r"^-?\d([.,]\d+[eE]\+?|[eE]\+)\d+$"
_UUID = r"^(?:urn:uuid:|\{)?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$"
_MAC = "^" + "[:-]".join(["([0-9a-f]{2})"] * 6) + "$"
_LOST_DIGITS = (
    "The ids have lost digits, as long numbers do in a spreadsheet or a column of floats, so several people may "
    "share one. Export them again as text."
)


def id_text(ids: pl.Series) -> pl.Series:
    """People's ids as the text by which a home knows them."""
    if ids.dtype.is_float() and (ids.fill_nan(None).abs() > 2 ** (24 if ids.dtype == pl.Float32 else 53)).any():
        raise InputError(_LOST_DIGITS)
    return ids.bin.encode("hex") if ids.dtype == pl.Binary else as_text(ids)


def number_people(uid: pl.Series, spelling: str | None) -> tuple[pl.Series, pl.Series | None]:
    """Each row's id as a number, or null for none, and the ids by number. Ids that are numbers stay as they are."""
    if uid.dtype.is_integer():
        if spelling != "exact" and not uid.is_between(1, 10**_KEPT_DIGITS, "both").all():
            distinct = uid.drop_nulls().unique()
            _check_digits(text := distinct.cast(pl.String))
            uid = uid.set(uid.is_in(distinct.filter(_is_placeholder(text)).implode()).fill_null(False), None)
        return uid, None
    codes, rows = number_column((uid if uid.dtype == pl.String else id_text(uid)).fill_null(""))
    ids = id_text(uid.gather(rows))  # Only the distinct ones need cleaning, after which some may be equal.
    if ids.str.contains(_ROUNDED).any():
        raise InputError(_LOST_DIGITS)
    if spelling != "exact":
        _check_digits(ids)
        ids = _one_spelling_each(ids, spelling == "loose")
    return (ids.rank("dense") - 1).gather(codes), ids.drop_nulls().unique().sort()


def check_one_spelling(ids: pl.Series) -> None:
    """Refuse a caller's distinct ids if some are surely one person's."""
    if ids.dtype == pl.String and (repeats := len(ids) - _surely(as_text(ids)).n_unique()):
        raise InputError(
            f"{repeats:,} ids in column {ids.name!r} are other spellings of another, such as in capitals or with "
            "spaces around. Give each person one spelling."
        )


def loosely(ids: pl.Series) -> pl.Series:
    """What is left of ids without their case, spaces and leading zeros."""
    plain = _surely(ids.str.normalize("NFKC")).str.to_lowercase().str.replace_all(r"\s|^['+]", "")
    return plain.str.replace(r"^0+(\d+)$", "${1}")


def respellings(ids: pl.Series) -> Iterator[pl.Series]:
    """How another export might have written the same ids, one way at a time."""
    plain, number = _surely(ids), loosely(ids).str.extract(r"^(\d+)$")
    dashed = plain.str.replace(_UUID, "${1}-${2}-${3}-${4}-${5}")
    pairs = plain.str.extract(r"^([0-9a-f]{12})$").str.replace_all("(..)", "${1}:").str.head(-1)
    for text in (plain, dashed, "{" + dashed + "}", pairs, pairs.str.replace_all(":", "-")):
        yield from (text.str.to_lowercase(), text.str.to_uppercase())
    yield from (plain, plain.str.normalize("NFD"), number + ".0")
    yield (
        ids.str.extract("^(.{6,})$").cast(pl.Binary).bin.encode("hex")
    )  # Shorter ones could be other people's numbers.
    yield from (number.str.zfill(width) for width in range(1, 21))


def _surely(ids: pl.Series) -> pl.Series:
    """Ids without the differences that never tell two people apart."""
    ids = ids.str.replace_all(r"\p{Cf}", "")  # which are invisible, as a byte-order mark is
    lower = ids.str.to_lowercase()
    digits = lower.str.replace_all(r"^urn:uuid:|[-:{}]", "")
    hexadecimal = lower.str.contains(f"{_UUID}|{_MAC}|^[0-9a-f]{{16,}}$").fill_null(False)
    return digits.zip_with(hexadecimal, ids.str.normalize("NFC").str.replace(r"^(-?\d+)\.0+$", "${1}"))


def _one_spelling_each(ids: pl.Series, loose: bool) -> pl.Series:
    """The ids without placeholders, and each as the first of its spellings."""
    table = pl.DataFrame({"id": ids, "surely": _surely(ids), "loosely": loosely(ids)})
    table = table.select(pl.when(~_is_placeholder(table["surely"])).then(pl.all()))
    if not loose and (alike := table["surely"].n_unique() - table["loosely"].n_unique()):
        raise InputError(
            f"{alike:,} ids differ from another only in case, spaces or leading zeros. Under [input] in the policy, "
            'set id_spelling = "loose" if such ids are one person, or "exact" if they are different people.'
        )
    if table["loosely"].n_unique() == ids.n_unique():
        return table["id"]
    return table.select(pl.col("id").sort().first().over("loosely"))["id"]


def _is_placeholder(ids: pl.Series) -> pl.Series:
    """Whether each id stands for "not known". So does 0, unless the others count on from it."""
    number = ids.cast(pl.UInt64, strict=False)
    counted = number.is_between(1, 999).any() or ids.drop_nulls().n_unique() == 1
    zero = (number == 0).fill_null(False) & (not counted)
    return ids.str.to_lowercase().str.contains(_PLACEHOLDER).fill_null(False) | zero


def _check_digits(ids: pl.Series) -> None:
    """A spreadsheet that shows a long number in full has turned its last digits to zeros."""
    tails = ids.str.extract(rf"^[1-9]\d{{{_KEPT_DIGITS - 1}}}(\d+)$").drop_nulls()
    if len(tails) >= 5 and tails.str.contains("^0+$").all():
        raise InputError(f'{_LOST_DIGITS} If they all do end in 0, set id_spelling = "exact" under [input].')
