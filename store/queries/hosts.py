"""Lists of hosts, zones and nodes, each in a fixed number of queries."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.servers import Status
from ...providers.host import AggregateInfo, Host, zone_of
from ...providers.provider import Inventory, Usage
from .. import schema
from ..engine import sql
from ..inventory.aggregates import read_aggregates
from ..records import Agent
from ..store import Store
from .conditions import Condition, equal, unindexed
from .listing import Listing, Page, read_page
from .paging import Window, select


@dataclass(frozen=True, slots=True)
class ListedHost:
    """A host, its zone, whether it is up, and when its agent last reported."""

    host: Host
    zone: str
    up: bool
    seen_at: float | None


@dataclass(slots=True)
class NodeTotals:
    """The inventory and usage of one or more nodes' trees, added up by resource class."""

    total: Counter[str] = field(default_factory=Counter)
    reserved: Counter[str] = field(default_factory=Counter)
    used: Counter[str] = field(default_factory=Counter)
    consumers: int = 0
    io_ops: int = 0

    def add_inventories(self, inventories: Mapping[str, Inventory], times: int = 1) -> None:
        for name, inventory in inventories.items():
            self.total[name] += inventory.total * times
            self.reserved[name] += inventory.reserved * times

    def add_usage(self, usage: Usage) -> None:
        self.used.update(usage.used)
        self.consumers += usage.consumers
        self.io_ops += usage.io_ops


@dataclass(frozen=True, slots=True)
class ListedNode:
    """A node, which is the root of one of a host's provider trees, with its host and agent."""

    uuid: str
    name: str
    host: Host
    agent: Agent
    up: bool
    totals: NodeTotals | None  # over the node's tree, if they were asked for
    servers: Mapping[str, str]  # names by UUID, if they were asked for


@dataclass(frozen=True, slots=True)
class NodeFilter:
    """Which nodes to list. A field that is None matches every node."""

    uuid: str | None = None
    name_like: str | None = None  # a part, in either case, with the wildcards of LIKE


