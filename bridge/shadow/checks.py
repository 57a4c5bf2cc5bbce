"""What stops a shadow: a right that it lacks, or a store that it would damage."""

from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict, KilonovaError
from ...store import Store, schema
from ...store.engine.database import Database, cause_of
from ...store.placement.replacing import RUNNING_SECONDS
from ...store.process_leases import BRIDGE_LEASE
from ...text import printable

_TABLE_ACCESS_DENIED, _NO_SUCH_TABLE = 1142, 1146


async def check_rights(database: Database, tables: Iterable[str]) -> None:
    """Raise unless the database lets us in, and lets us read each of the tables that it has."""

    async def read(connection: AsyncConnection) -> None:
        for table in (*tables, "alembic_version"):
            try:
                await connection.exec_driver_sql(f"SELECT 1 FROM {table} LIMIT 0")
            except sa.exc.DBAPIError as error:
                number = error.orig.args[0] if error.orig else None
                if number == _TABLE_ACCESS_DENIED:
                    problem = f"The shadow needs SELECT on {table} in {database.address.shown}"
                    raise KilonovaError(printable(f"{problem}: {cause_of(error)}.")) from None
                if number != _NO_SUCH_TABLE:  # the checks of the schemas say more about that
                    raise

    await database.reach(keep_trying=False)
    await database.read(read)


async def is_empty(database: Database) -> bool:
    """Return whether a database has no tables at all."""
    await database.reach(keep_trying=False)
    return not await database.read(lambda c: c.run_sync(lambda s: sa.inspect(s).get_table_names()))


async def check_is_idle(store: Store, connection: AsyncConnection) -> None:
    """Raise if a service that writes claims is running on the store."""
    services = schema.services.c
    running = sa.select(services.kind, services.host).where(
        services.kind.in_(("api", "conductor", "scheduler")),
        services.seen_at >= store.clock() - RUNNING_SECONDS,
    )
    if service := (await connection.execute(running.limit(1))).first():
        raise Conflict(
            f"A live kilonova uses the database {store.database.address.shown}: the {service.kind} "
            f"on {service.host} is running. A shadow would overwrite its claims, so it needs a "
            f"database of its own. A service that was killed counts for {RUNNING_SECONDS} seconds."
        )


async def check_store(store: Store, lease_time: float) -> None:
    """Raise unless the store is idle, no bridge fills it, and it has no hosts but Nova's."""

    async def read(connection: AsyncConnection) -> None:
        await check_is_idle(store, connection)
        if lease := await BRIDGE_LEASE.held(connection, store.clock() - lease_time):
            raise Conflict(
                f"A bridge or another shadow, {lease.holder}, is filling the database "
                f"{store.database.address.shown}. Stop it, or give this shadow another database. "
                f"One that was killed counts for {lease_time:g} seconds."
            )
        hosts, cells = schema.hosts.c, sa.select(schema.cells.c.uuid)
        own = sa.select(hosts.name).where(hosts.cell_uuid.not_in(cells))
        if name := await connection.scalar(own.limit(1)):
            raise Conflict(
                f"The database {store.database.address.shown} has hosts that are not Nova's, such "
                f'as "{name}". A shadow needs one that no kilonova agent or fleet file has used.'
            )

    await store.database.read(read)
