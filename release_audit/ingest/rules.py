"""What the one reader is told about a table, by a policy or by a function's arguments."""

from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:  # Loading the policy's types takes longer than most attacks on a frame.
    from release_audit.settings import Input


class Rules(NamedTuple):
    """The keys of [input] that say what values mean. The defaults are for a function that takes none of them."""

    time_precision: str = "second"
    ordinal: bool = False  # whether times only put visits in order, so that any numbers will do
    datetime_col: str | None = None
    datetime_format: str | None = None
    datetime_timezone: str | None = None
    timezone: str = "UTC"
    id_spelling: str | None = None
    max_quarantined_share: float | None = None

    @classmethod
    def of(cls, settings: "Input", time_precision: str, ordinal: bool = False) -> Self:
        return cls(time_precision, ordinal, **settings.model_dump(include=set(cls._fields)))
