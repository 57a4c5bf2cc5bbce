"""Writing a fleet into the store, and reading back the hosts that are to be simulated."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import orjson
import pydantic
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ..objects import Flavor, RequestSpec
from ..objects.errors import Conflict
from ..objects.server import Status
from ..providers import Inventory, Provider
from ..providers.host import DEFAULT_CELL, Aggregate, Host, Hypervisor
from ..store import Store, ledger, schema, trees
from ..store.books import Books, Needs
from ..store.records import Agent, Consumer, Server
from .model import Fleet, FleetError, FleetFaults, FleetHost, FleetInstance

_HOSTS_IN_A_TRANSACTION = 500


@dataclass(frozen=True, slots=True)
class Simulation:
    """What the store keeps of a host's entry, so that it can be simulated again after a restart."""

    inventories: Mapping[str, Inventory]
    traits: frozenset[str]
    faults: FleetFaults
    down: bool


@dataclass(frozen=True, slots=True)
class SimulatedHost:
    host: Host
    simulation: Simulation
    guests: Sequence[str]


async def enrol(
    store: Store, fleet: Fleet, advance: Callable[[int], None] = lambda _: None
) -> None:
    """Add the hosts that the store lacks, with their servers. A host that it has keeps its state.

    A fleet that contradicts the store changes nothing. An interrupted run can be repeated.
    """
    memberships: defaultdict[str, set[str]] = defaultdict(set)
    for aggregate in fleet.aggregates:
        for name in aggregate.hosts:
            memberships[name].add(aggregate.uuid)
    starts = range(0, len(fleet.hosts), _HOSTS_IN_A_TRANSACTION)
    parts = [
        _Enrol(fleet, fleet.hosts[n : n + _HOSTS_IN_A_TRANSACTION], memberships) for n in starts
    ]
    try:
        if await store.database.read(lambda c: c.scalar(sa.select(schema.hosts.c.uuid).limit(1))):
            for part in parts:
                await store.read(part)  # a rehearsal: what a lookup edits is thrown away
        for part in parts:
            await store.write(part)
            advance(len(part.hosts))
    except Conflict as conflict:
        raise FleetError(f"The fleet does not match the cloud that is stored. {conflict}") from None


async def simulated_hosts(store: Store) -> list[SimulatedHost]:
    """Return the enrolled hosts that no real agent has taken over."""
    agents, hosts, servers = schema.agents, schema.hosts, schema.servers
    unclaimed = sa.or_(agents.c.uuid.is_(None), agents.c.uuid == agents.c.host_uuid)
    enrolled = (
        sa.select(sa.type_coerce(agents.c.simulation, sa.Text), hosts)
        .join(hosts, hosts.c.uuid == agents.c.host_uuid)
        .where(agents.c.simulation.is_not(None), unclaimed)
        .order_by(hosts.c.name)
    )
    running = sa.select(servers.c.host_uuid, servers.c.uuid).where(
        servers.c.status == Status.ACTIVE
    )

    async def read(connection: AsyncConnection) -> list[SimulatedHost]:
        guests: defaultdict[str, list[str]] = defaultdict(list)
        for host_uuid, uuid in await connection.execute(running):
            guests[host_uuid].append(uuid)
        parse = functools.cache(pydantic.TypeAdapter(Simulation).validate_json)
        rows = await connection.execute(enrolled)
        return [SimulatedHost(Host(*host), parse(text), guests[host[0]]) for text, *host in rows]

    return await store.database.snapshot(read)


