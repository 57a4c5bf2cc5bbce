"""One of Nova's databases: its address, a session that cannot write, and its schema."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol
from urllib.parse import urlparse

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import KilonovaError, Unavailable
from ...settings import Settings, SettingsError, hide_password
from ...store.engine.database import Database
from ...store.engine.dialects import MARIADB, DatabaseAddress

_READ_ONLY = replace(
    MARIADB,
    on_connect=(
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SET sql_mode = ''",
    ),
    stall_seconds=60,  # the snapshot of a stalled bridge would hold up Nova's migrations
    begin_snapshot=("START TRANSACTION WITH CONSISTENT SNAPSHOT",),
)


class UnknownSchema(KilonovaError):
    """The database is not one that the bridge can be sure to read rightly."""


class NoSchema(Unavailable):
    """The database is empty, as a new cell's is until ``nova-manage db sync`` has run."""


class TableShape(Protocol):
    """A table's name, and the columns that the bridge needs it to have."""

    @property
    def name(self) -> str: ...

    @property
    def columns(self) -> Collection[str]: ...


@dataclass(frozen=True)
class Schema:
    """One kind of Nova database, and the revisions of it that the bridge can read."""

    what: str
    revisions: tuple[str, ...]  # alembic's, oldest first

    async def check(
        self, connection: AsyncConnection, tables: Iterable[TableShape], accepted: Collection[str]
    ) -> None:
        """Raise unless the database is at a known revision and has the tables' columns.

        The error's text finishes a sentence that starts with the database's name.
        """
        found: defaultdict[str, set[str]] = defaultdict(set)
        for table, column in await rows_of(
            connection,
            "SELECT table_name, column_name FROM information_schema.columns"
            " WHERE table_schema = DATABASE()",
        ):
            found[table].add(column)
        if found and "alembic_version" not in found:
            raise UnknownSchema(
                f"has no table alembic_version, so it is not {self.what}, or is older than Xena's."
            )
        query = sa.text("SELECT version_num FROM alembic_version")
        if (revision := await connection.scalar(query) if found else None) is None:
            raise NoSchema("has no schema yet.")
        if revision not in (*self.revisions, *accepted):
            raise UnknownSchema(
                f"is at the revision {revision!r}, which kilonova does not know for {self.what}. "
                f"The newest that it knows is {self.revisions[-1]!r}, of Nova 34. If this is a "
                "later one that changes nothing the bridge reads, add it to "
                "[bridge] accepted_revisions."
            )
        for shape in tables:
            if missing := set(shape.columns) - found[shape.name]:
                raise UnknownSchema(f"lacks {shape.name}.{min(missing)}, so it is not {self.what}.")


API = Schema("Nova's API database", ("d67eeaabee36", "b30f573d3377", "cdeec0c85668"))
CELL = Schema(
    "a cell's database",
    (
        *("8f2f1571d55b", "16f1fbcab42b", "ccb0fa1a2252", "960aac0e09ea", "1b91788ec3a6"),
        *("1acf2c98e646", "13863f4e1612", "d60bddf7a903", "2903cd72dc14", "ab450ba04102"),
    ),
)


async def rows_of(connection: AsyncConnection, sql: str) -> Sequence[Any]:
    """Return the rows of a query that has no parameters."""
    return (await connection.exec_driver_sql(sql)).all()


def api_database(settings: Settings) -> Database:
    """Return Nova's API database, for reading only."""
    if (url := settings.api_database.connection) is None:
        raise SettingsError(
            "[api_database] connection is not set. Give --config-file the nova.conf that "
            "nova-scheduler runs with."
        )
    where = settings.origin("api_database", "connection") or "[api_database] connection"
    return read_only(settings, url, where)


def cell_database(settings: Settings, name: str, url: str) -> Database:
    """Return a cell's database, for reading only, from the URL in its mapping."""
    where = f"The mapping of the cell {name!r}"
    return read_only(settings, _filled_in(url, settings.database.connection, where), where)


def read_only(settings: Settings, url: str, where: str) -> Database:
    """Return a database whose sessions cannot write. ``where`` names the URL's origin."""
    address = DatabaseAddress.of(url, where)
    if address.dialect is not MARIADB:
        raise SettingsError(f"{where}: {address.shown} is not on MariaDB or MySQL.")
    return Database(settings, replace(address, dialect=_READ_ONLY))


def _filled_in(template: str, base: str | None, where: str) -> str:
    """Fill in a cell's URL, which may name parts of ``[database] connection`` in braces."""
    if "{" not in template:
        return template
    problem = f"{where}: {hide_password(template)} is a template"
    if base is None:
        raise SettingsError(f"{problem}, but [database] connection is not set.")
    try:
        url = urlparse(base)
        names = ("scheme", "username", "password", "hostname", "port", "query", "fragment")
        parts = {name: getattr(url, name) for name in names} | {"path": url.path.lstrip("/")}
        return template.format_map(parts)
    except (LookupError, ValueError, AttributeError, TypeError):
        raise SettingsError(f"{problem} that [database] connection cannot fill in.") from None
