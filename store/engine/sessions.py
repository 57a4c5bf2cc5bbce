"""Setting up a new connection, by what the server at its other end turns out to be."""

import math
from dataclasses import dataclass
from typing import Any

from sqlalchemy.engine.interfaces import DBAPICursor

# It frames a statement of more than two full packets wrongly, and the server then hangs up.
_MOST_THAT_ASYNCMY_SENDS = 2 * 0xFFFFFF


@dataclass(frozen=True)
class Session:
    """What the user of a connection has to allow for."""

    after_begin: tuple[str, ...] = ()  # statements that each transaction has to repeat
    max_statement_bytes: int | None = None
    max_idle_seconds: float = math.inf  # after longer in the pool, it is not used again


def start_sqlite(cursor: DBAPICursor, _driver: Any, stall_seconds: int) -> Session:
    """Have a writer wait for the one before it. SQLite cannot cut off one that stalls."""
    cursor.execute(f"PRAGMA busy_timeout = {stall_seconds * 1000}")
    return Session()


def start_postgresql(cursor: DBAPICursor, driver: Any, stall_seconds: int) -> Session:
    """Set the stall timeout and durable commits: for each transaction, if there is a pooler."""
    cursor.execute(_if_direct(driver))
    is_direct = bool(cursor.fetchall())
    # Behind a pooler, a session's settings would stay with a connection that others get next.
    local = "false" if is_direct else "true"
    statement = (
        f"SELECT set_config('idle_in_transaction_session_timeout', '{stall_seconds}s', {local}),"
        # A level above "on" is the operator's choice to wait for replicas, and is kept.
        " CASE current_setting('synchronous_commit')"
        f" WHEN 'off' THEN set_config('synchronous_commit', 'on', {local}) END"
    )
    if not is_direct:
        return Session(after_begin=(statement,))
    cursor.execute(statement)
    return Session()


async def connect_to_postgresql(**arguments: Any) -> Any:
    """Connect with asyncpg. Behind a pooler, such as PgBouncer, prepared statements get no names.

    The next transaction may run on another of the pooler's connections, which lacks the name.
    """
    import asyncpg  # only PostgreSQL's users pay for the import

    connection = await asyncpg.connect(**arguments)
    try:
        if await connection.execute(_if_direct(connection)) == "SELECT 1":
            return connection
    except BaseException:
        connection.terminate()
        raise
    await connection.close()
    return await asyncpg.connect(**arguments, statement_cache_size=0)


def _if_direct(connection: Any) -> str:
    """Return a query that has a row unless there is a pooler, which makes up a process ID."""
    return f"SELECT 1 WHERE pg_backend_pid() = {connection.get_server_pid()}"


def start_mysql(cursor: DBAPICursor, _driver: Any, stall_seconds: int) -> Session:
    """Set the stall timeout, and on Galera have reads wait for what other nodes committed.

    The server is asked which variables it has. A comment that only MariaDB runs would be shorter,
    but ProxySQL strips those.
    """
    cursor.execute(
        "SHOW VARIABLES WHERE Variable_name IN"
        " ('idle_transaction_timeout', 'max_allowed_packet', 'wsrep_on', 'wsrep_sync_wait')"
    )
    variables = {row[0]: row[1] for row in cursor.fetchall()}
    if variables.get("wsrep_on") == "ON":
        # The lowest bit covers SELECT and START TRANSACTION. The others are the operator's.
        cursor.execute(f"SET wsrep_sync_wait = {int(variables['wsrep_sync_wait']) | 1}")
    max_bytes = min(int(variables["max_allowed_packet"]), _MOST_THAT_ASYNCMY_SENDS)
    if "idle_transaction_timeout" in variables:
        cursor.execute(f"SET idle_transaction_timeout = {stall_seconds}")
        return Session(max_statement_bytes=max_bytes)
    # MySQL's only such timeout also ends a connection that is idle outside a transaction.
    cursor.execute(f"SET wait_timeout = {stall_seconds}")
    return Session(max_statement_bytes=max_bytes, max_idle_seconds=0.75 * stall_seconds)
