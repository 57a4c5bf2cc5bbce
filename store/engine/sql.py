"""Statements that read, write or delete any number of rows in few round trips."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

_MAX_VALUES = 20_000  # under SQLite's limit on the parameters of one statement


async def select_in(
    connection: AsyncConnection, column: sa.Column[Any], values: Collection[str]
) -> list[Any]:
    """Return the rows of a column's table in which it has one of the values."""
    rows: list[Any] = []
    for chunk in _chunks(values):
        rows += await connection.execute(_select_in(column, connection.dialect.name), chunk)
    return rows


async def delete_in(
    connection: AsyncConnection, column: sa.Column[Any], values: Collection[str]
) -> None:
    """Delete the rows of a column's table in which it has one of the values."""
    for chunk in _chunks(values):
        await connection.execute(_delete_in(column, connection.dialect.name), chunk)


def _chunks(values: Collection[str]) -> Iterator[dict[str, list[str]]]:
    listed = list(values)
    for start in range(0, len(listed), _MAX_VALUES):
        yield {"values": listed[start : start + _MAX_VALUES]}


def _among_values(column: sa.Column[Any], dialect: str) -> sa.ColumnElement[bool]:
    if dialect == "postgresql":  # one prepared statement serves every length
        return column == sa.any_(sa.bindparam("values", type_=postgresql.ARRAY(sa.String)))
    return column.in_(sa.bindparam("values", expanding=True))


# Building a statement costs more than running it, so each is built once.


@functools.cache
def _select_in(column: sa.Column[Any], dialect: str) -> sa.Executable:
    return column.table.select().where(_among_values(column, dialect))


@functools.cache
def _delete_in(column: sa.Column[Any], dialect: str) -> sa.Executable:
    return column.table.delete().where(_among_values(column, dialect))


Rows: TypeAlias = Sequence[Mapping[str, Any]]
"""Rows to write. Each has a value for every column of its table."""

# Past these, a statement for each table is quicker, and the driver keeps it within a packet.
_MAX_ROWS_IN_A_BLOCK = 24
_MAX_TEXT_IN_A_BLOCK = 250_000


class Writes:
    """Inserts and upserts that are collected, and then sent together.

    The transaction does not see them until ``together`` ends.
    """

    def __init__(self, connection: AsyncConnection) -> None:
        self.connection = connection
        self._batches: list[tuple[str, list[tuple[Any, ...]]]] = []

    def insert(self, table: sa.Table, rows: Rows) -> None:
        self._add(table, rows, replaces=False)

    def upsert(self, table: sa.Table, rows: Rows) -> None:
        """Write rows by their key. An UPDATE would cost MariaDB a round trip for each."""
        self._add(table, rows, replaces=True)

    async def send(self) -> None:
        """Execute what was collected. On MariaDB, a few small writes go as one block."""
        batches, self._batches = self._batches, []
        # A lone claim writes to five tables, and its time goes on round trips.
        if len(batches) > 1 and getattr(self.connection.dialect, "is_mariadb", False):
            count = sum(len(rows) for _, rows in batches)
            if count <= _MAX_ROWS_IN_A_BLOCK:
                values = tuple(value for _, rows in batches for row in rows for value in row)
                if sum(len(v) for v in values if isinstance(v, str)) <= _MAX_TEXT_IN_A_BLOCK:
                    block = "".join(f"{sql}; " * len(rows) for sql, rows in batches)
                    batches = [(f"BEGIN NOT ATOMIC {block}END", [values])]
        for sql, rows in batches:
            await self.connection.exec_driver_sql(sql, rows)

    def _add(self, table: sa.Table, rows: Rows, replaces: bool) -> None:
        if rows:
            sql, columns = _compiled(table, replaces, self.connection.dialect)
            by_column = (
                [convert(row[name]) for row in rows] if convert else [row[name] for row in rows]
                for name, convert in columns
            )
            self._batches.append((sql, list(zip(*by_column, strict=True))))


@contextlib.asynccontextmanager
async def together(connection: AsyncConnection) -> AsyncIterator[Writes]:
    """Collect writes, and send them when the block ends."""
    writes = Writes(connection)
    yield writes
    await writes.send()


async def upsert(connection: AsyncConnection, table: sa.Table, rows: Rows) -> None:
    """Insert rows at once, replacing those that have the same key."""
    async with together(connection) as writes:
        writes.upsert(table, rows)


@functools.lru_cache(maxsize=256)
def _compiled(
    table: sa.Table, replaces: bool, dialect: sa.Dialect
) -> tuple[str, list[tuple[str, Callable[[Any], Any] | None]]]:
    """Return the SQL, and for each of its parameters the column and its type's conversion.

    Binding through SQLAlchemy would cost more for each row than the rest of writing it.
    """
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
