"""Writing a fleet into the store."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from ...objects.errors import Conflict, InvalidProvider
from ...providers import Provider
from ...providers.host import DEFAULT_CELL, AggregateInfo, Host, Hypervisor
from ...providers.numa.pinning import NodePinnings
from ...providers.tree import NODE_TRAIT
from ...store import Store
from ...store.catalog.items import GROUPS, Add, AddOnce, GroupRecord
from ...store.columns import to_json
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.inventory import pinnings, trees
from ...store.inventory.aggregates import TIMES, AggregateTimes
from ...store.records import Agent
from ...store.services import is_bridged
from ..model import Fleet, FleetConsumer, FleetError, FleetGroup, FleetHost
from .servers import add_consumer, add_server
from .simulation import Simulation, follow_edits, simulations

LOG = logging.getLogger(__name__)

_HOSTS_IN_A_TRANSACTION = 500
_RATIOS = frozenset(f"{kind}_allocation_ratio" for kind in ("cpu", "ram", "disk"))


async def enrol(
    store: Store, fleet: Fleet, advance: Callable[[int], None] = lambda _: None
) -> None:
    """Add the hosts that the store lacks, with their servers. A host that it has keeps its state.

    A fleet that contradicts the store changes nothing. An interrupted run can be repeated.
    """
    if await is_bridged(store):
        raise FleetError(
            f"The database {store.database.address.shown} mirrors a real Nova, which would be "
            "given the simulated hosts. A twin needs a database of its own: give `kilonova up` the "
            "cloud's files with --scheduling-config, not with --config-file."
        )
    for warning in fleet.warnings:
        LOG.warning("%s", warning)
    memberships: defaultdict[str, set[str]] = defaultdict(set)
    for aggregate in fleet.aggregates:
        for name in aggregate.hosts:
            memberships[name].add(aggregate.uuid)
        for key in sorted(_RATIOS.intersection(aggregate.metadata)):
            LOG.warning(
                "The %s of the aggregate %r is ignored. Set allocation_ratio in its hosts' "
                "inventories.",
                *(key, aggregate.name),
            )
    tied = _hosts_tied_by_claims(fleet)
    first = [host for host in fleet.hosts if host.name in tied]
    rest = [host for host in fleet.hosts if host.name not in tied]
    parts = [_Enrol(fleet, first, memberships, fleet.consumers)] + [
        _Enrol(fleet, rest[n : n + _HOSTS_IN_A_TRANSACTION], memberships)
        for n in range(0, len(rest), _HOSTS_IN_A_TRANSACTION)
    ]
    try:
        if await store.feed.revision():
            for part in parts:
                await store.read(part)  # a dry run, as the edits of a read are discarded
        for part in parts:
            await store.write(part)
            advance(len(part.hosts))
    except (Conflict, InvalidProvider) as conflict:
        raise FleetError(f"The fleet does not match the cloud that is stored. {conflict}") from None
    if fleet.groups:
        await store.write(AddOnce([_addition(fleet, group) for group in fleet.groups]))


def _addition(fleet: Fleet, group: FleetGroup) -> Add[Any]:
    owner = group.project_id or fleet.project_id, group.user_id or fleet.user_id
    most = group.max_server_per_host if group.max_server_per_host > 1 else None
    return Add(GROUPS, GroupRecord(group.uuid, group.name, *owner, group.policy, most))


def _hosts_tied_by_claims(fleet: Fleet) -> set[str]:
    """Name the hosts that a claim ties to something else, which must be enrolled together."""
    owners = {provider.uuid: host.name for host in fleet.hosts for provider in host.providers}
    names = {owners.get(uuid) for consumer in fleet.consumers for uuid in consumer.allocations}
    for host in fleet.hosts:
        used = {owners.get(uuid) for instance in host.instances for uuid in instance.allocations}
        if used - {host.name, None}:
            names |= used | {host.name}
    return set(filter(None, names))


@dataclass(frozen=True, slots=True)
class _Enrol:
    """The change that enrols some of a fleet's hosts, with its aggregates and sharing providers."""

    fleet: Fleet
    hosts: Sequence[FleetHost]
    memberships: Mapping[str, set[str]]
    consumers: Sequence[FleetConsumer] = ()

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.aggregates.update(aggregate.uuid for aggregate in self.fleet.aggregates)
        prefetch.rows(TIMES, "uuid", (aggregate.uuid for aggregate in self.fleet.aggregates))
        prefetch.aggregate_names.update(aggregate.name for aggregate in self.fleet.aggregates)
        prefetch.consumers.update(consumer.uuid for consumer in self.consumers)
        providers = list(self.fleet.pools)
        for entry in self.hosts:
            prefetch.host_trees.add(entry.service_uuid)
            prefetch.host_names.add(entry.name)
            prefetch.servers.update(instance.uuid for instance in entry.instances)
            providers += entry.providers
        prefetch.providers.update(provider.uuid for provider in providers)
        prefetch.provider_names.update(provider.name for provider in providers)
        pinnings.declare(prefetch, [p.uuid for p in providers if p.parent_uuid is None])

    def apply(self, unit: UnitOfWork) -> None:
        for wanted in self.fleet.aggregates:
            namesake = unit.aggregates.first("name", wanted.name)
            _check_same(
                "aggregate", wanted.name, wanted.uuid, namesake, unit.aggregates.get(wanted.uuid)
            )
            if namesake is None:
                unit.aggregates.put(AggregateInfo(wanted.uuid, wanted.name, wanted.metadata))
                unit.row_set(TIMES).put(AggregateTimes(wanted.uuid, unit.now))
        added: set[str] = set()
        for sharing in self.fleet.pools:
            stored = unit.providers.first("name", sharing.name)
            _check_same(
                "pool", sharing.name, sharing.uuid, stored, unit.providers.get(sharing.uuid)
            )
            if stored is None:
                trees.put_provider(unit, sharing)
                added.add(sharing.uuid)
        for entry in self.hosts:
            added.update(self._enrol_host(unit, entry))
        for entry in self.hosts:
            for instance in entry.instances:
                if instance.node_uuid in added:
                    add_server(unit, self.fleet, instance)
        for consumer in self.consumers:
            if not added.isdisjoint(consumer.allocations):
                add_consumer(unit, self.fleet, consumer)

    def _enrol_host(self, unit: UnitOfWork, entry: FleetHost) -> list[str]:
        """Return the providers that were added: the trees of the nodes that are new."""
        uuid, known = entry.service_uuid, unit.hosts.first("name", entry.name)
        _check_same("host", entry.name, uuid, known, unit.hosts.get(uuid))
        agent, simulation = (
            unit.agents.get(uuid) or Agent(uuid),
            Simulation.of(entry, self.fleet.pci_aliases),
        )
        record = orjson.loads(to_json(simulation))
        unit.agents.put(replace(agent, simulation=record))
        host = known or unit.hosts.put(self._host(entry))
        if known:
            if agent.simulation in (None, record) or agent.uuid not in (None, uuid):
                return []
            if (before := simulations().validate_python(agent.simulation)) == simulation:
                return []
            follow_edits(unit, before, entry)
            unit.hosts.put(replace(known, hypervisor=self._host(entry).hypervisor))
        present = {p.name for p in unit.providers.where("host_uuid", uuid)}
        nodes = {p.uuid for p in entry.providers if not p.parent_uuid and p.name not in present}
        new = [provider for provider in entry.providers if provider.root_uuid in nodes]
        for provider in new:
            _add_provider(unit, host, provider)
        _put_hardware(unit, entry, nodes)
        return [provider.uuid for provider in new]

    def _host(self, entry: FleetHost) -> Host:
        kind = entry.hypervisor
        return Host(
            entry.service_uuid,
            entry.name,
            entry.cell_uuid or self.fleet.cell_uuid or DEFAULT_CELL,
            disabled=entry.disabled,
            disabled_reason=entry.disabled_reason,
            forced_down=entry.forced_down,
            aggregates=frozenset(self.memberships.get(entry.name, ())),
            hypervisor=Hypervisor(
                kind.type, kind.version, kind.supported_instances, kind.cpu_info, kind.pci_pools
            ),
        )


