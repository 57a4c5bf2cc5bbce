"""The unit of work: the rows that a batch of changes needs, fetched and written together.

Each ``Change`` names its rows in a ``Prefetch``. The ``UnitOfWork`` fetches them all in a few
round trips, the changes edit them in memory, and only the differences are written.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.servers import MOVING
from ...providers.details import NodeDetails
from ...providers.host import AggregateInfo, Cell, Host
from ...providers.numa.topology import NodeTopology
from ...providers.provider import Provider, Usage
from .. import schema
from ..allocations import overcommit
from ..allocations.group_members import GroupMembers
from ..feed import ChangedInstances, FeedEntry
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
from .row_set import ConsumerRowSet, RowSet, UndoLog
from .sql import Statements

R = TypeVar("R")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, eq=False)
class TableSpec(Generic[R]):
    """A table whose first column is its key, and the record that its rows are read into."""

    table: sa.Table
    record: Callable[..., R]


@dataclass
class Prefetch:
    """The rows to fetch, by UUID unless a field says otherwise. Each brings those it refers to."""

    servers: set[str] = field(default_factory=set)  # with its operation, move, claims and hosts
    operations: set[str] = field(default_factory=set)  # with every server of the operation
    fences: set[str] = field(default_factory=set)  # a server's operation, and its move's claim
    steps: set[str] = field(default_factory=set)  # a server, with only its operation and move
    consumers: set[str] = field(default_factory=set)  # with the providers it holds
    groups: set[str] = field(default_factory=set)  # every member's consumer
    # By a server group's UUID, the members that each request lists. It fills ``group_members``.
    members_of: dict[str | None, list[frozenset[str]]] = field(default_factory=dict)
    consumers_on: set[str] = field(default_factory=set)  # every consumer of a provider
    providers: set[str] = field(default_factory=set)  # with its root, and the usage of both
    provider_names: set[str] = field(default_factory=set)
    nodes: set[str] = field(default_factory=set)  # a provider, with its host
    trees: set[str] = field(default_factory=set)  # the whole tree that a provider is in
    roots: set[str] = field(default_factory=set)  # the same, for a provider known to be a root
    tree_names: set[str] = field(default_factory=set)
    hostless: bool = False  # every provider that no host reports, as most sharing providers are
    host_trees: set[str] = field(default_factory=set)  # all of a host's providers
    topologies: set[str] = field(default_factory=set)  # a node's NUMA cells
    details: set[str] = field(default_factory=set)  # of a node
    hosts: set[str] = field(default_factory=set)
    host_names: set[str] = field(default_factory=set)  # with its agent
    agents: set[str] = field(default_factory=set)  # with its host
    agents_of: set[str] = field(default_factory=set)  # by their hosts
    aggregates: set[str] = field(default_factory=set)
    aggregate_names: set[str] = field(default_factory=set)
    cells: set[str] = field(default_factory=set)
    locations: set[str] = field(default_factory=set)  # where Nova has an instance
    migrations: set[str] = field(default_factory=set)
    actions: set[str] = field(default_factory=set)
    open_actions: bool = False  # of every server that is fetched
    every_agent: bool = False  # of every host that is fetched
    others: defaultdict[tuple[TableSpec[Any], str], set[str]] = field(
        default_factory=lambda: defaultdict(set)
    )

    # Queries that depend on what was fetched. Each runs once, after all of the above.
    followups: set[Callable[["UnitOfWork", AsyncConnection], Awaitable[None]]] = field(
        default_factory=set
    )

    def for_work(self, server_uuids: Iterable[str]) -> None:
        """Ask for servers whose operation may begin a step, or end."""
        self.servers.update(server_uuids)
        self.open_actions = True

    def rows(self, spec: TableSpec[Any], column: str, values: Iterable[str] = ()) -> None:
        """Ask for rows of a table that scheduling does not read. See ``UnitOfWork.row_set``."""
        self.others[spec, column].update(values)


class Change(Protocol[T_co]):
    """A write or a lookup that the store runs in a batch with others.

    It is applied again if the transaction is retried, so it must change nothing but the unit. It is
    committed at most once.
    """

    def declare(self, prefetch: Prefetch) -> None:
        """Name the rows that ``apply`` will look at."""

    def apply(self, unit: "UnitOfWork") -> T_co:
        """Check and edit the rows. To refuse, raise: this change's edits alone are undone."""


