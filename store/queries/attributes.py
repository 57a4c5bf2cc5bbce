"""The filters and orders that a list applies in Python, to the columns that it offers by name.

A user's regular expression is such a filter. It never reaches a database, whose own matcher
could take exponential time.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Values = Mapping[Any, Any]
"""The columns of one row, by name."""


@dataclass(frozen=True, slots=True)
class Attribute:
    """A value that ``derive`` makes of some columns. Without ``derive``, it is the one column."""

    columns: Sequence[str]
    derive: Callable[..., Any] | None = None

    @classmethod
    def constant(cls, value: object) -> "Attribute":
        return cls((), lambda: value)

    def of(self, row: Values) -> Any:
        if self.derive is None:
            return row[self.columns[0]]
        return self.derive(*(row[name] for name in self.columns))


@dataclass(frozen=True, slots=True)
class Check:
    """Keeps the rows whose attribute is accepted."""

    attribute: Attribute
    accepts: Callable[[Any], bool]

    def passes(self, row: Values) -> bool:
        return self.accepts(self.attribute.of(row))


@dataclass(frozen=True, slots=True)
class Sort:
    """Orders rows by an attribute as MySQL does: None is least, and letter case does not count."""

    attribute: Attribute
    descending: bool = False

    def rank(self, row: Values) -> Any:
        value = self.attribute.of(row)
        rank = value is not None, value.casefold() if isinstance(value, str) else value
        return _Reversed(rank) if self.descending else rank


@functools.total_ordering
@dataclass(frozen=True, slots=True)
class _Reversed:
    rank: Any

    def __lt__(self, other: "_Reversed") -> bool:
        return bool(other.rank < self.rank)
