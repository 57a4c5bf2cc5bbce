"""The parts that filters build their WHERE clauses from."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from .. import schema

Condition = sa.ColumnElement[bool]


@dataclass(frozen=True, slots=True)
class TimeRange:
    """A range of times, in seconds since the epoch. Each end is included, or None if open."""

    since: float | None = None
    before: float | None = None

    @property
    def is_bounded(self) -> bool:
        return self.since is not None or self.before is not None


ANY_TIME = TimeRange()


def within(column: sa.Column[Any], times: TimeRange) -> list[Condition]:
    """Require a column to lie in a range of times."""
    since = [] if times.since is None else [column >= times.since]
    return since + ([] if times.before is None else [column <= times.before])


def equal(*pairs: tuple[sa.Column[Any], object]) -> list[Condition]:
    """Require each column to equal its value, unless that value is None."""
    return [column == value for column, value in pairs if value is not None]


def has_member(document: sa.Column[Any], key: str, value: str) -> Condition:
    """Match JSON that has a member at any depth. LIKE would ignore case on SQLite."""
    text, member = sa.type_coerce(document, sa.Text), f'"{key}":{schema.to_json(value)}'
    return sa.func.length(sa.func.replace(text, member, "")) < sa.func.length(text)
