"""All the rows that the audit compares, as they were at one moment."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.servers import Status
from ...providers.provider import Allocations, Provider, Usage
from .. import schema
from ..records import Action, Consumer, Migration, Operation, Overcommit, Server
from ..store import Store

R = TypeVar("R")


@dataclass(frozen=True)
class AuditSnapshot:
    """The rows that the audit reads, by UUID."""

    providers: Mapping[str, Provider]
    usages: Mapping[str, Usage]
    overcommits: Mapping[str, Overcommit]
    consumers: Mapping[str, Consumer]  # without their allocations
    allocations: Mapping[str, Allocations]  # by consumer
    servers: Mapping[str, Server]  # a deleted one only if it has a claim
    operations: Mapping[str, Operation]
    migrations: Mapping[str, Migration]  # those under way
    open_actions: Sequence[Action]
    claiming_migrations: Set[str]  # consumers that are, or were, a migration of ours
    created: Set[str]  # consumers that we built as servers

    def hosts_of(self, consumer_uuid: str) -> set[str]:
        """Return the hosts on which a consumer holds anything."""
        providers = map(self.providers.get, self.allocations.get(consumer_uuid, ()))
        return {provider.host_uuid for provider in providers if provider and provider.host_uuid}


async def take_snapshot(store: Store) -> AuditSnapshot:
    return await store.database.snapshot(_read)


async def _read(connection: AsyncConnection) -> AuditSnapshot:
    async def rows(table: sa.Table, record: Callable[..., R], *where: Any) -> dict[str, R]:
        found = await connection.execute(table.select().where(*where))
        return {row[0]: record(*row) for row in found}

    async def consumers_in(column: sa.Column[Any]) -> set[str]:
        return set(await connection.scalars(sa.select(column).where(column.in_(claiming))))

    claiming, servers = sa.select(schema.consumers.c.uuid), schema.servers.c
    allocations: dict[str, dict[str, dict[str, int]]] = {}
    for uuid, provider, name, amount, _ in await connection.execute(schema.allocations.select()):
        allocations.setdefault(uuid, {}).setdefault(provider, {})[name] = amount
    living = sa.or_(servers.status != Status.DELETED, servers.uuid.in_(claiming))
    moving = schema.migrations.c.uuid.in_(sa.select(schema.operations.c.uuid))
    actions = await rows(schema.actions, Action, schema.actions.c.open_for.is_not(None))
    return AuditSnapshot(
        providers=await rows(schema.providers, Provider),
        usages=await rows(schema.usages, Usage),
        overcommits=await rows(schema.shortfalls, Overcommit),
        consumers=await rows(schema.consumers, Consumer),
        allocations=allocations,
        servers=await rows(schema.servers, Server, living),
        operations=await rows(schema.operations, Operation),
        migrations=await rows(schema.migrations, Migration, moving),
        open_actions=list(actions.values()),
        claiming_migrations=await consumers_in(schema.migrations.c.uuid),
        created=await consumers_in(schema.actions.c.server_uuid),
    )
