"""The queries by which a conductor finds stalled work, and the hosts that a move must avoid."""

import sqlalchemy as sa

from ...objects.messages.servers import MoveKind
from .. import schema
from ..store import Store

_MAX_PER_SWEEP = 1024


async def expired_operations(store: Store) -> list[str]:
    """Return the UUIDs of some operations whose lease has run out."""
    operations = schema.operations.c
    query = sa.select(operations.uuid).where(operations.lease_until <= store.clock())
    query = query.distinct().limit(_MAX_PER_SWEEP)
    return list(await store.database.read(lambda connection: connection.scalars(query)))


async def abandoned_actions(store: Store) -> list[str]:
    """Return the UUIDs of some servers that have an open action but no operation."""
    server = schema.actions.c.open_for
    running = sa.exists().where(schema.operations.c.server_uuid == server)
    # A range, unlike IS NOT NULL, is sure to use the index.
    query = sa.select(server).where(server > "", ~running).limit(_MAX_PER_SWEEP)
    return list(await store.database.read(lambda connection: connection.scalars(query)))


async def hosts_unable_to(store: Store, kind: MoveKind) -> list[str]:
    """Return the names of the hosts that cannot take part in a kind of move.

    An agent from before there were moves declares none, so its host is among them.
    """
    query = sa.select(schema.hosts.c.name, schema.hosts.c.hypervisor)
    rows = await store.database.read(lambda connection: connection.execute(query))
    return [name for name, hypervisor in rows if kind not in hypervisor.moves]
