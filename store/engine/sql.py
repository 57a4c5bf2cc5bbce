"""Statements that read, write or delete any number of rows in few round trips."""

import collections
import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

from . import round_trips
from .round_trips import Row, Statement

_MAX_VALUES = 20_000  # under SQLite's limit on the parameters of one statement

Rows: TypeAlias = Sequence[Mapping[str, Any]]
"""Rows to write. Each has a value for every column of its table."""

_Convert: TypeAlias = Callable[[Any], Any] | None


class Statements:
    """Statements that are collected, and then sent together.

    The database sees none of them until ``send``, so nothing else may be run on the connection
    while any that it depends on is waiting.
    """

    def __init__(self, connection: AsyncConnection) -> None:
        self.connection = connection
        self._dialect = connection.dialect
        self._waiting: list[Statement] = []
        self._afterwards: list[Callable[[], None]] = []
        self.are_guarded = False  # if set, a broken constraint means that another writer came first

    def add(self, *texts: str) -> None:
        """Add plain SQL that has no parameters and no result."""
        self._waiting += map(Statement, texts)

    def execute(self, statement: sa.Update | sa.Delete, *values: object) -> None:
        """Add a statement that was built once, with its parameters in the order of its text."""
        self._waiting.append(Statement(_text(statement, self._dialect), [values]))

    def select(self, query: sa.Select[Any], *values: object) -> list[Row]:
        """Add a query that was built once. Return the list that is to get its unconverted rows."""
        rows: list[Row] = []
        self._waiting.append(Statement(_text(query, self._dialect), [values], rows.extend))
        return rows

    def select_in(
        self,
        column: sa.Column[Any],
        values: Collection[str],
        on_rows: Callable[[Sequence[Row]], None],
    ) -> None:
        """Add a query for the rows of a column's table in which it has one of the values."""
        select, converters = _selecting(column.table, self._dialect)

        def convert(rows: Sequence[Row]) -> None:
            if rows:
                columns = zip(converters, zip(*rows, strict=True), strict=True)
                on_rows(list(zip(*[map(c, v) if c else v for c, v in columns], strict=True)))

        for where, parameters in self._among(column, values):
            self._waiting.append(Statement(select + where, [parameters], convert))

    def delete_in(self, column: sa.Column[Any], values: Collection[str]) -> None:
        for where, parameters in self._among(column, values):
            delete = _deleting(column.table, self._dialect)
            self._waiting.append(Statement(delete + where, [parameters]))

    def insert(self, table: sa.Table, rows: Rows) -> None:
        self._write(table, rows, replaces=False)

    def upsert(self, table: sa.Table, rows: Rows) -> None:
        """Write rows by their key. An UPDATE would need a statement for each."""
        self._write(table, rows, replaces=True)

    def then(self, callback: Callable[[], None]) -> None:
        """Have a function called once all that was added has been run."""
        self._afterwards.append(callback)

    async def send(self) -> bool:
        """Run what was collected, and what its callbacks add. Say whether there was anything."""
        had_any = bool(self._waiting)
        while self._waiting:
            waiting, self._waiting = self._waiting, []
            await round_trips.send(self.connection, waiting)
        while self._afterwards:
            self._afterwards.pop(0)()
        return had_any

    def _write(self, table: sa.Table, rows: Rows, replaces: bool) -> None:
        if rows:
            sql, columns = _writing(table, replaces, self._dialect)
            by_column = (
                [convert(row[name]) for row in rows] if convert else [row[name] for row in rows]
                for name, convert in columns
            )
            self._waiting.append(Statement(sql, list(zip(*by_column, strict=True))))

    def _among(
        self, column: sa.Column[Any], values: Collection[str]
    ) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """Yield a WHERE clause and its parameters, for each part of the values."""
        listed = tuple(values)
        for start in range(0, len(listed), _MAX_VALUES):
            part, name = listed[start : start + _MAX_VALUES], _text(column, self._dialect)
            if self._dialect.name == "postgresql":  # one prepared statement serves every length
                yield f" WHERE {name} = ANY($1::VARCHAR[])", (list(part),)
            else:
                mark = "%s" if self._dialect.name == "mysql" else "?"
                yield f" WHERE {name} IN ({','.join([mark] * len(part))})", part


@contextlib.asynccontextmanager
async def together(connection: AsyncConnection) -> AsyncIterator[Statements]:
    """Collect statements, and send them when the block ends."""
    statements = Statements(connection)
    yield statements
    await statements.send()


async def select_in(
    connection: AsyncConnection, column: sa.Column[Any], values: Collection[str]
) -> list[Any]:
    """Return, as named tuples, the rows of a column's table in which it has one of the values."""
    rows: list[Row] = []
    async with together(connection) as statements:
        statements.select_in(column, values, rows.extend)
    return list(map(_named_row(column.table)._make, rows))


async def delete_in(
    connection: AsyncConnection, column: sa.Column[Any], values: Collection[str]
) -> None:
    """Delete the rows of a column's table in which it has one of the values."""
    async with together(connection) as statements:
        statements.delete_in(column, values)


async def upsert(connection: AsyncConnection, table: sa.Table, rows: Rows) -> None:
    """Insert rows at once, replacing those that have the same key."""
    async with together(connection) as statements:
        statements.upsert(table, rows)


# Building a statement, or binding its values through SQLAlchemy, costs more than running it. So
# each is compiled once, and the conversions of its columns' types are called here.


@functools.lru_cache(maxsize=256)
def _text(element: sa.ClauseElement, dialect: sa.Dialect) -> str:
    return element.compile(dialect=dialect).string


@functools.cache
def _named_row(table: sa.Table) -> Any:
    return collections.namedtuple("Row", table.columns.keys())


@functools.lru_cache(maxsize=256)
def _deleting(table: sa.Table, dialect: sa.Dialect) -> str:
    return table.delete().compile(dialect=dialect).string


@functools.lru_cache(maxsize=256)
def _selecting(table: sa.Table, dialect: sa.Dialect) -> tuple[str, list[_Convert]]:
    """Return the SQL that reads a table, and each column's conversion. A float needs none."""
    return table.select().compile(dialect=dialect).string, [
        None
        if isinstance(column.type, sa.Float)
        else column.type.dialect_impl(dialect).result_processor(dialect, None)
        for column in table.columns
    ]


@functools.lru_cache(maxsize=256)
def _writing(
    table: sa.Table, replaces: bool, dialect: sa.Dialect
) -> tuple[str, list[tuple[str, _Convert]]]:
    """Return the SQL that writes a row, and for each parameter the column and its conversion."""
    statement = _replacing(table, dialect.name) if replaces else table.insert()
    compiled = statement.inline().compile(dialect=dialect, column_keys=table.columns.keys())
    return compiled.string, [
        (name, table.c[name].type.dialect_impl(dialect).bind_processor(dialect))
        for name in compiled.positiontup or ()
    ]


def _replacing(table: sa.Table, dialect: str) -> sa.Insert:
    names = [column.name for column in table.columns if not column.primary_key]
    if dialect == "mysql":
        duplicate = mysql.insert(table)
        return duplicate.on_duplicate_key_update({n: duplicate.inserted[n] for n in names})
    conflict = postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)
    return conflict.on_conflict_do_update(
        index_elements=list(table.primary_key), set_={n: conflict.excluded[n] for n in names}
    )
