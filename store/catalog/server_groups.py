"""Deleting a server group, which frees its servers from its policy."""

from dataclasses import dataclass, replace

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from .. import schema
from ..allocations import ledger
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..queries.conditions import has_member
from ..store import Store
from ..surveys import write_surveyed
from .items import GROUPS, Edit


async def delete_group(store: Store, uuid: str) -> None:
    servers, consumers = schema.servers.c, schema.consumers.c

    async def survey(connection: AsyncConnection) -> _DeleteGroup:
        claiming = sa.select(consumers.uuid).where(consumers.group_uuid == uuid)
        # One that waits for a host holds no claim, and so is known only by its request.
        waiting = (
            sa.select(servers.uuid)
            .join(schema.operations, schema.operations.c.server_uuid == servers.uuid)
            .where(has_member(servers.request_spec, "uuid", uuid))
        )
        return _DeleteGroup(uuid, frozenset(await connection.scalars(claiming.union(waiting))))

    await write_surveyed(store, survey)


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
            spec = orjson.loads(server.request_spec)
            spec["nova_object.data"]["instance_group"] = None
            unit.servers.put(replace(server, request_spec=orjson.dumps(spec).decode()))
        for consumer in list(unit.consumers):
            is_ours = unit.servers.get(consumer.uuid) or unit.migrations.get(consumer.uuid)
            if is_ours and consumer.group_uuid == self.uuid:
                ledger.allocate(unit, replace(consumer, group_uuid=None))