class UnitOfWork:
    """The rows that one transaction has fetched, with a ``RowSet`` for each table."""

    def __init__(self, now: float, configured_quotas: Mapping[str, int] | None = None) -> None:
        self.now = now
        self.configured_quotas = configured_quotas or {}
        undo_log: UndoLog = []
        self._undo_log = undo_log
        self.hosts = RowSet(schema.hosts, Host, undo_log)
        self.agents = RowSet(schema.agents, Agent, undo_log)
        self.aggregates = RowSet(schema.aggregates, AggregateInfo, undo_log)
        self.cells = RowSet(schema.cells, Cell, undo_log)
        self.locations = RowSet(schema.residents, InstanceLocation, undo_log)
        self.providers = RowSet(schema.providers, Provider, undo_log)
        self.usages = RowSet(schema.usages, Usage, undo_log)
        self.details = RowSet(schema.details, NodeDetails, undo_log)
        self.topologies = RowSet(schema.topologies, NodeTopology, undo_log)
        self.consumers = ConsumerRowSet(undo_log)
        self.servers = RowSet(schema.servers, Server, undo_log)
        self.operations = RowSet(schema.operations, Operation, undo_log)
        self.migrations = RowSet(schema.migrations, Migration, undo_log)
        self.actions = RowSet(schema.actions, Action, undo_log)
        self._overcommits = RowSet(schema.shortfalls, Overcommit, undo_log)
        self._others: dict[TableSpec[Any], RowSet[Any]] = {}
        self.sums: defaultdict[str, Counter[str]] = defaultdict(Counter)  # what followups counted
        self.group_members: dict[str | None, GroupMembers] = {}  # filled in by a ``GroupCache``

    def row_set(self, spec: TableSpec[R]) -> RowSet[R]:
        """Return the rows that were asked for with ``Prefetch.rows``."""
        if spec not in self._others:
            self._others[spec] = RowSet(spec.table, spec.record, self._undo_log)
        return self._others[spec]

    def usage(self, provider_uuid: str) -> Usage:
        """Return a provider's usage, which is empty if none is stored."""
        return self.usages.get(provider_uuid) or Usage(provider_uuid)

    def edited_instances(self) -> ChangedInstances | None:
        """Return the instances whose hosts or group may have changed, or None if any may have."""
        for uuid in self.providers.edited:
            old, new = self.providers.stored(uuid), self.providers.get(uuid)
            if old and new and old.host_uuid != new.host_uuid:
                return None
        edited: defaultdict[str, set[str]] = defaultdict(set)
        for uuid in self.consumers.edited:
            for consumer in (self.consumers.stored(uuid), self.consumers.get(uuid)):
                if consumer:
                    edited[consumer.group_uuid or ""].update((uuid, consumer.instance_uuid))
        if self.locations.edited or self.operations.edited:
            edited[""].update(self.locations.edited, self.operations.edited)
        return edited

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo the edits made inside if it raises."""
        mark = len(self._undo_log)
        try:
            yield
        except Exception:
            while len(self._undo_log) > mark:
                row_set, key, row = self._undo_log.pop()
                row_set.restore(key, row)
            raise

    async def fetch(self, statements: Statements, prefetch: Prefetch) -> None:
        """Fetch the rows that were asked for, and then those that they refer to, and so on."""
        connection = statements.connection
        if prefetch.hostless or prefetch.consumers_on:
            await statements.send()
            column = schema.allocations.c.provider_uuid
            held = await sql.select_in(connection, column, prefetch.consumers_on)
            prefetch.consumers.update(row.consumer_uuid for row in held)
        if prefetch.hostless:
            await self.providers.fetch_null(connection, "host_uuid")
            self._follow_providers(prefetch)
        self._ask(statements, prefetch)
        while await statements.send():
            self._follow_servers(prefetch)
            self._follow_providers(prefetch)
            self._ask(statements, prefetch)
        for followup in prefetch.followups:
            await followup(self, connection)

    async def write(self, statements: Statements) -> FeedEntry | None:
        """Add the statements that write what changed. Return the feed's entry, if anything did."""
        connection = statements.connection
        await overcommit.record(connection, self.providers, self.usages, self._overcommits)
        row_sets: list[RowSet[Any]] = [
            row_set for row_set in vars(self).values() if isinstance(row_set, RowSet)
        ]
        changes = {row_set: row_set.changes() for row_set in (*row_sets, *self._others.values())}
        for row_set, rows in changes.items():
            if rows:
                row_set.write(statements, rows)
        entry = FeedEntry(
            providers=tuple(changes[self.providers]),
            hosts=tuple(changes[self.hosts]),
            aggregates=tuple(changes[self.aggregates]),
            usages=tuple(usage for usage in changes[self.usages].values() if usage),
            cells=tuple(changes[self.cells]),
            details=tuple(changes[self.details]),
            topologies=tuple(changes[self.topologies]),
            instances=self.edited_instances(),
        )
        return entry if any(changes.values()) else None

    def _ask(self, statements: Statements, prefetch: Prefetch) -> None:
        """Ask for every row that is named. Each row set leaves out what it has asked for before."""
        providers = prefetch.providers | prefetch.nodes | prefetch.trees
        wanted: list[tuple[RowSet[Any], str, Collection[str]]] = [
            (self.operations, "uuid", prefetch.operations),
            (self.operations, "server_uuid", prefetch.servers | prefetch.fences | prefetch.steps),
            (self.servers, "uuid", prefetch.servers | prefetch.steps),
            (self.migrations, "uuid", prefetch.migrations),
            (self.actions, "uuid", prefetch.actions),
            (self.actions, "open_for", prefetch.servers if prefetch.open_actions else ()),
            (self.consumers, "uuid", prefetch.consumers | prefetch.servers),
            (self.consumers, "group_uuid", prefetch.groups),
            (self.providers, "host_uuid", prefetch.host_trees),
            (self.providers, "name", prefetch.provider_names | prefetch.tree_names),
            (self.providers, "uuid", providers),
            (self.providers, "root_uuid", prefetch.roots),
            (self.usages, "provider_uuid", providers),
            (self.details, "uuid", prefetch.details),
            (self.topologies, "uuid", prefetch.topologies),
            (self.agents, "uuid", prefetch.agents),
            (self.agents, "host_uuid", prefetch.agents_of),
            (self.hosts, "name", prefetch.host_names),
            (self.hosts, "uuid", prefetch.hosts | prefetch.host_trees),
            (self.aggregates, "uuid", prefetch.aggregates),
            (self.aggregates, "name", prefetch.aggregate_names),
            (self.cells, "uuid", prefetch.cells),
            (self.locations, "uuid", prefetch.locations),
        ]
        wanted += [(self.row_set(spec), column, v) for (spec, column), v in prefetch.others.items()]
        for row_set, column, values in wanted:
            if values:
                row_set.ask(statements, column, values)

    def _follow_servers(self, prefetch: Prefetch) -> None:
        """Name the rows that the fetched operations, servers and migrations refer to."""
        for operation in self.operations:
            if operation.uuid in prefetch.operations:
                prefetch.servers.add(operation.server_uuid)
            server = self.servers.get(operation.server_uuid)
            if server and server.status in MOVING:
                prefetch.migrations.add(operation.uuid)
            elif operation.server_uuid not in prefetch.servers and operation.step is not Step.SPAWN:
                prefetch.consumers.add(operation.uuid)  # it may be a move's
        servers = [server for server in self.servers if server.uuid in prefetch.servers]
        prefetch.hosts.update(server.host_uuid for server in servers if server.host_uuid)
        prefetch.providers.update(server.node_uuid for server in servers if server.node_uuid)
        for migration in self.migrations:
            prefetch.consumers.add(migration.uuid)
            prefetch.providers.update(migration.pooled)
            for end in filter(None, (migration.source, migration.destination)):
                prefetch.hosts.add(end.host_uuid)
                prefetch.providers.add(end.node_uuid)
        if prefetch.open_actions:
            prefetch.providers.update(uuid for action in self.actions for uuid in action.busy_roots)
        prefetch.providers.update(uuid for c in self.consumers for uuid in c.allocations)

    def _follow_providers(self, prefetch: Prefetch) -> None:
        """Name the rows that the fetched providers, agents and hosts refer to."""
        for provider in self.providers:
            prefetch.providers.update((provider.uuid, provider.root_uuid))
            if provider.uuid in prefetch.trees or provider.name in prefetch.tree_names:
                prefetch.roots.add(provider.root_uuid)
            if provider.uuid in prefetch.nodes and provider.host_uuid:
                prefetch.hosts.add(provider.host_uuid)
        prefetch.hosts.update(agent.host_uuid for agent in self.agents)
        prefetch.agents_of.update(
            host.uuid
            for host in self.hosts
            if prefetch.every_agent or host.name in prefetch.host_names
        )
