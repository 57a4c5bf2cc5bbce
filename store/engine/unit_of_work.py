"""The books: every row that a batch of changes needs, fetched with a fixed number of statements."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.servers import MOVING
from ...providers.host import AggregateInfo, Cell, Host
from ...providers.numa.topology import NodeTopology
from ...providers.provider import Provider, Usage
from .. import schema
from ..allocations import overcommit
from ..feed import FeedEntry
from ..records import (
    Action,
    Agent,
    InstanceLocation,
    Migration,
    Operation,
    Overcommit,
    Server,
    Step,
)
from . import sql
from .row_set import ConsumerRowSet, Journal, RowSet
from .sql import Writes

R = TypeVar("R")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, eq=False)
class TableSpec(Generic[R]):
    """A table whose first column is its key, and the record that its rows are read into."""

    table: sa.Table
    record: Callable[..., R]


@dataclass
class Prefetch:
    """What to fetch, by UUID unless it says otherwise. Each row brings those it refers to."""

    servers: set[str] = field(default_factory=set)  # with its operation, move, claims and hosts
    operations: set[str] = field(default_factory=set)  # all of its servers
    fences: set[str] = field(default_factory=set)  # a server's operation, and its move's claim
    consumers: set[str] = field(default_factory=set)  # with the providers it holds
    groups: set[str] = field(default_factory=set)  # every member's consumer
    consumers_on: set[str] = field(default_factory=set)  # every consumer of a provider
    providers: set[str] = field(default_factory=set)  # with its root, and the usage of both
    provider_names: set[str] = field(default_factory=set)
    nodes: set[str] = field(default_factory=set)  # a provider, with its host
    trees: set[str] = field(default_factory=set)  # the whole tree that a provider is in
    tree_names: set[str] = field(default_factory=set)
    hostless: bool = False  # every provider that no host reports, which shared pools are
    host_trees: set[str] = field(default_factory=set)  # all of a host's providers
    topologies: set[str] = field(default_factory=set)  # a node's NUMA cells
    hosts: set[str] = field(default_factory=set)
    host_names: set[str] = field(default_factory=set)  # with its agent
    agents: set[str] = field(default_factory=set)  # with its host
    aggregates: set[str] = field(default_factory=set)
    aggregate_names: set[str] = field(default_factory=set)
    cells: set[str] = field(default_factory=set)
    residents: set[str] = field(default_factory=set)
    migrations: set[str] = field(default_factory=set)
    actions: set[str] = field(default_factory=set)
    open_actions: bool = False  # of every server in hand
    every_agent: bool = False  # of every host in hand
    others: defaultdict[tuple[TableSpec[Any], str], set[str]] = field(
        default_factory=lambda: defaultdict(set)
    )

    def for_work(self, server_uuids: Iterable[str]) -> None:
        """Ask for servers whose operation may begin a step, or end."""
        self.servers.update(server_uuids)
        self.open_actions = True

    def rows(self, sheet: TableSpec[Any], column: str, values: Iterable[str] = ()) -> None:
        """Ask for rows of a table that scheduling does not read. See ``Books.page``."""
        self.others[sheet, column].update(values)


class Change(Protocol[T_co]):
    """One member of a group commit, or of a group of reads.

    It is applied again if the transaction is retried, even after a commit whose outcome was lost,
    so applying it twice must be harmless.
    """

    def declare(self, prefetch: Prefetch) -> None:
        """Name the rows that ``apply`` will look at."""

    def apply(self, unit: "UnitOfWork") -> T_co:
        """Check and edit the books. To refuse, raise: this change's edits alone are undone."""


