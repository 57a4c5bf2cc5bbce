"""Schema migrations, run by alembic. They only add, so the previous release runs on the result.

Start with ``upgrade`` below. The revisions are in ``versions/``, and are written with ``ddl.py``.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from ...objects.errors import KilonovaError
from ..engine.database import Database, cause_of
from ..engine.dialects import MARIADB
from . import lock

# Not alembic's default, so that kilonova's version is never mistaken for another service's.
VERSION_TABLE = "kilonova_version"
_LOCK = 0x6B696C6F
# Nova's API database has Placement's tables too, so Nova's come first.
_FOREIGN_TABLES = {
    "compute_nodes": "Nova",
    "cell_mappings": "Nova",
    "resource_providers": "Placement",
}
_OWN = "Give kilonova a database of its own, in [kilonova_database] connection."


class SchemaError(KilonovaError):
    """The database is not one that this release can use as it is."""


def latest() -> str:
    """Return the newest revision. Revisions are numbers, and each one starts its file's name."""
    return max(path.name[1:5] for path in (Path(__file__).parent / "versions").glob("r[0-9]*.py"))


async def upgrade(database: Database) -> None:
    """Bring the schema up to date. One that a later release has migrated is left as it is."""
    if file := database.address.file:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)  # unlike SQLite, this says why a file cannot be made
        _check_format(file)
    with _explained(database):
        if not await database.read(lambda connection: connection.run_sync(_is_due)):
            return
        needs_lock = database.address.dialect is MARIADB
        async with lock.migration_lock(database) if needs_lock else contextlib.nullcontext():
            await database.write(lambda connection: connection.run_sync(_upgrade), limit=None)


async def check_is_ours(database: Database) -> None:
    """Refuse the ``[database]`` of a nova.conf, even an empty one, unless it has our schema."""
    if await stored_revision(database) is None:
        raise SchemaError(
            f"The configuration has [api_database], so {database.address.shown} is taken to be "
            f"Nova's. {_OWN}"
        )


async def check(database: Database) -> None:
    """Raise ``SchemaError`` unless the schema is at least as new as this release's."""
    found = await stored_revision(database)
    if found is None or found < latest():
        state = (
            "has no kilonova schema" if found is None else f"is at schema {found}, not {latest()}"
        )
        raise SchemaError(f"The database {database.address.shown} {state}. Run: kilonova db sync")


async def stored_revision(database: Database) -> str | None:
    """Return the schema's revision, or None if it has none. Another program's database raises."""
    if file := database.address.file:
        if not file.exists():
            return None
        _check_format(file)
    with _explained(database):
        return await database.read(lambda connection: connection.run_sync(_current))


@contextlib.contextmanager
def _explained(database: Database) -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        shown = database.address.shown
        raise SchemaError(f"Cannot use the database {shown}: {cause_of(error)}.") from None


def _check_format(file: Path) -> None:
    with file.open("rb") as content:
        if content.read(15) not in (b"", b"SQLite format 3"):
            raise SchemaError(f"{file} is not an SQLite database.")


def _current(connection: sa.Connection) -> str | None:
    if not (inspector := sa.inspect(connection)).has_table(VERSION_TABLE):
        for table, owner in _FOREIGN_TABLES.items():
            if inspector.has_table(table):
                raise SchemaError(f"The database is {owner}'s: it has the table {table}. {_OWN}")
        return None
    return connection.scalar(
        sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE))
    )


def _is_due(connection: sa.Connection) -> bool:
    """Return whether there is anything to migrate. Raise if the database is not kilonova's."""
    found = _current(connection)
    tables = set(sa.inspect(connection).get_table_names()) - {lock.TABLE.name}
    if tables and VERSION_TABLE not in tables:
        raise SchemaError(
            f"The database holds tables that are not kilonova's, such as {min(tables)}. {_OWN}"
        )
    return found is None or found < latest()


def _upgrade(connection: sa.Connection) -> None:
    # Of two migrations at once, one waits here. On SQLite it has waited for the write lock.
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
    if _is_due(connection):
        # Alembic takes a quarter of a second to import, and only this path needs it.
        from alembic import command, config

        alembic = config.Config(attributes={"connection": connection, "table": VERSION_TABLE})
        alembic.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
        command.upgrade(alembic, "head")
