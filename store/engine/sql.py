"""Set-at-a-time SQL: one statement reads or deletes any number of rows."""

import functools
from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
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