def _put_hardware(unit: UnitOfWork, entry: FleetHost, new_nodes: set[str]) -> None:
    """Store each node's cells and pools. One that is known keeps the guests that it has."""
    listed = {node.uuid: node for node in entry.pinnings}
    for root in entry.providers:
        stored = unit.row_set(pinnings.PINNINGS).get(root.uuid)
        if (stored or root.uuid in listed) and unit.providers.get(root.uuid):
            node = listed.get(root.uuid) or NodePinnings(root.uuid)
            if root.uuid not in new_nodes:
                node = node.holding(stored.held if stored else ())
            pinnings.put(unit, replace(node, generation=stored.generation + 1 if stored else 0))


def _add_provider(unit: UnitOfWork, host: Host, provider: Provider) -> None:
    if taken := unit.providers.get(provider.uuid):
        raise Conflict(f'The UUID of "{provider.name}" belongs to the provider "{taken.name}".')
    traits, aggregates = provider.traits, provider.aggregates
    if provider.parent_uuid is None:
        traits, aggregates = traits | {NODE_TRAIT}, aggregates | host.aggregates
    trees.put_provider(
        unit, replace(provider, host_uuid=host.uuid, traits=traits, aggregates=aggregates)
    )


def _check_same(
    kind: str, name: str, uuid: str, *found: Host | AggregateInfo | Provider | None
) -> None:
    for stored in found:
        if stored and (stored.name, stored.uuid) != (name, uuid):
            raise Conflict(
                f'The {kind} "{name}" ({uuid}) clashes with the stored "{stored.name}" '
                f"({stored.uuid}). Use another state folder or database for this fleet."
            )
