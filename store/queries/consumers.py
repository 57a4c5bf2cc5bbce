"""The consumers that hold allocations on some hosts, and their servers, for planning moves."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import orjson
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.servers import MoveKind, Status
from ...objects.primitives import Json
from ...providers.provider import Allocations
from .. import schema
from ..engine.sql import select_in
from ..records import MIGRATION, Migration, Operation, Server, Step
from ..store import Store

_STATUSES = {"stopped": "SHUTOFF", "resized": "VERIFY_RESIZE", "building": "BUILD"}


@dataclass(frozen=True, slots=True)
class UnconfirmedMove:
    """A resize or cold migration that waits to be confirmed. The hosts are names."""

    kind: MoveKind
    source: str
    destination: str | None


@dataclass(frozen=True, slots=True)
class ServerFacts:
    """What a plan must know of a server, whether kilonova or a Nova manages it."""

    uuid: str
    name: str
    status: str  # as Nova's API names it
    busy: bool
    request_spec: Json | None
    unconfirmed: UnconfirmedMove | None = None
    host: str | None = None  # given by a Nova, where an evacuation leaves a claim on the old host


FindServers: TypeAlias = Callable[[Collection[str]], Awaitable[Mapping[str, ServerFacts]]]
"""Looks servers up by the UUIDs of consumers. A migration's UUID finds its server."""


def status_name(vm_state: str) -> str:
    """Return the status that Nova's API shows for a server at rest in a ``vm_state``."""
    return _STATUSES.get(vm_state, vm_state.upper())


async def held_on(store: Store, provider_uuids: Collection[str]) -> dict[str, Allocations]:
    """Return what each consumer holds on these providers."""
    column = schema.allocations.c.provider_uuid
    return _by_consumer(await store.database.read(lambda c: select_in(c, column, provider_uuids)))


async def held_by(store: Store, consumer_uuids: Collection[str]) -> dict[str, Allocations]:
    """Return all that each of these consumers holds."""
    column = schema.allocations.c.consumer_uuid
    return _by_consumer(await store.database.read(lambda c: select_in(c, column, consumer_uuids)))


async def servers_of(store: Store, consumer_uuids: Collection[str]) -> dict[str, ServerFacts]:
    """Return the servers of those consumers that are kilonova's servers or migrations."""

    async def read(connection: AsyncConnection) -> dict[str, ServerFacts]:
        owners = {uuid: uuid for uuid in consumer_uuids}
        rows = await select_in(connection, schema.servers.c.uuid, consumer_uuids)
        if others := owners.keys() - {row.uuid for row in rows}:
            consumers = await select_in(connection, schema.consumers.c.uuid, others)
            moving = {c.uuid: c.claim_key for c in consumers if c.type == MIGRATION and c.claim_key}
            rows += await select_in(connection, schema.servers.c.uuid, moving.values())
            owners |= moving
        servers = {row.uuid: Server(*row) for row in rows if row.status is not Status.DELETED}
        rows = await select_in(connection, schema.operations.c.server_uuid, servers)
        operations = {row.server_uuid: Operation(*row) for row in rows}
        waiting = [each.uuid for each in operations.values() if each.step is Step.WAIT]
        rows = await select_in(connection, schema.migrations.c.uuid, waiting)
        moves = {row.server_uuid: Migration(*row) for row in rows}
        return {
            consumer: _facts(servers[uuid], uuid in operations, moves.get(uuid))
            for consumer, uuid in owners.items()
            if uuid in servers
        }

    return await store.database.snapshot(read)


async def hosts_with_agents(store: Store, host_uuids: Collection[str]) -> set[str]:
    """Return those of some hosts whose agent has ever registered."""
    column = schema.agents.c.host_uuid
    rows = await store.database.read(lambda connection: select_in(connection, column, host_uuids))
    return {row.host_uuid for row in rows if row.version}


def _by_consumer(rows: list[Any]) -> dict[str, Allocations]:
    held: defaultdict[str, dict[str, dict[str, int]]] = defaultdict(dict)
    for uuid, provider, name, amount, _ in rows:
        held[uuid].setdefault(provider, {})[name] = amount
    return dict(held)


def _facts(server: Server, has_operation: bool, move: Migration | None) -> ServerFacts:
    destination = move.destination.host if move and move.destination else None
    return ServerFacts(
        server.uuid,
        server.name,
        status_name(server.state)
        if server.state and server.status is Status.ACTIVE
        else server.status,
        has_operation and move is None,
        orjson.loads(server.request_spec),
        UnconfirmedMove(move.kind, move.source.host, destination) if move else None,
    )