class UnitOfWork:
    def __init__(self, now: float) -> None:
        self.now = now
        journal: Journal = []
        self._journal = journal
        self.hosts = RowSet(schema.hosts, Host, journal)
        self.agents = RowSet(schema.agents, Agent, journal)
        self.aggregates = RowSet(schema.aggregates, AggregateInfo, journal)
        self.cells = RowSet(schema.cells, Cell, journal)
        self.residents = RowSet(schema.residents, InstanceLocation, journal)
        self.providers = RowSet(schema.providers, Provider, journal)
        self.usages = RowSet(schema.usages, Usage, journal)
        self.topologies = RowSet(schema.topologies, NodeTopology, journal)
        self.consumers = ConsumerRowSet(journal)
        self.servers = RowSet(schema.servers, Server, journal)
        self.operations = RowSet(schema.operations, Operation, journal)
        self.migrations = RowSet(schema.migrations, Migration, journal)
        self.actions = RowSet(schema.actions, Action, journal)
        self._shortfalls = RowSet(schema.shortfalls, Overcommit, journal)
        self._others: dict[TableSpec[Any], RowSet[Any]] = {}

    def page(self, sheet: TableSpec[R]) -> RowSet[R]:
        if sheet not in self._others:
            self._others[sheet] = RowSet(sheet.table, sheet.record, self._journal)
        return self._others[sheet]

    def usage(self, provider_uuid: str) -> Usage:
        return self.usages.get(provider_uuid) or Usage(provider_uuid)

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo the edits made inside if it raises."""
        mark = len(self._journal)
        try:
            yield
        except Exception:
            while len(self._journal) > mark:
                page, key, row = self._journal.pop()
                page.restore(key, row)
            raise

    async def fetch(self, connection: AsyncConnection, prefetch: Prefetch) -> None:
        await self._fetch_servers(connection, prefetch)
        await self._fetch_providers(connection, prefetch)
        await self._fetch_hosts(connection, prefetch)
        for (sheet, column), values in prefetch.others.items():
            await self.page(sheet).fetch(connection, column, values)

    async def write(self, writes: Writes) -> FeedEntry | None:
        """Write what changed. Return the feed's entry, if scheduling reads any of it."""
        await overcommit.record(writes.connection, self.providers, self.usages, self._shortfalls)
        pages: list[RowSet[Any]] = [
            page for page in vars(self).values() if isinstance(page, RowSet)
        ]
        changes = {page: page.changes() for page in (*pages, *self._others.values())}
        for page, rows in changes.items():
            if rows:
                await page.write(writes, rows)
        entry = FeedEntry(
            providers=tuple(changes[self.providers]),
            hosts=tuple(changes[self.hosts]),
            aggregates=tuple(changes[self.aggregates]),
            usages=tuple(usage for usage in changes[self.usages].values() if usage),
            cells=tuple(changes[self.cells]),
            topologies=tuple(changes[self.topologies]),
        )
        return entry if entry != FeedEntry() else None

    async def _fetch_servers(self, connection: AsyncConnection, prefetch: Prefetch) -> None:
        await self.operations.fetch(connection, "uuid", prefetch.operations)
        prefetch.servers.update(operation.server_uuid for operation in self.operations)
        await self.operations.fetch(connection, "server_uuid", prefetch.servers | prefetch.fences)
        await self.servers.fetch(connection, "uuid", prefetch.servers)
        await self._fetch_moves(connection, prefetch)
        held = await sql.select_in(
            connection, schema.allocations.c.provider_uuid, prefetch.consumers_on
        )
        prefetch.consumers.update(row.consumer_uuid for row in held)
        await self.consumers.fetch(connection, "uuid", prefetch.consumers | prefetch.servers)
        await self.consumers.fetch(connection, "group_uuid", prefetch.groups)
        prefetch.hosts.update(server.host_uuid for server in self.servers if server.host_uuid)
        prefetch.providers.update(server.node_uuid for server in self.servers if server.node_uuid)
        prefetch.providers.update(uuid for c in self.consumers for uuid in c.allocations)

    async def _fetch_moves(self, connection: AsyncConnection, prefetch: Prefetch) -> None:
        for operation in self.operations:
            server = self.servers.get(operation.server_uuid)
            if server and server.status in MOVING:
                prefetch.migrations.add(operation.uuid)
            elif server is None and operation.step is not Step.SPAWN:
                prefetch.consumers.add(operation.uuid)  # it may be a move's
        await self.migrations.fetch(connection, "uuid", prefetch.migrations)
        for migration in self.migrations:
            prefetch.consumers.add(migration.uuid)
            prefetch.providers.update(migration.pooled)
            for end in filter(None, (migration.source, migration.destination)):
                prefetch.hosts.add(end.host_uuid)
                prefetch.providers.add(end.node_uuid)
        await self.actions.fetch(connection, "uuid", prefetch.actions)
        if prefetch.open_actions:
            await self.actions.fetch(connection, "open_for", [s.uuid for s in self.servers])
            prefetch.providers.update(uuid for action in self.actions for uuid in action.busy_roots)

    async def _fetch_providers(self, connection: AsyncConnection, prefetch: Prefetch) -> None:
        providers = self.providers
        await providers.fetch(connection, "host_uuid", prefetch.host_trees)
        await providers.fetch(connection, "name", prefetch.provider_names | prefetch.tree_names)
        await providers.fetch(
            connection, "uuid", prefetch.providers | prefetch.nodes | prefetch.trees
        )
        if prefetch.hostless:
            await providers.fetch_null(connection, "host_uuid")
        roots = {
            p.root_uuid
            for p in providers
            if p.uuid in prefetch.trees or p.name in prefetch.tree_names
        }
        await providers.fetch(connection, "root_uuid", roots)
        await providers.fetch(connection, "uuid", {p.root_uuid for p in providers})
        await self.usages.fetch(connection, "provider_uuid", {p.uuid for p in providers})
        await self.topologies.fetch(connection, "uuid", prefetch.topologies)
        nodes = (providers.get(uuid) for uuid in prefetch.nodes)
        prefetch.hosts.update(node.host_uuid for node in nodes if node and node.host_uuid)

    async def _fetch_hosts(self, connection: AsyncConnection, prefetch: Prefetch) -> None:
        await self.agents.fetch(connection, "uuid", prefetch.agents)
        await self.hosts.fetch(connection, "name", prefetch.host_names)
        await self.agents.fetch(connection, "host_uuid", {host.uuid for host in self.hosts})
        prefetch.hosts.update(agent.host_uuid for agent in self.agents)
        await self.hosts.fetch(connection, "uuid", prefetch.hosts | prefetch.host_trees)
        if prefetch.every_agent:
            await self.agents.fetch(connection, "host_uuid", {host.uuid for host in self.hosts})
        await self.aggregates.fetch(connection, "uuid", prefetch.aggregates)
        await self.aggregates.fetch(connection, "name", prefetch.aggregate_names)
        await self.cells.fetch(connection, "uuid", prefetch.cells)
        await self.residents.fetch(connection, "uuid", prefetch.residents)
