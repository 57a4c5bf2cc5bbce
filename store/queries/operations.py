"""The queries by which a conductor finds stalled work, and the hosts that a move must avoid."""

import sqlalchemy as sa

from ...objects.messages.servers import GuestState, MoveKind
from ...providers import moves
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


async def cell_of(store: Store, host_uuid: str) -> str | None:
    """Return the UUID of a host's cell, or None if the host is gone."""
    query = sa.select(schema.hosts.c.cell_uuid).where(schema.hosts.c.uuid == host_uuid)
    cell_uuid: str | None = await store.database.read(lambda connection: connection.scalar(query))
    return cell_uuid


async def hosts_unable_to(
    store: Store, kind: MoveKind, source_uuid: str, state: GuestState | None = None
) -> dict[str, str]:
    """Return the hosts of a source's cell that cannot take its move, by name, with the reasons.

    An agent from before there were moves declares none, so its host is among them.
    """
    hosts = schema.hosts.c
    query = sa.select(hosts.uuid, hosts.name, hosts.cell_uuid, hosts.hypervisor)
    rows = list(await store.database.read(lambda connection: connection.execute(query)))
    source, unable = next((row for row in rows if row.uuid == source_uuid), None), {}
    for row in rows:
        obstacle = source and moves.between_hosts(kind, source, row)
        if obstacle is moves.OTHER_CELL:
            continue
        if kind not in row.hypervisor.moves:
            unable[row.name] = (
                "their driver cannot do this move, or their agent is too old for compute RPC 1.1"
            )
        elif obstacle := obstacle or moves.in_driver(state, row):
            unable[row.name] = obstacle.text
    return unable
