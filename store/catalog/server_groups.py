"""Deleting a server group, which frees its servers from its policy."""

from dataclasses import dataclass, replace

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.servers import GuestState
from ...objects.primitives import without_server_group
from .. import schema
from ..allocations import ledger
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..queries.conditions import IS_LIVE, has_member
from ..store import Store
from .items import GROUPS, Edit


async def delete_group(store: Store, uuid: str) -> None:
    """Delete a server group, and remove it from its servers' requests and claims."""
    servers, consumers = schema.servers.c, schema.consumers.c

    async def prepare(connection: AsyncConnection) -> _DeleteGroup:
        claiming = sa.select(consumers.uuid).where(consumers.group_uuid == uuid)
        # One that is shelved, or waits for a host, holds no claim, so only its request tells.
        waiting = (
            sa.select(servers.uuid)
            .outerjoin(schema.operations, schema.operations.c.server_uuid == servers.uuid)
            .where(schema.operations.c.uuid.is_not(None) | (servers.state == GuestState.SHELVED))
            .where(IS_LIVE, has_member(servers.request_spec, "uuid", uuid))
        )
        return _DeleteGroup(uuid, frozenset(await connection.scalars(claiming.union(waiting))))

    await store.write_exclusively(prepare)


@dataclass(frozen=True, slots=True)
class _DeleteGroup:
    uuid: str
    members: frozenset[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(GROUPS, "id", [self.uuid])
        prefetch.servers.update(self.members)

    def apply(self, unit: UnitOfWork) -> None:
        Edit(GROUPS, self.uuid, lambda _: None).apply(unit)
        for server in filter(None, map(unit.servers.get, self.members)):
            unit.servers.put(
                replace(server, request_spec=without_server_group(server.request_spec))
            )
        for consumer in list(unit.consumers):
            is_ours = unit.servers.get(consumer.uuid) or unit.migrations.get(consumer.uuid)
            if is_ours and consumer.group_uuid == self.uuid:
                ledger.allocate(unit, replace(consumer, group_uuid=None))
