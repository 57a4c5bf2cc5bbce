"""Replacing the allocations of several consumers, and inventories with them, in one step."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...objects.errors import ClaimRefused, Conflict, InvalidRequest, NotFound, StaleGeneration
from ...providers.provider import Allocations, Inventory, Resources, Usage
from ..allocations import ledger
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..inventory.trees import put_provider
from ..records import MIGRATION, UNKNOWN_OWNER, Consumer
from .errors import UnknownProvider
from .generations import ProviderWithUsage, consumer_generation, counted, with_roots
from .providers import check_nothing_used_is_lost


@dataclass(frozen=True, slots=True)
class ConsumerAllocations:
    """All that one consumer is to hold. The defaults are for early microversions."""

    consumer_uuid: str
    allocations: Allocations
    project_id: str = UNKNOWN_OWNER
    user_id: str = UNKNOWN_OWNER
    type: str | None = None  # None leaves it as it is
    checks_generation: bool = False
    generation: int | None = None  # None expects a consumer that holds nothing yet


@dataclass(frozen=True, slots=True)
class InventoryUpdate:
    """All of the inventory that one provider is to have."""

    generation: int
    inventories: Mapping[str, Inventory]


@dataclass(frozen=True, slots=True)
class Allocate:
    """Replace consumers' allocations, and providers' inventories, all or none.

    Only the end state is checked, so consumers may swap, and inventory may move under them.
    """

    consumers: Sequence[ConsumerAllocations]
    inventory_updates: Mapping[str, InventoryUpdate] = field(default_factory=dict)

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.providers.update(self.inventory_updates)
        for wanted in self.consumers:
            prefetch.servers.add(wanted.consumer_uuid)
            prefetch.providers.update(wanted.allocations)

    def apply(self, unit: UnitOfWork) -> None:
        for uuid, update in self.inventory_updates.items():
            if unit.providers.get(uuid) is None:
                raise UnknownProvider(f"The resource provider {uuid} does not exist.")
            ProviderWithUsage.of(unit, uuid).expect(update.generation)
        changes = [_consumer_after(unit, wanted) for wanted in self.consumers]

        touched = {uuid for pair in changes for one in pair for uuid in one.allocations}
        used_before = {uuid: unit.usage(uuid).used for uuid in touched}
        with counted(
            unit, with_roots(unit, {*touched, *self.inventory_updates}), self._steps(changes)
        ):
            for _, after in changes:
                ledger.allocate(unit, after, check=False)
                if after.allocations:  # Placement counts even a write that changes nothing
                    unit.consumers.put(after)
            for wanted in self.consumers:
                for uuid, resources in wanted.allocations.items():
                    inventories = (
                        self.inventory_updates.get(uuid) or unit.providers[uuid]
                    ).inventories
                    _check_fit(resources, inventories, unit.usage(uuid), used_before[uuid])
            for uuid, update in self.inventory_updates.items():
                check_nothing_used_is_lost(ProviderWithUsage.of(unit, uuid), update.inventories)
                put_provider(unit, replace(unit.providers[uuid], inventories=update.inventories))

    def _steps(self, changes: Sequence[tuple[Consumer, Consumer]]) -> Counter[str]:
        """Return how far each provider's generation rises.

        Placement counts the claims once, and writes inventory both before and after them.
        """
        steps = Counter(
            {uuid for old, new in changes for uuid in new.allocations or old.allocations}
        )
        for uuid, update in self.inventory_updates.items():
            steps[uuid] += 2 if update.inventories else 1
        return steps


@dataclass(frozen=True, slots=True)
class ReleaseConsumer:
    """Delete all of a consumer's allocations."""

    consumer_uuid: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.add(self.consumer_uuid)

    def apply(self, unit: UnitOfWork) -> None:
        if (consumer := unit.consumers.get(self.consumer_uuid)) is None:
            raise no_allocations(self.consumer_uuid)
        _protect_server(unit, consumer, replace(consumer, allocations={}))
        with counted(unit, with_roots(unit, consumer.allocations), {}):
            ledger.release(unit, consumer.uuid)


def no_allocations(consumer_uuid: str) -> NotFound:
    """Return Placement's error for a consumer that holds nothing."""
    return NotFound(f"No allocations for consumer '{consumer_uuid[:64]}'.")


def _consumer_after(unit: UnitOfWork, wanted: ConsumerAllocations) -> tuple[Consumer, Consumer]:
    """Return a consumer as it is and as it would be, or raise if the change is not allowed."""
    uuid = wanted.consumer_uuid
    stored = unit.consumers.get(uuid)
    actual = consumer_generation(stored.generation) if stored else None
    if wanted.checks_generation and wanted.generation != actual:
        expected, given = ("null" if n is None else n for n in (actual, wanted.generation))
        raise StaleGeneration(
            f"There is a consumer generation conflict - expected {expected} but got {given}, "
            f"for {uuid}. Read its allocations again."
        )
    for provider_uuid in wanted.allocations:
        if unit.providers.get(provider_uuid) is None:
            raise InvalidRequest(
                f"Allocation for resource provider '{provider_uuid}' that does not exist."
            )
    before = stored or Consumer(uuid, wanted.project_id, wanted.user_id, type=None)
    after = replace(
        before,
        project_id=wanted.project_id,
        user_id=wanted.user_id,
        type=wanted.type or before.type,
        generation=stored.generation + 1 if stored else 0,
        allocations=wanted.allocations,
    )
    _protect_server(unit, before, after)
    return before, after


def _protect_server(unit: UnitOfWork, before: Consumer, after: Consumer) -> None:
    """Refuse to change the owner, type, node or amounts of a claim of one of our own servers."""
    # Only a move of ours gives a migration's consumer a key.
    is_our_move = before.type == MIGRATION and before.claim_key is not None
    if not (is_our_move or unit.servers.get(before.uuid)):
        return

    def fixed_parts(consumer: Consumer) -> object:
        totals: Counter[tuple[str | None, str]] = Counter()
        for uuid, resources in consumer.allocations.items():
            provider = unit.providers[uuid]
            node = provider.root_uuid if provider.host_uuid else None
            totals.update({(node, name): amount for name, amount in resources.items()})
        return consumer.project_id, consumer.user_id, consumer.type, totals

    if fixed_parts(before) != fixed_parts(after):
        raise Conflict(
            f"The consumer {before.uuid} belongs to a server of this cloud, so its owner, type, "
            "node and amounts stay as they are. Change the server through the Compute API."
        )
    if unit.operations.get(before.uuid):
        raise StaleGeneration(f"The server {before.uuid} is busy. Try again when it has settled.")


def _check_fit(
    wanted: Resources, inventories: Mapping[str, Inventory], usage: Usage, used_before: Resources
) -> None:
    """Check amounts against inventory. A provider that has shrunk keeps its usage, but no more."""
    for name, amount in wanted.items():
        where = f"'{name}' on resource provider '{usage.provider_uuid}'"
        if (inventory := inventories.get(name)) is None:
            raise ClaimRefused(f"Unable to allocate inventory: Inventory for {where} is missing.")
        if not inventory.allows_size(amount):
            raise ClaimRefused(
                f"Unable to allocate inventory: {where} comes in amounts from "
                f"{inventory.min_unit} to {inventory.max_unit} in steps of {inventory.step_size}, "
                f"not {amount}. The requested amount would violate inventory constraints."
            )
        used = usage.used[name]
        if used > max(inventory.capacity, used_before.get(name, 0)):
            raise ClaimRefused(
                f"Unable to allocate inventory: {where} would have {used} of "
                f"{inventory.capacity} in use. The requested amount would exceed the capacity."
            )
