"""The rules of the ledger. Every change to a claim goes through ``allocate``."""

from collections.abc import Iterable
from dataclasses import replace

from ...objects.errors import ClaimRefused
from ...providers.provider import Allocations
from ..engine.unit_of_work import UnitOfWork
from ..records import Consumer
from . import numa


class WrongSize(ClaimRefused):
    """The provider would refuse this amount however much were free, so trying again is useless."""

    def __init__(self, message: str, root_uuid: str = "") -> None:
        super().__init__(message)
        self.root_uuid = root_uuid


def allocate(unit: UnitOfWork, consumer: Consumer, *, check: bool = True) -> None:
    """Make a consumer hold exactly its allocations, and keep the usage totals in step.

    Only what it does not hold already is checked, so a provider whose capacity has shrunk keeps
    its consumers. A consumer with no allocations is removed.
    """
    before = unit.consumers.get(consumer.uuid)
    held = before.allocations if before else {}
    if held != consumer.allocations:
        _count(unit, held, -1)
        if check:
            _check_capacity(unit, consumer.allocations, held)
        _count(unit, consumer.allocations, +1)
        if held:
            left = _roots(unit, held) - _roots(unit, consumer.allocations)
            numa.release(unit, left, consumer.uuid)
    if not consumer.allocations:
        unit.consumers.delete(consumer.uuid)
    elif before is None:
        unit.consumers.put(consumer)
    elif (consumer := replace(consumer, generation=before.generation)) != before:
        unit.consumers.put(replace(consumer, generation=before.generation + 1))


def release(unit: UnitOfWork, consumer_uuid: str) -> None:
    """Remove a consumer with all of its allocations, if it exists."""
    if consumer := unit.consumers.get(consumer_uuid):
        allocate(unit, replace(consumer, allocations={}))


def overlaid(allocations: Allocations, changes: Allocations) -> Allocations:
    """Return allocations with some amounts replaced or added."""
    return {**allocations, **{u: {**allocations.get(u, {}), **r} for u, r in changes.items()}}


def _check_capacity(unit: UnitOfWork, wanted: Allocations, held: Allocations) -> None:
    for uuid, resources in wanted.items():
        provider = unit.providers.get(uuid)
        if provider is None:
            raise ClaimRefused(f"The provider {uuid} does not exist.")
        used = unit.usage(uuid).used
        for name, amount in resources.items():
            inventory = provider.inventories.get(name)
            if inventory is None:
                raise ClaimRefused(f'"{provider.name}" has no {name}.')
            if amount == held.get(uuid, {}).get(name):
                continue
            if not inventory.allows_size(amount):
                raise WrongSize(
                    f'"{provider.name}" gives {name} from {inventory.min_unit} to '
                    f"{inventory.max_unit} in steps of {inventory.step_size}, not {amount}.",
                    provider.root_uuid,
                )
            if (free := inventory.capacity - used.get(name, 0)) < amount:
                raise ClaimRefused(
                    f'"{provider.name}" has {max(free, 0)} {name} free, and {amount} is needed.'
                )


def _count(unit: UnitOfWork, allocations: Allocations, sign: int) -> None:
    """Add allocations to the usage totals, or with a ``sign`` of -1 take them off."""
    roots = _roots(unit, allocations)
    for uuid in roots.union(allocations):
        usage = unit.usage(uuid)
        unit.usages.put(usage.plus(allocations.get(uuid, {}), sign, sign * (uuid in roots)))


def _roots(unit: UnitOfWork, provider_uuids: Iterable[str]) -> set[str]:
    return {unit.providers[uuid].root_uuid for uuid in provider_uuids}
