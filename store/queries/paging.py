"""Pages of records and of servers. Each takes a fixed number of queries, whatever its length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import InvalidRequest
from ...providers.host import zone_of
from .. import schema
from ..engine.unit_of_work import TableSpec
from ..inventory.aggregates import read_aggregates
from ..records import Server, Step
from ..store import Store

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


async def list_records(
    store: Store, sheet: TableSpec[R], where: Sequence[Condition], window: Window
) -> list[R]:
    """In the order of their keys."""

    async def read(connection: AsyncConnection) -> list[R]:
        query = await paged(connection, sheet.table.select().where(*where), sheet.table, window)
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
        page = await paged(connection, query, servers, window, servers.c.created_at, True)
        rows = await connection.execute(page)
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


def has_member(document: sa.Column[Any], key: str, value: str) -> Condition:
    """Match JSON that has a member at any depth. LIKE would ignore case on SQLite."""
    text, member = sa.type_coerce(document, sa.Text), f'"{key}":{schema.to_json(value)}'
    return sa.func.length(sa.func.replace(text, member, "")) < sa.func.length(text)


async def select(store: Store, query: Query) -> Sequence[Any]:
    return (await store.database.read(lambda connection: connection.execute(query))).all()


async def paged(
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
