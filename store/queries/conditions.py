"""The parts that filters build their WHERE clauses from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from ...objects.messages.servers import Status
from .. import schema
from ..columns import to_json

Condition = sa.ColumnElement[bool]

# An index can find these, whereas "is not deleted" would have every deleted server read.
IS_LIVE = schema.servers.c.status.in_(sorted(set(Status) - {Status.DELETED}))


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


def equal(*pairs: tuple[sa.ColumnElement[Any], object]) -> list[Condition]:
    """Require each column to equal its value, unless that value is None."""
    return [column == value for column, value in pairs if value is not None]


def following(
    order: Sequence[sa.ColumnElement[Any]], last: Sequence[Any], descending: bool
) -> Condition:
    """Match the rows that come after one, given its values of the columns that order them."""
    beyond = sa.sql.operators.lt if descending else sa.sql.operators.gt
    spelled_out = beyond(order[-1], last[-1])
    for column, value in zip(order[-2::-1], last[-2::-1], strict=True):
        spelled_out = beyond(column, value) | ((column == value) & spelled_out)
    # These say the same. MariaDB finds its place in an index by one, the rest by the other.
    return sa.and_(spelled_out, beyond(sa.tuple_(*order), tuple(last)))


def unindexed(condition: Condition) -> Condition:
    """Return a condition in a form that cannot draw the database away from a better index."""
    return sa.case((condition, sa.true()), else_=sa.false())


def has_member(document: sa.Column[Any], key: str, value: str) -> Condition:
    """Match JSON that has a member at any depth."""
    return contains(sa.type_coerce(document, sa.Text), to_json({key: value})[1:-1])


def contains(text: sa.ColumnElement[str], part: str) -> Condition:
    """Match text that has a part. LIKE would ignore case on SQLite."""
    return sa.func.length(sa.func.replace(text, part, "")) < sa.func.length(text)


def as_json(column: sa.Column[Any]) -> sa.ColumnElement[Any]:
    """Return a column of JSON text as an expression that can be indexed by keys."""
    return _AsJson(column)


def byte_count(column: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    """Return the length of a column's text in bytes."""
    return _ByteCount(column)


class _ByteCount(FunctionElement[int]):
    type = sa.Integer()
    inherit_cache = True


@compiles(_ByteCount)
def _compile_byte_count(element: _ByteCount, compiler: SQLCompiler, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    is_sqlite = compiler.dialect.name == "sqlite"  # which has octet_length only from 3.43
    return f"length(CAST({column} AS BLOB))" if is_sqlite else f"octet_length({column})"


class _AsJson(FunctionElement[Any]):
    type = sa.JSON()
    inherit_cache = True


@compiles(_AsJson)
def _compile_as_json(element: _AsJson, compiler: SQLCompiler, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    # The other databases take text as JSON, and MariaDB has no such cast.
    return f"CAST({column} AS JSON)" if compiler.dialect.name == "postgresql" else column
