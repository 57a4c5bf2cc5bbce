"""Sending statements to the database, in one round trip where it can take several at once.

A small transaction's time goes on its round trips, and on SQLAlchemy's work for each of them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

Row: TypeAlias = Any  # a tuple, or SQLAlchemy's row

# Past these, a round trip for each statement is quicker, and the driver keeps it within a packet.
_MAX_VALUES_AT_ONCE = 1000
_MAX_TEXT_AT_ONCE = 250_000


class Statement(NamedTuple):
    """SQL in the driver's own style, which is run once for each tuple of parameters."""

    sql: str
    parameters: Sequence[tuple[Any, ...]] = ((),)
    on_rows: Callable[[Sequence[Row]], None] | None = None  # set for a query, which is run once


async def send(connection: AsyncConnection, statements: Sequence[Statement]) -> None:
    """Run statements in order, and stop at the first that fails."""
    if connection.dialect.name == "mysql" and (values := _values_if_few(statements)) is not None:
        await _send_at_once(connection, statements, values)
        return
    for sql, parameters, on_rows in statements:
        result = await connection.exec_driver_sql(sql, list(parameters))
        if on_rows:
            on_rows(result.all())


def _values_if_few(statements: Sequence[Statement]) -> list[Any] | None:
    """Return the parameters of all statements as one list, unless they are many or long."""
    values: list[Any] = []
    for statement in statements:
        for parameters in statement.parameters:
            values += parameters
            if len(values) > _MAX_VALUES_AT_ONCE:
                return None
    text = sum(len(value) for value in values if isinstance(value, str))
    return values if text <= _MAX_TEXT_AT_ONCE else None


async def _send_at_once(
    connection: AsyncConnection, statements: Sequence[Statement], values: list[Any]
) -> None:
    """Send statements straight to asyncmy, as one text. Its errors are raised as SQLAlchemy's."""
    assert connection.sync_connection
    driver: Any = connection.sync_connection.connection.driver_connection
    each_run = [statement for statement in statements for _ in statement.parameters]
    text, cursor = ";".join(statement.sql for statement in each_run), driver.cursor()
    dialect = connection.dialect
    has_queries = any(statement.on_rows for statement in statements)
    if len(each_run) > 2 and not has_queries and getattr(dialect, "is_mariadb", False):
        # The server wakes us with an answer to each statement, but with only one to a block.
        text, each_run = f"BEGIN NOT ATOMIC {text}; END", []
    try:
        await cursor.execute(text, values)
        for statement in each_run:
            if statement.on_rows:
                statement.on_rows(await cursor.fetchall())
            await cursor.nextset()
    except dialect.loaded_dbapi.Error as error:
        raise sa.exc.DBAPIError.instance(
            text,
            tuple(values),
            error,
            dialect.loaded_dbapi.Error,
            hide_parameters=True,
            connection_invalidated=dialect.is_disconnect(error, None, None),
            dialect=dialect,
        ) from error
