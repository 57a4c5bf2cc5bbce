"""What the store keeps of a host's entry, so that it can be simulated again after a restart."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pydantic

from ...providers import Inventory, Provider
from ...providers.host import Host
from ...providers.numa.cells import HostCell
from ...providers.numa.devices import DevicePool
from ...providers.numa.pinning import NodePinnings
from ...settings.sections.scheduling import PciAlias
from ...store import Store
from ...store.engine.unit_of_work import UnitOfWork
from ...store.inventory import trees
from ...store.inventory.simulated import read_simulated_hosts
from ..model import FleetFaults, FleetHost


@dataclass(frozen=True, slots=True)
class Simulation:
    """The parts of a host's entry in a fleet file that its simulated agent needs."""

    inventories: Mapping[str, Inventory]
    traits: frozenset[str]
    faults: FleetFaults
    down: bool
    # None for a host that is just one provider: thousands of those then share one record.
    providers: tuple[Provider, ...] | None = None
    # For each node in turn, unless no node has any.
    cells: tuple[tuple[HostCell, ...], ...] = ()
    pools: tuple[tuple[DevicePool, ...], ...] = ()
    aliases: tuple[str, ...] = ()  # the fleet's, as JSON, kept by the hosts that have devices

    @classmethod
    def of(cls, entry: FleetHost, aliases: Sequence[PciAlias] = ()) -> "Simulation":
        plain = [provider.name for provider in entry.providers] == [entry.name]
        providers = None if plain else entry.providers
        known = {node.uuid: node for node in entry.pinnings}
        roots = (p.uuid for p in entry.providers if known and p.parent_uuid is None)
        nodes = [known.get(uuid) or NodePinnings(uuid) for uuid in roots]
        has_devices = entry.hypervisor.pci_pools or any(node.pools for node in nodes)
        return cls(
            *(entry.inventories, entry.traits, entry.faults, entry.down, providers),
            tuple(node.cells for node in nodes),
            tuple(node.pools for node in nodes),
            tuple(alias.model_dump_json(exclude_none=True) for alias in aliases if has_devices),
        )


@dataclass(frozen=True, slots=True)
class SimulatedHost:
    """An enrolled host, how to simulate it, and the UUIDs of the servers that run on it."""

    host: Host
    simulation: Simulation
    guests: Sequence[str]


@functools.cache
def simulations() -> pydantic.TypeAdapter[Simulation]:
    """Return the parser of stored ``Simulation`` records, which is built on first use."""
    return pydantic.TypeAdapter(Simulation)


async def simulated_hosts(store: Store) -> list[SimulatedHost]:
    """Return the enrolled hosts that no real agent has taken over."""
    parse = functools.cache(simulations().validate_json)
    return [
        SimulatedHost(each.host, parse(each.simulation), each.guests)
        for each in await read_simulated_hosts(store)
    ]


def stored_aliases(hosts: Iterable[SimulatedHost]) -> list[PciAlias]:
    """Return the PCI aliases of the fleet that these hosts came from."""
    texts = dict.fromkeys(text for each in hosts for text in each.simulation.aliases)
    return [PciAlias.model_validate_json(text) for text in texts]


def follow_edits(unit: UnitOfWork, before: Simulation, entry: FleetHost) -> None:
    """Store the edits that were made to a known host's entry in the fleet file.

    These are the edits that its agent would not push, as it would take the stored values for an
    operator's.
    """
    plain = [Provider("", entry.name, "", inventories=before.inventories, traits=before.traits)]
    listed = {provider.name: provider for provider in entry.providers}
    classes = {name for provider in entry.providers for name in provider.inventories}
    for old in reversed(plain if before.providers is None else before.providers):
        stored = unit.providers.first("name", old.name)
        if stored is None or stored.host_uuid != entry.service_uuid:
            continue
        if (new := listed.get(old.name)) is None:
            trees.remove_provider(unit, stored)
            continue
        inventories = {
            name: _edited(inventory, old.inventories.get(name), new.inventories.get(name))
            for name, inventory in stored.inventories.items()
            if name in classes or name not in old.inventories  # one that moves is reshaped
        }
        traits = stored.traits - (old.traits - new.traits)
        trees.put_provider(unit, replace(stored, inventories=inventories, traits=traits))
    trees.check_ancestry(unit, unit.providers.where("host_uuid", entry.service_uuid))


def _edited(stored: Inventory, old: Inventory | None, new: Inventory | None) -> Inventory:
    if old is None or new is None or old == new:
        return stored
    ratio_from = stored if old.allocation_ratio == new.allocation_ratio else new
    reserved = min(stored.reserved, new.total) if old.reserved == new.reserved else new.reserved
    return replace(new, reserved=reserved, allocation_ratio=ratio_from.allocation_ratio)
