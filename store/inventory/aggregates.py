"""Host aggregates and zones. A host's aggregates are mirrored to the roots of its trees."""

import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict, InvalidRequest, NotFound
from ...objects.messages.servers import Status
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


async def add_aggregate(store: Store, aggregate: AggregateInfo) -> HostAggregate:
    """Add an aggregate with no hosts, unless its name is taken in any letter case."""

    async def prepare(connection: AsyncConnection) -> CreateAggregate:
        _check_name(aggregate, await read_aggregates(connection))
        return CreateAggregate(aggregate)

    return await store.write_exclusively(prepare)


async def edit_aggregate(store: Store, uuid: str, edit: Edit) -> HostAggregate:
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
        if after and after.aggregate.name != before.aggregate.name:
            _check_name(after.aggregate, aggregates)
        names = before.hosts ^ after.hosts if after else frozenset()
        if after and after.aggregate.zone != before.aggregate.zone:
            names |= before.hosts
        rows = await sql.select_in(connection, hosts.name, names)
        if unknown := names - {row.name for row in rows}:
            raise NotFound(f'There is no host "{min(unknown)}".')
        touched = [Host(*row) for row in rows]
        living = sa.select(servers.host_uuid).where(servers.status != Status.DELETED).distinct()
        occupied = set(await connection.scalars(living)) if touched else set()
        return _Rewrite(before, after, touched, aggregates, occupied)

    return await store.write_exclusively(prepare)


@dataclass(frozen=True, slots=True)
class _Rewrite:
    before: HostAggregate
    after: HostAggregate | None
    hosts: Collection[Host]  # those that join, leave, or may change zone
    aggregates: Mapping[str, AggregateInfo]
    occupied: Collection[str]  # the UUIDs of the hosts that have servers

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
        assert self.after
        # As in Nova, a change of the aggregate's zone gets 400, and a change of its hosts 409.
        is_renamed = self.after.aggregate.zone != self.before.aggregate.zone
        error = InvalidRequest if is_renamed else Conflict
        zones = sorted({zone_of([uuid], aggregates, "") for uuid in member_of} - {""})
        if len(zones) > 1:
            raise error(f'"{host.name}" would be in two zones, "{zones[0]}" and "{zones[1]}".')
        old = zone_of(host.aggregates, self.aggregates, "")
        if host.uuid in self.occupied and (is_renamed or zone_of(member_of, aggregates, "") != old):
            present = f'the zone "{old}"' if old else "no aggregate's zone"
            raise error(
                f'"{host.name}" has servers, and so must stay in {present}. Move or shelve them '
                "first."
            )


def folded(name: str) -> str:
    """Return a name as Nova's MySQL tables compare it, which ignore case and accents."""
    letters = unicodedata.normalize("NFD", name.rstrip(" ").lower())
    return "".join(each for each in letters if not "\u0300" <= each <= "\u036f")


def _check_name(aggregate: AggregateInfo, others: Mapping[str, AggregateInfo]) -> None:
    for other in others.values():
        if other.uuid != aggregate.uuid and folded(other.name) == folded(aggregate.name):
            raise Conflict(f'An aggregate named "{other.name}" exists already.')


def _put(unit: UnitOfWork, aggregate: AggregateInfo) -> None:
    namesake = unit.aggregates.first("name", aggregate.name)
    if namesake and namesake.uuid != aggregate.uuid:
        raise Conflict(f'An aggregate named "{aggregate.name}" exists already.')
    unit.aggregates.put(aggregate)