@dataclass(frozen=True, slots=True)
class _Enrol:
    fleet: Fleet
    hosts: Sequence[FleetHost]
    memberships: Mapping[str, set[str]]

    def declare(self, needs: Needs) -> None:
        needs.aggregates.update(aggregate.uuid for aggregate in self.fleet.aggregates)
        needs.aggregate_names.update(aggregate.name for aggregate in self.fleet.aggregates)
        for entry in self.hosts:
            needs.hosts.add(entry.service_uuid)
            needs.host_names.add(entry.name)
            needs.providers.add(entry.uuid)
            needs.provider_names.add(entry.name)
            needs.servers.update(instance.uuid for instance in entry.instances)

    def apply(self, books: Books) -> None:
        for wanted in self.fleet.aggregates:
            namesake = books.aggregates.first("name", wanted.name)
            _check_same(
                "aggregate", wanted.name, wanted.uuid, namesake, books.aggregates.get(wanted.uuid)
            )
            if namesake is None:
                books.aggregates.put(Aggregate(wanted.uuid, wanted.name, wanted.metadata))
        for entry in self.hosts:
            uuid, known = entry.service_uuid, books.hosts.first("name", entry.name)
            _check_same("host", entry.name, uuid, known, books.hosts.get(uuid))
            if known is None:
                self._add_host(books, entry)
            simulation = Simulation(entry.inventories, entry.traits, entry.faults, entry.down)
            agent = books.agents.get(uuid) or Agent(uuid)
            books.agents.put(replace(agent, simulation=orjson.loads(schema.to_json(simulation))))

    def _add_host(self, books: Books, entry: FleetHost) -> None:
        if taken := books.providers.get(entry.uuid):
            raise Conflict(f'The UUID of "{entry.name}" belongs to the provider "{taken.name}".')
        kind = entry.hypervisor
        host = Host(
            entry.service_uuid,
            entry.name,
            self.fleet.cell_uuid or DEFAULT_CELL,
            disabled=entry.disabled,
            aggregates=frozenset(self.memberships.get(entry.name, ())),
            hypervisor=Hypervisor(
                kind.type, kind.version, kind.supported_instances, kind.cpu_info, kind.pci_pools
            ),
        )
        node = Provider(
            entry.uuid,
            entry.name,
            root_uuid=entry.uuid,
            host_uuid=host.uuid,
            inventories=entry.inventories,
            traits=entry.traits | {"COMPUTE_NODE"},
            aggregates=host.aggregates,
        )
        books.hosts.put(host)
        trees.put_provider(books, node)
        for instance in entry.instances:
            self._add_server(books, instance, node)

    def _add_server(self, books: Books, instance: FleetInstance, node: Provider) -> None:
        if books.servers.get(instance.uuid) or books.consumers.get(instance.uuid):
            raise Conflict(f'The server {instance.uuid}, listed on "{node.name}", exists already.')
        owner = self.fleet.project_id, self.fleet.user_id
        flavor = self.fleet.flavors.get(instance.flavor or "")
        spec = _spec(
            instance.flavor or instance.name,
            tuple(instance.resources.items()),
            tuple(flavor.extra_specs.items()) if flavor else (),
            *owner,
        )
        books.servers.put(
            Server(
                instance.uuid,
                instance.name,
                *owner,
                Status.ACTIVE,
                spec,
                created_at=books.now,
                updated_at=books.now,
                host_uuid=node.host_uuid,
                node_uuid=node.uuid,
            )
        )
        ledger.allocate(
            books, Consumer(instance.uuid, *owner, allocations={node.uuid: instance.resources})
        )


def _check_same(kind: str, name: str, uuid: str, *found: Host | Aggregate | None) -> None:
    for stored in found:
        if stored and (stored.name, stored.uuid) != (name, uuid):
            raise Conflict(
                f'The {kind} "{name}" ({uuid}) clashes with the stored "{stored.name}" '
                f"({stored.uuid}). Use another state folder or database for this fleet."
            )


@functools.lru_cache(maxsize=256)
def _spec(
    flavor_name: str,
    resources: tuple[tuple[str, int], ...],
    extra_specs: tuple[tuple[str, str], ...],
    project_id: str,
    user_id: str,
) -> str:
    """Return a RequestSpec, as JSON, that asks for what a listed server holds."""
    others = dict(resources)
    flavor = Flavor(
        name=flavor_name,
        vcpus=others.pop("VCPU", 0),
        memory_mb=others.pop("MEMORY_MB", 0),
        root_gb=others.pop("DISK_GB", 0),
        extra_specs={f"resources:{name}": str(n) for name, n in others.items()} | dict(extra_specs),
    )
    spec = RequestSpec(flavor=flavor, project_id=project_id, user_id=user_id)
    return schema.to_json(spec.obj_to_primitive())
