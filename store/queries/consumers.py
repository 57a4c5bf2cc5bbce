"""The consumers that hold allocations on some hosts, for planning a drain."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.servers import Status
from ...providers.provider import Allocations
from .. import schema
from ..engine.sql import select_in
from ..records import MIGRATION, Migration, Operation, Server
from ..store import Store


@dataclass(frozen=True, slots=True)
class HostConsumer:
    """A consumer, its allocations, and its server, operation and migration if it has them."""

    uuid: str
    provider_uuid: str  # one of those asked about, on which it or its migration has a claim
    allocations: Allocations
    server: Server | None  # None if the consumer is not one of kilonova's servers
    operation: Operation | None
    migration: Migration | None


async def consumers_on(store: Store, provider_uuids: Collection[str]) -> list[HostConsumer]:
    """Return the consumers on some providers. A migration's claim is listed as its server."""

    async def read(connection: AsyncConnection) -> list[HostConsumer]:
        allocations = schema.allocations.c
        there = await select_in(connection, allocations.provider_uuid, provider_uuids)
        holders = {row.consumer_uuid: row.provider_uuid for row in there}
        where: dict[str, str] = {}
        for row in await select_in(connection, schema.consumers.c.uuid, holders):
            where[(row.type == MIGRATION and row.claim_key) or row.uuid] = holders[row.uuid]

        held: defaultdict[str, dict[str, dict[str, int]]] = defaultdict(dict)
        for uuid, provider, name, amount, _ in await select_in(
            connection, allocations.consumer_uuid, where
        ):
            held[uuid].setdefault(provider, {})[name] = amount
        rows = await select_in(connection, schema.servers.c.uuid, where)
        servers = {row.uuid: Server(*row) for row in rows if row.status is not Status.DELETED}
        rows = await select_in(connection, schema.operations.c.server_uuid, where)
        operations = {row.server_uuid: Operation(*row) for row in rows}
        running = {operation.uuid for operation in operations.values()}
        rows = await select_in(connection, schema.migrations.c.uuid, running)
        moves = {row.server_uuid: Migration(*row) for row in rows}
        return [
            HostConsumer(
                uuid, at, held[uuid], servers.get(uuid), operations.get(uuid), moves.get(uuid)
            )
            for uuid, at in where.items()
        ]

    return await store.database.snapshot(read)


async def hosts_with_agents(store: Store, host_uuids: Collection[str]) -> set[str]:
    """Return those of some hosts whose agent has ever registered."""
    column = schema.agents.c.host_uuid
    rows = await store.database.read(lambda connection: select_in(connection, column, host_uuids))
    return {row.host_uuid for row in rows if row.version}
