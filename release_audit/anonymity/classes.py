"""Tables with quasi-identifiers. A *class* is the people who share them; people are counted, not rows."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import polars as pl

from release_audit.core.errors import InputError
from release_audit.core.frames import UserFrame


class Anonymity(NamedTuple):
    k: int
    distinct_l: int
    entropy_l: float
    t: float
    classes: pl.DataFrame  # the quasi-identifiers, `people`, `distinct_l`, `entropy_l`, `t`, `guess` and `confidence`


def table_anonymity(
    table: Any, quasi_identifiers: Sequence[str], sensitive: str, *, uid_col: str | None = None, ordered: bool = False
) -> Anonymity:
    """k-anonymity, l-diversity and t-closeness (Li et al. 2007).

    Without `uid_col`, each row is a person. With `ordered`, t respects the order of the sensitive values.
    """
    classes = describe_classes(_read(table, quasi_identifiers, sensitive, uid_col), ["class"], ordered)
    k, distinct_l, entropy_l, t = classes.select(pl.min("people", "distinct_l", "entropy_l"), pl.max("t")).row(0)
    return Anonymity(k, distinct_l, entropy_l, t, _unpacked(classes))


def homogeneity_attack(
    table: Any, quasi_identifiers: Sequence[str], sensitive: str, *, uid_col: str | None = None
) -> pl.DataFrame:
    """The classes that have one sensitive value, and so disclose it."""
    return table_anonymity(table, quasi_identifiers, sensitive, uid_col=uid_col).classes.filter(distinct_l=1)


def background_knowledge_attack(
    table: Any,
    quasi_identifiers: Sequence[str],
    sensitive: str,
    known_false: Collection[Any],
    *,
    uid_col: str | None = None,
) -> pl.DataFrame:
    """Each class's best `guess` and its `confidence`, once the values known to be false are struck out."""
    left = _read(table, quasi_identifiers, sensitive, uid_col).filter(~pl.col("value").is_in(list(known_false)))
    return _unpacked(describe_classes(left, ["class"]).select("class", "people", "distinct_l", "guess", "confidence"))


def composition_attack(
    tables: Sequence[Any], quasi_identifiers: Sequence[str], sensitive: str, *, uid_col: str
) -> pl.DataFrame:
    """Intersect the values of a person's classes across releases (Ganta et al. 2008).

    For each person in all the tables: the `values` left, whether one is (`disclosed`), and whether a
    single table already showed it (`disclosed_alone`). The ids stand for what the attacker knows: the classes.
    """
    if len(tables) < 2:
        raise InputError("A composition needs two or more tables.")
    possible = []
    for table in tables:
        rows = _read(table, quasi_identifiers, sensitive, uid_col)
        pairs = rows.select("person", "class").unique().join(rows.select("class", "value").unique(), "class")
        possible.append(pairs.group_by("person").agg(pl.col("value").unique()))
    joined = possible[0].select("person", values="value", disclosed_alone=pl.col("value").list.len() == 1)
    for other in possible[1:]:
        joined = joined.join(other, "person").select(
            "person",
            pl.col("values").list.set_intersection("value").list.sort(),
            pl.col("disclosed_alone") | (pl.col("value").list.len() == 1),
        )
    return joined.with_columns(disclosed=pl.col("values").list.len() == 1).rename({"person": "uid"}).sort("uid")


def describe_classes(rows: pl.DataFrame, by: list[str], ordered: bool = False) -> pl.DataFrame:
    """The figures of each class, from rows of `person`, `value` and the columns `by`."""
    rows = rows.select(*by, "person", "value").unique()
    overall = rows.group_by("value").agg(overall=pl.len() / len(rows)).sort("value")
    shares = rows.group_by(*by, "value").len().with_columns(share=pl.col("len") / pl.sum("len").over(by))
    if ordered:
        shares = rows.select(by).unique().join(overall, how="cross").join(shares, [*by, "value"], "left")
        gap = pl.col("share").fill_null(0) - pl.col("overall")
        distance = gap.cum_sum().abs().sum() / max(len(overall) - 1, 1)
    else:
        shares = shares.join(overall, "value")
        distance = (pl.col("share") - pl.col("overall")).clip(lower_bound=0).sum()
    classes = (
        shares.sort(*by, "value")
        .group_by(by, maintain_order=True)
        .agg(
            distinct_l=pl.count("share"),
            entropy_l=(-pl.col("share") * pl.col("share").log()).sum().exp(),
            t=distance,
            guess=pl.col("value").get(pl.col("share").arg_max()),
            confidence=pl.max("share"),
        )
    )
    people = rows.group_by(by).agg(people=pl.n_unique("person"))
    return people.join(classes, by, maintain_order="right")


def _read(table: Any, quasi_identifiers: Sequence[str], sensitive: str, uid_col: str | None) -> pl.DataFrame:
    if isinstance(quasi_identifiers, str) or not quasi_identifiers or sensitive in quasi_identifiers:
        raise InputError("quasi_identifiers must be a list of columns, without the sensitive one.")
    frame = UserFrame(table, "table")
    rows = pl.DataFrame([frame.column(name) for name in quasi_identifiers]).to_struct("class").to_frame()
    person = pl.int_range(len(rows), eager=True) if uid_col is None else frame.complete_column(uid_col)
    return rows.with_columns(person=person, value=frame.complete_column(sensitive))


def _unpacked(classes: pl.DataFrame) -> pl.DataFrame:
    if clash := set(classes["class"].struct.fields) & set(classes.columns) - {"class"}:
        raise InputError(f"Rename the quasi-identifiers {sorted(clash)}: the result has such columns of its own.")
    return classes.unnest("class")
