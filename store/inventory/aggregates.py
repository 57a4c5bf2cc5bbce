"""Host aggregates and zones. A host's aggregates are mirrored to the roots of its trees."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict, InvalidRequest, NotFound
from ...objects.messages.servers import Status
from ...objects.primitives import requested_zone_of
from ...providers.host import AggregateInfo, Host, zone_of
from .. import schema
from ..engine import sql
from ..engine.unit_of_work import Prefetch, TableSpec, UnitOfWork
from ..store import Store
from . import trees


@dataclass(frozen=True, slots=True)
class AggregateTimes:
    """When an aggregate was made, and last edited. Neither is known of one that is Nova's."""

    uuid: str
    created_at: float | None = None
    updated_at: float | None = None


TIMES = TableSpec(schema.aggregate_times, AggregateTimes)


@dataclass(frozen=True, slots=True)
class HostAggregate:
    """An aggregate with the names of its hosts."""

    aggregate: AggregateInfo
    hosts: frozenset[str] = frozenset()  # by name
    times: AggregateTimes | None = None


Edit = Callable[[HostAggregate], HostAggregate | None]


async def read_aggregates(connection: AsyncConnection) -> dict[str, AggregateInfo]:
    """Return every aggregate, by UUID."""
    return {
        row[0]: AggregateInfo(*row) for row in await connection.execute(schema.aggregates.select())
    }


async def list_aggregates(store: Store) -> list[HostAggregate]:
    """Return every aggregate with its hosts, in order of name."""

    async def read(connection: AsyncConnection) -> list[HostAggregate]:
        aggregates = await read_aggregates(connection)
        members: dict[str, set[str]] = {uuid: set() for uuid in aggregates}
        hosts = sa.select(schema.hosts.c.name, schema.hosts.c.aggregates)
        for name, member_of in await connection.execute(hosts):
            for uuid in member_of.intersection(members):
                members[uuid].add(name)
        times = {
            row[0]: AggregateTimes(*row) for row in await connection.execute(TIMES.table.select())
        }
        return [
            HostAggregate(aggregates[u], frozenset(names), times.get(u))
            for u, names in members.items()
        ]

    return sorted(await store.database.snapshot(read), key=lambda each: each.aggregate.name)


@dataclass(frozen=True, slots=True)
class CreateAggregate:
    """Add an aggregate with no hosts, unless its name is taken."""

    aggregate: AggregateInfo

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.aggregate_names.add(self.aggregate.name)

    def apply(self, unit: UnitOfWork) -> HostAggregate:
        _put(unit, self.aggregate)
        times = unit.row_set(TIMES).put(AggregateTimes(self.aggregate.uuid, unit.now))
        return HostAggregate(self.aggregate, times=times)


async def edit_aggregate(store: Store, uuid: str, edit: Edit, default_zone: str) -> HostAggregate:
    """Replace an aggregate with what ``edit`` returns for it. If that is None, delete it."""

    async def prepare(connection: AsyncConnection) -> _Rewrite:
        aggregates = await read_aggregates(connection)
        if uuid not in aggregates:
            raise NotFound(f"There is no aggregate {uuid}.")
        hosts, servers = schema.hosts.c, schema.servers.c
        listed = sa.type_coerce(hosts.aggregates, sa.Text).contains(uuid)
        members = await connection.scalars(sa.select(hosts.name).where(listed))
        before = HostAggregate(aggregates[uuid], frozenset(members))
        after = edit(before)
        names = before.hosts ^ after.hosts if after else frozenset()
        if after and after.aggregate.zone != before.aggregate.zone:
            names |= before.hosts
        rows = await sql.select_in(connection, hosts.name, names)
        if unknown := names - {row.name for row in rows}:
            raise NotFound(f'There is no host "{min(unknown)}".')
        touched = [Host(*row) for row in rows]
        pinned: set[tuple[str, str]] = set()
        for row in await sql.select_in(
            connection, servers.host_uuid, [host.uuid for host in touched]
        ):
            zone = requested_zone_of(row.request_spec)
            if zone and row.status is not Status.DELETED:
                pinned.add((row.host_uuid, zone))
        return _Rewrite(before, after, touched, aggregates, pinned, default_zone)

    return await store.write_exclusively(prepare)


@dataclass(frozen=True, slots=True)
class _Rewrite:
    before: HostAggregate
    after: HostAggregate | None
    hosts: Collection[Host]  # those that join, leave, or may change zone
    aggregates: Mapping[str, AggregateInfo]
    pinned: Collection[tuple[str, str]]  # a host's UUID, and a zone that a server there asked for
    default_zone: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.aggregates.add(self.before.aggregate.uuid)
        prefetch.aggregate_names.add((self.after or self.before).aggregate.name)
        prefetch.rows(TIMES, "uuid", [self.before.aggregate.uuid])
        prefetch.host_trees.update(host.uuid for host in self.hosts)

    def apply(self, unit: UnitOfWork) -> HostAggregate:
        uuid = self.before.aggregate.uuid
        if self.after is None:
            if self.before.hosts:
                raise InvalidRequest(
                    f'"{self.before.aggregate.name}" still has hosts, such as '
                    f'"{min(self.before.hosts)}". Remove them first.'
                )
            unit.aggregates.delete(uuid)
            unit.row_set(TIMES).delete(uuid)
            return self.before

        _put(unit, self.after.aggregate)
        aggregates = {**self.aggregates, uuid: self.after.aggregate}
        for host in self.hosts:
            joined = {uuid} if host.name in self.after.hosts else set()
            member_of = host.aggregates - {uuid} | joined
            self._check_zone(host, member_of, aggregates)
            unit.hosts.put(replace(host, aggregates=member_of))
            for node in unit.providers.where("host_uuid", host.uuid):
                if node.parent_uuid is None:
                    mirrored = node.aggregates - {uuid} | joined
                    trees.put_provider(unit, replace(node, aggregates=mirrored))
        times = unit.row_set(TIMES).get(uuid) or AggregateTimes(uuid)
        return replace(
            self.after, times=unit.row_set(TIMES).put(replace(times, updated_at=unit.now))
        )

    def _check_zone(
        self, host: Host, member_of: frozenset[str], aggregates: Mapping[str, AggregateInfo]
    ) -> None:
        zones = sorted({zone_of([uuid], aggregates, "") for uuid in member_of} - {""})
        if len(zones) > 1:
            raise Conflict(f'"{host.name}" would be in two zones, "{zones[0]}" and "{zones[1]}".')
        old = zone_of(host.aggregates, self.aggregates, self.default_zone)
        new = zone_of(member_of, aggregates, self.default_zone)
        if new != old and (host.uuid, old) in self.pinned:
            raise Conflict(f'"{host.name}" has servers that asked for its present zone, "{old}".')


def _put(unit: UnitOfWork, aggregate: AggregateInfo) -> None:
    namesake = unit.aggregates.first("name", aggregate.name)
    if namesake and namesake.uuid != aggregate.uuid:
        raise Conflict(f'An aggregate named "{aggregate.name}" exists already.')
    unit.aggregates.put(aggregate)
