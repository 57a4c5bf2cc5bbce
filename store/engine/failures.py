"""Telling what a failed statement means: an outage, a lost race, or a fault of its own."""

import sqlite3
from typing import Any

import sqlalchemy as sa

# The classes of SQL state: connection, transaction, resources (a full disk), a lock, an operator.
_OUTAGE_STATES = ("08", "25", "53", "55", "57")
# The MySQL drivers call every error that they do not know "operational", and many share the state
# HY000, so these go by number.
_MYSQL_OUTAGES = frozenset(
    {
        *(3, 1021, 1026, 1030, 1114, 1180),  # storage is full, or has failed
        *(1037, 1041, 1135, 1226),  # no memory, threads or quota
        *(1044, 1045, 1142, 1143),  # the user has lost its rights
        *(1205, 1317, 1412, 1927, 1969, 3024),  # timed out, killed, or met a schema change
        *(1290, 1836, 3100),  # the server is read-only, as after a failover
        *range(2000, 3000),  # the client's own, about the connection
        *range(9000, 9100),  # ProxySQL's, about its servers
    }
)
_ESCAPED_BY_MYSQL = b"\0\n\r\x1a\"'\\"
_ROOM_FOR_PUNCTUATION = 1024


def is_conflict(error: BaseException) -> bool:
    """Return whether the transaction was rolled back in favour of another one.

    That is a deadlock, or on Galera a commit that a writer on another node was ahead of.
    """
    return _state(error).startswith("40")


def is_outage(error: BaseException, dialect_name: str) -> bool:
    """Tell a fault of the server or the network from a fault of the statement."""
    if not isinstance(error, sa.exc.DBAPIError):
        return isinstance(error, OSError)
    if error.connection_invalidated or _state(error).startswith(_OUTAGE_STATES):
        return True
    if isinstance(error, sa.exc.OperationalError):
        if dialect_name == "mysql":
            return error.orig is not None and error.orig.args[0] in _MYSQL_OUTAGES
        return getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_ERROR
    return isinstance(error, sa.exc.InterfaceError)


def exceeds_packet(error: BaseException, max_bytes: int) -> bool:
    """Return whether a failed statement was too long for a MariaDB or MySQL server.

    The server answers such a statement by closing the connection, which looks like an outage.
    Measuring only after a failure costs the statements that succeed nothing.
    """
    if not isinstance(error, sa.exc.DBAPIError) or not error.params:
        return False
    # The driver splits many rows into short statements, but cannot split one row.
    rows: Any = error.params if error.ismulti else [error.params]
    longest = max(sum(map(_bytes_as_literal, row)) for row in rows)
    return len(error.statement or "") + longest + _ROOM_FOR_PUNCTUATION > max_bytes


def _bytes_as_literal(value: object) -> int:
    text = str(value).encode(errors="replace")
    return len(text) + sum(map(text.count, _ESCAPED_BY_MYSQL)) + len("''")


def _state(error: BaseException) -> str:
    return getattr(getattr(error, "orig", None), "sqlstate", None) or ""
