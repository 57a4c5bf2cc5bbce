"""Reading the hosts that a fleet file enrolled, so that they can be simulated."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.servers import Status
from ...providers.host import Host
from .. import schema
from ..store import Store


@dataclass(frozen=True, slots=True)
class EnrolledHost:
    """A host that came from a fleet file, with the UUIDs of the servers that run on it."""

    host: Host
    simulation: str  # JSON, which the fleet package writes and parses
    guests: Sequence[str]


async def read_simulated_hosts(store: Store) -> list[EnrolledHost]:
    """Return the enrolled hosts that no real agent has taken over, in order of name."""
    agents, hosts, servers = schema.agents, schema.hosts, schema.servers
    unclaimed = sa.or_(agents.c.uuid.is_(None), agents.c.uuid == agents.c.host_uuid)
    enrolled = (
        sa.select(sa.type_coerce(agents.c.simulation, sa.Text), hosts)
        .join(hosts, hosts.c.uuid == agents.c.host_uuid)
        .where(agents.c.simulation.is_not(None), unclaimed)
        .order_by(hosts.c.name)
    )
    running = sa.select(servers.c.host_uuid, servers.c.uuid).where(
        servers.c.host_uuid.is_not(None), servers.c.status != Status.BUILD
    )

    async def read(connection: AsyncConnection) -> list[EnrolledHost]:
        guests: defaultdict[str, list[str]] = defaultdict(list)
        for host_uuid, uuid in await connection.execute(running):
            guests[host_uuid].append(uuid)
        rows = await connection.execute(enrolled)
        return [EnrolledHost(Host(*host), text, guests[host[0]]) for text, *host in rows]

    return await store.database.snapshot(read)