async def list_hosts(
    store: Store, default_zone: str, *, uuid: str | None = None, name: str | None = None
) -> list[ListedHost]:
    """Return every host, or the one with a UUID or a name, in the order of their names."""
    hosts, heartbeats = schema.hosts, schema.heartbeats
    query = (
        sa.select(heartbeats.c.seen_at, hosts)
        .select_from(hosts)
        .outerjoin(heartbeats, heartbeats.c.host_uuid == hosts.c.uuid)
        .where(*equal((hosts.c.uuid, uuid), (hosts.c.name, name)))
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


async def hosts_of_nodes(
    store: Store, host: str | None, node: str | None, default_zone: str, limit: int
) -> list[tuple[str, str]]:
    """Return a host's name and zone, once for each node that it has.

    The host is chosen by its own name, by the name of any one of its nodes, or by both.
    """
    hosts, nodes = schema.hosts, schema.providers
    query = (
        sa.select(hosts.c.name, hosts.c.aggregates)
        .join(nodes, nodes.c.host_uuid == hosts.c.uuid)
        .where(_is_node(), *equal((hosts.c.name, host)))
    )
    if node is not None:
        owner = sa.select(nodes.c.host_uuid).where(nodes.c.name == node, _is_node())
        query = query.where(hosts.c.uuid.in_(owner.correlate(None)))
    rows = await select(store, query.limit(limit))
    aggregates = await aggregates_by_uuid(store)
    return [(name, zone_of(member_of, aggregates, default_zone)) for name, member_of in rows]


async def aggregates_by_uuid(store: Store) -> dict[str, AggregateInfo]:
    """Return every host aggregate, without its members."""
    return await store.database.read(read_aggregates)


async def list_zones(store: Store, default_zone: str) -> dict[str, bool]:
    """Return, for each zone that has hosts, whether any of them is enabled. Those come first."""
    query = sa.select(schema.hosts.c.aggregates, schema.hosts.c.disabled).distinct()
    aggregates = await aggregates_by_uuid(store)
    zones: defaultdict[str, bool] = defaultdict(bool)
    for member_of, disabled in await select(store, query):
        zones[zone_of(member_of, aggregates, default_zone)] |= not disabled
    return dict(sorted(zones.items(), key=lambda zone: (not zone[1], zone[0])))


async def list_nodes(
    store: Store,
    wanted: NodeFilter,
    window: Window,
    *,
    with_totals: bool = False,
    with_servers: bool = False,
) -> Page[ListedNode]:
    """Return a page of nodes, in the order of their names."""
    providers = schema.providers
    where = [unindexed(_is_node()), *equal((providers.c.uuid, wanted.uuid))]
    if wanted.name_like is not None:
        where.append(providers.c.name.icontains(wanted.name_like, escape="/"))
    query = sa.select(providers.c.uuid, providers.c.name, providers.c.host_uuid)
    listing = Listing(
        query,
        providers.c.name,
        where=where,
        indexes=["ix_providers_name", "PRIMARY"],
        marker=providers.c.uuid,
    )
    page = await read_page(store, listing, window, lambda *node: node)
    silent = await store.liveness.silent()

    async def read(connection: AsyncConnection) -> list[ListedNode]:
        async def rows(column: sa.Column[Any], keys: Sequence[str]) -> list[Any]:
            return await sql.select_in(connection, column, keys)

        owners = list({owner for _, _, owner in page.items})
        hosts = {row[0]: Host(*row) for row in await rows(schema.hosts.c.uuid, owners)}
        agents = {row[0]: Agent(*row) for row in await rows(schema.agents.c.host_uuid, owners)}
        totals = (
            await _totals_by_root(connection, [node[0] for node in page.items])
            if with_totals
            else {}
        )
        servers: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for row in await rows(schema.servers.c.host_uuid, owners if with_servers else []):
            if row.status is not Status.DELETED:
                servers[row.node_uuid][row.uuid] = row.name
        return [
            ListedNode(
                uuid,
                name,
                host,
                agents.get(host.uuid) or Agent(host.uuid),
                _is_up(host, silent),
                totals.get(uuid),
                servers[uuid],
            )
            for uuid, name, owner in page.items
            if (host := hosts.get(owner))
        ]

    return Page(await store.database.snapshot(read), page.next_marker)


async def node_uuids(store: Store) -> list[str]:
    """Return the UUID of every node."""
    query = sa.select(schema.providers.c.uuid).where(_is_node())
    return [row.uuid for row in await select(store, query)]


async def sum_nodes(store: Store) -> tuple[int, NodeTotals]:
    """Count the nodes of the hosts that are enabled, and add up their trees."""
    providers, usages = schema.providers.c, schema.usages
    owned = providers.host_uuid.in_(sa.select(schema.hosts.c.uuid).where(~schema.hosts.c.disabled))
    count = sa.select(sa.func.count()).where(_is_node(), owned)
    inventory_counts = sa.select(providers.inventories, sa.func.count()).where(owned)
    claims = usages.select().where(usages.c.provider_uuid == providers.uuid, owned)

    async def read(connection: AsyncConnection) -> tuple[int, NodeTotals]:
        totals = NodeTotals()
        for inventories, times in await connection.execute(
            inventory_counts.group_by(providers.inventories)
        ):
            totals.add_inventories(inventories, times)
        for row in await connection.execute(claims):
            totals.add_usage(Usage(*row))
        return await connection.scalar(count) or 0, totals

    return await store.database.snapshot(read)


async def _totals_by_root(
    connection: AsyncConnection, root_uuids: Sequence[str]
) -> dict[str, NodeTotals]:
    totals = {uuid: NodeTotals() for uuid in root_uuids}
    roots = {}
    for member in await sql.select_in(connection, schema.providers.c.root_uuid, root_uuids):
        roots[member.uuid] = member.root_uuid
        totals[member.root_uuid].add_inventories(member.inventories)
    for row in await sql.select_in(connection, schema.usages.c.provider_uuid, roots):
        totals[roots[row.provider_uuid]].add_usage(Usage(*row))
    return totals


def _is_node() -> Condition:
    providers = schema.providers.c
    return sa.and_(providers.host_uuid.is_not(None), providers.parent_uuid.is_(None))


def _is_up(host: Host, silent: frozenset[str]) -> bool:
    return not host.forced_down and host.uuid not in silent
