"""Pages of servers, hosts and nodes. Each takes a fixed number of queries, whatever its length."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ..objects.errors import InvalidRequest
from ..objects.server import Status
from ..providers.host import Host
from ..providers.inventory import Resources
from ..providers.provider import Provider, Usage
from . import schema, statements
from .aggregates import read_aggregates, zone_of
from .books import Sheet
from .records import Agent, Server, Step
from .store import Store

R = TypeVar("R")
Condition = sa.ColumnElement[bool]
Query = sa.Select[*tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class Window:
    """Up to ``limit`` rows, after the one whose key is ``marker``."""

    limit: int | None = None
    marker: str | None = None
    offset: int = 0  # rows to skip, if there is no marker


@dataclass(frozen=True, slots=True)
class ListedServer:
    server: Server
    host: str | None
    node: str | None
    zone: str | None
    step: Step | None


@dataclass(frozen=True, slots=True)
class ListedHost:
    host: Host
    zone: str
    up: bool
    seen_at: float | None


@dataclass(frozen=True, slots=True)
class ListedNode:
    """``total``, ``reserved`` and ``used`` are sums over the node's tree."""

    node: Provider
    host: Host
    agent: Agent
    up: bool
    usage: Usage
    total: Resources
    reserved: Resources
    used: Resources
    servers: Sequence[Server] = field(default=())


async def list_records(
    store: Store, sheet: Sheet[R], where: Sequence[Condition], window: Window
) -> list[R]:
    """In the order of their keys."""

    async def read(connection: AsyncConnection) -> list[R]:
        query = await _paged(connection, sheet.table.select().where(*where), sheet.table, window)
        return [sheet.record(*row) for row in await connection.execute(query)]

    return await store.database.read(read)


async def list_servers(
    store: Store, where: Sequence[Condition], window: Window, default_zone: str
) -> list[ListedServer]:
    """Newest first. The conditions may name the columns of servers, hosts and providers."""
    servers, hosts, nodes = schema.servers, schema.hosts, schema.providers
    operations = schema.operations
    query = (
        sa.select(hosts.c.name, nodes.c.name, hosts.c.aggregates, operations.c.step, servers)
        .select_from(servers)
        .outerjoin(hosts, hosts.c.uuid == servers.c.host_uuid)
        .outerjoin(nodes, nodes.c.uuid == servers.c.node_uuid)
        .outerjoin(operations, operations.c.server_uuid == servers.c.uuid)
        .where(*where)
    )

    async def read(connection: AsyncConnection) -> list[ListedServer]:
        paged = await _paged(connection, query, servers, window, servers.c.created_at, True)
        rows = await connection.execute(paged)
        aggregates = await read_aggregates(connection)
        return [
            ListedServer(
                Server(*server),
                host,
                node,
                zone_of(member_of, aggregates, default_zone) if host else None,
                step,
            )
            for host, node, member_of, step, *server in rows
        ]

    return await store.database.read(read)


async def list_hosts(
    store: Store, where: Sequence[Condition], default_zone: str
) -> list[ListedHost]:
    hosts, beats = schema.hosts, schema.heartbeats
    query = (
        sa.select(beats.c.seen_at, hosts)
        .select_from(hosts)
        .outerjoin(beats, beats.c.host_uuid == hosts.c.uuid)
        .where(*where)
        .order_by(hosts.c.name)
    )
    silent = await store.liveness.silent()

    async def read(connection: AsyncConnection) -> list[ListedHost]:
        aggregates, listed = await read_aggregates(connection), []
        for seen_at, *row in await connection.execute(query):
            host = Host(*row)
            zone = zone_of(host.aggregates, aggregates, default_zone)
            ever = seen_at if seen_at and seen_at > 0 else None
            listed.append(ListedHost(host, zone, _is_up(host, silent), ever))
        return listed

    return await store.database.read(read)


async def list_nodes(
    store: Store, where: Sequence[Condition], window: Window, with_servers: bool = False
) -> list[ListedNode]:
    """The roots of the hosts' trees, by name."""
    providers = schema.providers
    query = providers.select().where(is_node(), *where)
    silent = await store.liveness.silent()

    async def read(connection: AsyncConnection) -> list[ListedNode]:
        async def rows(column: sa.Column[Any], keys: Sequence[str]) -> list[Any]:
            return await statements.select_in(connection, column, keys)

        paged = await _paged(connection, query, providers, window, providers.c.name)
        nodes = [Provider(*row) for row in await connection.execute(paged)]
        owners = list({node.host_uuid for node in nodes if node.host_uuid})
        hosts = {row[0]: Host(*row) for row in await rows(schema.hosts.c.uuid, owners)}
        agents = {row[0]: Agent(*row) for row in await rows(schema.agents.c.host_uuid, owners)}
        members = await rows(providers.c.root_uuid, [node.uuid for node in nodes])
        claimed = await rows(schema.usages.c.provider_uuid, [row.uuid for row in members])
        usages = {row[0]: Usage(*row) for row in claimed}
        servers = defaultdict(list)
        for row in await rows(schema.servers.c.host_uuid, owners if with_servers else []):
            if row.status is not Status.DELETED:
                servers[row.node_uuid].append(Server(*row))

        sums: defaultdict[str, tuple[Counter[str], Counter[str], Counter[str]]]
        sums = defaultdict(lambda: (Counter(), Counter(), Counter()))
        for member in members:
            total, reserved, used = sums[member.root_uuid]
            for name, inventory in member.inventories.items():
                total[name] += inventory.total
                reserved[name] += inventory.reserved
            used.update(usages[member.uuid].used if member.uuid in usages else {})
        return [
            ListedNode(
                node,
                host,
                agents.get(host.uuid) or Agent(host.uuid),
                _is_up(host, silent),
                usages.get(node.uuid) or Usage(node.uuid),
                *sums[node.uuid],
                servers[node.uuid],
            )
            for node in nodes
            if (host := hosts.get(node.host_uuid))
        ]

    return await store.database.snapshot(read)


def is_node() -> Condition:
    return sa.and_(
        schema.providers.c.host_uuid.is_not(None), schema.providers.c.parent_uuid.is_(None)
    )


async def select(store: Store, query: Query) -> Sequence[Any]:
    return (await store.database.read(lambda connection: connection.execute(query))).all()


def _is_up(host: Host, silent: frozenset[str]) -> bool:
    return not host.forced_down and host.uuid not in silent


async def _paged(
    connection: AsyncConnection,
    query: Query,
    table: sa.Table,
    window: Window,
    order: sa.Column[Any] | None = None,
    descending: bool = False,
) -> Query:
    key = table.columns[0]
    order = key if order is None else order
    if window.marker is not None:
        at = await connection.scalar(sa.select(order).where(key == window.marker))
        if at is None:
            raise InvalidRequest(f"The marker {window.marker[:255]} was not found.")
        beyond = order < at if descending else order > at
        query = query.where(sa.or_(beyond, sa.and_(order == at, key > window.marker)))
    elif window.offset:
        query = query.offset(window.offset)
    return query.order_by(order.desc() if descending else order, key).limit(window.limit)
