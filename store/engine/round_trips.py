"""Sending statements to the database, in one round trip where it can take several at once.

A small transaction's time goes on its round trips, and on SQLAlchemy's work for each of them. A
large one would hold its lock until the busy event loop had come back to send each statement.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...providers.names import MAX_NAME_LENGTH

Row: TypeAlias = Any  # a tuple, or SQLAlchemy's row

_MAX_VALUES_AT_ONCE = 20_000  # past this, the server is quicker with the driver's shorter texts
_BYTES_FOR_A_CHARACTER = 4  # at most, whether it is escaped, in hexadecimal or outside ASCII
_BYTES_FOR_A_VALUE = 32  # at most: a number, or the punctuation around a text


class Statement(NamedTuple):
    """SQL in the driver's own style. Only an INSERT has several tuples of parameters: its rows."""

    sql: str
    parameters: Sequence[tuple[Any, ...]] = ((),)
    on_rows: Callable[[Sequence[Row]], None] | None = None  # set for a query


async def send(connection: AsyncConnection, statements: Sequence[Statement]) -> None:
    """Run statements in order, and stop at the first that fails."""
    if connection.dialect.name == "mysql":
        values = [value for each in statements for row in each.parameters for value in row]
        if _fit_in(connection.info["session"].max_statement_bytes, statements, values):
            await _send_at_once(connection, statements, _with_documents_as_bytes(values))
            return
    for sql, parameters, on_rows in statements:
        result = await connection.exec_driver_sql(sql, list(parameters))
        if on_rows:
            on_rows(result.all())


def _fit_in(max_bytes: int, statements: Sequence[Statement], values: Sequence[Any]) -> bool:
    """Say whether statements are few and short enough to be sent as one text."""
    if len(values) > _MAX_VALUES_AT_ONCE:
        return False
    characters = sum([len(value) for value in values if type(value) is str])
    characters += sum(len(statement.sql) for statement in statements)
    return _BYTES_FOR_A_CHARACTER * characters + _BYTES_FOR_A_VALUE * len(values) < max_bytes


def _with_documents_as_bytes(values: Sequence[Any]) -> list[Any]:
    """Encode long ASCII texts, which asyncmy then sends in hexadecimal.

    That is over ten times as quick as escaping JSON's quotes. Bytes compare differently from text,
    so anything that is short enough to be a key stays as it is.
    """
    return [
        value.encode()
        if type(value) is str and len(value) > MAX_NAME_LENGTH and value.isascii()
        else value
        for value in values
    ]


def _for_every_row(statement: Statement) -> str:
    """Return a statement's SQL, with one row of placeholders for each tuple of parameters."""
    sql, rows = statement.sql, statement.parameters
    if len(rows) == 1:
        return sql
    row = f"({', '.join(['%s'] * len(rows[0]))})"
    return sql.replace(row, ",".join([row] * len(rows)))


async def _send_at_once(
    connection: AsyncConnection, statements: Sequence[Statement], values: list[Any]
) -> None:
    """Send statements straight to asyncmy, as one text. Its errors are raised as SQLAlchemy's."""
    assert connection.sync_connection
    driver: Any = connection.sync_connection.connection.driver_connection
    text, cursor = ";".join(map(_for_every_row, statements)), driver.cursor()
    dialect, answered = connection.dialect, statements
    has_queries = any(statement.on_rows for statement in statements)
    if len(statements) > 2 and not has_queries and getattr(dialect, "is_mariadb", False):
        # The server wakes us with an answer to each statement, but with only one to a block.
        text, answered = f"BEGIN NOT ATOMIC {text}; END", []
    try:
        await cursor.execute(text, values)
        for statement in answered:
            if statement.on_rows:
                statement.on_rows(await cursor.fetchall())
            await cursor.nextset()
    except dialect.loaded_dbapi.Error as error:
        raise sa.exc.DBAPIError.instance(
            ";".join(statement.sql for statement in statements),
            None,
            error,
            dialect.loaded_dbapi.Error,
            connection_invalidated=dialect.is_disconnect(error, None, None),
            dialect=dialect,
        ) from error
