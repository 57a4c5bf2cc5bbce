"""What the store keeps of a host's entry, so that it can be simulated again after a restart."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pydantic

from ...providers import Inventory, Provider
from ...providers.host import Host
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

    @classmethod
    def of(cls, entry: FleetHost) -> "Simulation":
        plain = [provider.name for provider in entry.providers] == [entry.name]
        providers = None if plain else entry.providers
        return cls(entry.inventories, entry.traits, entry.faults, entry.down, providers)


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
